//! Giving other tasks a turn, on any executor.

use std::{future::poll_fn, mem, task::Poll};

/// Suspends once. Unlike tokio's `yield_now`, it needs no help from tokio's scheduler, which is held up while sync
/// code or another executor runs on one of its threads.
pub(super) fn yield_now() -> impl Future<Output = ()> {
    let mut yielded = false;
    poll_fn(move |cx| {
        if mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
}
