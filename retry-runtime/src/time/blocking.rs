//! Running a future on the calling thread.

use std::{
    pin::pin,
    sync::Arc,
    task::{Context, Poll, Wake, Waker},
    thread::{self, Thread},
    time::{Duration, Instant},
};

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Parks the thread until `future` ends.
pub(crate) fn block_on<F: Future>(future: F) -> F::Output {
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let mut future = pin!(future);
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::park(),
        }
    }
}

/// Parks the thread until `future` ends or `limit` has passed.
pub(crate) fn block_on_within(future: impl Future<Output = ()>, limit: Duration) {
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let mut future = pin!(future);
    let started = Instant::now();
    while future.as_mut().poll(&mut Context::from_waker(&waker)).is_pending() {
        match limit.checked_sub(started.elapsed()) {
            Some(left) => thread::park_timeout(left),
            None => return,
        }
    }
}

/// Runs async code on behalf of a sync call. Such code blocks wherever it would suspend, so one poll ends it.
#[inline]
pub fn poll_once<F: Future>(future: F) -> F::Output {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => output,
        Poll::Pending => unreachable!("a sync call never suspends"),
    }
}
