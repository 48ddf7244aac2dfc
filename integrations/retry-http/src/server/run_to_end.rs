//! Letting a handler finish whatever happens around it.

use std::{
    future::poll_fn,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::{Pin, pin},
    task::{Context, Poll},
    thread,
};

use retry_runtime::RetryScope;
use tokio::runtime::Handle;

use crate::body::BoxFuture;

/// A future that moves to a task of its own if it is dropped, as a server does when its client hangs up.
///
/// Until then it runs in the request's own task, and so keeps that task's span and task-locals. Its guard goes with it.
pub(super) struct RunToEnd<T: 'static>(Option<BoxFuture<T>>);

impl<T> RunToEnd<T> {
    pub(super) fn new(future: impl Future<Output = T> + Send + 'static) -> Self {
        Self(Some(Box::pin(RetryScope::current().run_async(future))))
    }
}

impl<T> Future for RunToEnd<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        // It is taken out for the poll, so that one which ends or panics is not spawned.
        let Some(mut future) = self.0.take() else { return Poll::Pending };
        let polled = future.as_mut().poll(cx);
        if polled.is_pending() {
            self.0 = Some(future);
        }
        polled
    }
}

impl<T> Drop for RunToEnd<T> {
    fn drop(&mut self) {
        if let (Some(future), Ok(runtime)) = (self.0.take(), Handle::try_current()) {
            runtime.spawn(async { drop(future.await) });
        }
    }
}

/// Gives a panic of `future` as a value, to be resumed once the key's record is safe.
pub(super) async fn catching_panics<T>(future: impl Future<Output = T>) -> thread::Result<T> {
    let mut future = pin!(future);
    poll_fn(|cx| match catch_unwind(AssertUnwindSafe(|| future.as_mut().poll(cx))) {
        Ok(polled) => polled.map(Ok),
        Err(panic) => Poll::Ready(Err(panic)),
    })
    .await
}
