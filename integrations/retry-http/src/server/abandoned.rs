//! Handlers whose client has gone. They run on, within limits on their number and their time.

use std::{
    collections::{HashMap, hash_map::Entry},
    pin::Pin,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task::{Context, Poll},
    time::Duration,
};

use retry_runtime::RetryScope;
use tokio::runtime::Handle;

use crate::body::{BoxFuture, lock};

/// Those of one layer and its clones.
#[derive(Clone)]
pub(super) struct Abandoned {
    pub(super) max: usize,
    pub(super) timeout: Duration,
    counts: Arc<Mutex<Counts>>,
}

#[derive(Default)]
struct Counts {
    total: usize,
    by_caller: HashMap<String, usize>,
}

impl Default for Abandoned {
    fn default() -> Self {
        Self { max: 512, timeout: Duration::from_secs(300), counts: Arc::default() }
    }
}

impl Abandoned {
    /// Whether `caller` may start another handler. One that is running cannot be cut off without leaving a doubt, so the limit
    /// falls on new ones. Half of it is kept for other callers.
    pub(super) fn has_room_for(&self, caller: &str) -> bool {
        let counts = lock(&self.counts);
        counts.total < self.max.max(1) && counts.by_caller.get(caller).is_none_or(|own| *own < self.max / 2)
    }

    fn count(&self, caller: String) -> Counted {
        let mut counts = lock(&self.counts);
        counts.total += 1;
        *counts.by_caller.entry(caller.clone()).or_default() += 1;
        Counted { counts: Arc::clone(&self.counts), caller }
    }
}

struct Counted {
    counts: Arc<Mutex<Counts>>,
    caller: String,
}

impl Drop for Counted {
    fn drop(&mut self) {
        let mut counts = lock(&self.counts);
        counts.total -= 1;
        match counts.by_caller.entry(std::mem::take(&mut self.caller)) {
            Entry::Occupied(own) if *own.get() == 1 => _ = own.remove(),
            own => _ = own.and_modify(|own| *own -= 1),
        }
    }
}

/// A future that moves to a task of its own if it is dropped once its handler has begun, as a server does when its client hangs up.
///
/// Until then it runs in the request's own task, and so keeps that task's span and task-locals. Its guard goes with it.
pub(super) struct RunToEnd<T: 'static> {
    future: Option<BoxFuture<T>>,
    has_begun: Arc<AtomicBool>,
    abandoned: Abandoned,
    caller: String,
}

impl<T> RunToEnd<T> {
    pub(super) fn new(
        future: impl Future<Output = T> + Send + 'static,
        has_begun: Arc<AtomicBool>,
        abandoned: Abandoned,
        caller: String,
    ) -> Self {
        Self { future: Some(Box::pin(RetryScope::current().run_async(future))), has_begun, abandoned, caller }
    }
}

impl<T> Future for RunToEnd<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        // It is taken out for the poll, so that one which ends or panics is not spawned.
        let Some(mut future) = self.future.take() else { return Poll::Pending };
        let polled = future.as_mut().poll(cx);
        if polled.is_pending() {
            self.future = Some(future);
        }
        polled
    }
}

impl<T> Drop for RunToEnd<T> {
    fn drop(&mut self) {
        let future = self.future.take().filter(|_| self.has_begun.load(SeqCst));
        if let (Some(future), Ok(runtime)) = (future, Handle::try_current()) {
            let (counted, timeout) = (self.abandoned.count(std::mem::take(&mut self.caller)), self.abandoned.timeout);
            runtime.spawn(async move { drop((tokio::time::timeout(timeout, future).await, counted)) });
        }
    }
}
