//! All that runs one store's operations in one process.

use std::{
    future::pending,
    pin::Pin,
    process,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    task::{Context, Poll},
    time::Instant,
};

use futures_channel::oneshot;

use super::{
    executor::{Executor, Urgency, overloaded},
    gate::{Gate, Pass},
    operation::Operation,
    workers::Workers,
};
use crate::{error::StoreError, idempotency::pending::Pending};

pub(in crate::idempotency) struct Dispatcher {
    executor: Arc<Executor>,
    workers: Arc<Workers>,
    /// The calls that hold a key.
    pub(in crate::idempotency) holders: Arc<Pending>,
    /// The saves and releases that the store has yet to take.
    pub(in crate::idempotency) writes: Arc<Pending>,
    lost_saves: AtomicUsize,
    process_id: u32,
}

/// What a task has to tell its caller. It ends with an error if the task could not start, or has panicked.
#[must_use]
pub(in crate::idempotency) struct Reply<T> {
    receiver: oneshot::Receiver<Result<T, StoreError>>,
    refusal: Option<StoreError>,
}

impl Dispatcher {
    pub(in crate::idempotency) fn new() -> Self {
        let executor = Arc::<Executor>::default();
        Self {
            workers: Arc::new(Workers::new(Arc::clone(&executor))),
            executor,
            holders: Arc::default(),
            writes: Arc::default(),
            lost_saves: 0.into(),
            process_id: process::id(),
        }
    }

    /// Whether a parent process made this, and so has its threads.
    pub(in crate::idempotency) fn is_inherited(&self) -> bool {
        self.process_id != process::id()
    }

    /// Starts a task, which runs to its end whatever becomes of the caller. Only a newcomer can be one too many.
    pub(in crate::idempotency) fn spawn(
        &self,
        urgency: Urgency,
        task: impl Future<Output = ()> + Send + 'static,
    ) -> Result<(), StoreError> {
        self.executor.spawn(urgency, task)
    }

    /// Starts a task that replies to its caller, and may go on afterwards.
    pub(in crate::idempotency) fn ask<T, Task: Future<Output = ()> + Send + 'static>(
        &self,
        urgency: Urgency,
        task: impl FnOnce(oneshot::Sender<Result<T, StoreError>>) -> Task,
    ) -> Reply<T> {
        let (sender, receiver) = oneshot::channel();
        Reply { receiver, refusal: self.spawn(urgency, task(sender)).err() }
    }

    /// Starts a task, and replies with its output.
    pub(in crate::idempotency) fn run<T: Send + 'static>(
        &self,
        urgency: Urgency,
        task: impl Future<Output = Result<T, StoreError>> + Send + 'static,
    ) -> Reply<T> {
        self.ask(urgency, |reply| async move {
            let _caller_has_gone = reply.send(task.await);
        })
    }

    /// Runs work that blocks on a thread of this store's.
    pub(in crate::idempotency) fn run_blocking(&self, job: impl FnOnce() + Send + 'static) -> Result<(), StoreError> {
        self.workers.run(job)
    }

    /// For this dispatcher's tasks: the output of `future`, or `None` if `deadline` comes first.
    pub(in crate::idempotency) fn until<F: Future + Unpin>(
        &self,
        deadline: Instant,
        future: F,
    ) -> impl Future<Output = Option<F::Output>> {
        self.executor.until(deadline, future)
    }

    /// For this dispatcher's tasks: waits in real time.
    pub(in crate::idempotency) async fn sleep_until(&self, deadline: Instant) {
        self.until(deadline, pending::<()>()).await;
    }

    /// For this dispatcher's tasks: waits for the operation's turn at `gate`, but not past `start_by`.
    pub(in crate::idempotency) async fn queue(
        &self,
        gate: &Arc<Gate>,
        operation: &Operation,
        weight: usize,
        start_by: Instant,
    ) -> Result<Pass, StoreError> {
        let pass = match gate.try_enter(operation.priority(), weight) {
            Some(pass) => Some(pass),
            None => self.until(start_by, gate.enter(operation.priority(), weight)).await.and_then(Result::ok),
        };
        let now = Instant::now();
        let pass = pass.filter(|_| now < start_by).ok_or_else(overloaded)?;
        operation.note_sent(now);
        Ok(pass)
    }

    pub(in crate::idempotency) fn count_lost_save(&self) {
        self.lost_saves.fetch_add(1, SeqCst);
    }

    /// How many saves have ever been given up.
    pub(in crate::idempotency) fn lost_saves(&self) -> usize {
        self.lost_saves.load(SeqCst)
    }
}

impl Drop for Dispatcher {
    fn drop(&mut self) {
        if !self.is_inherited() {
            self.executor.close();
            self.workers.close();
        }
    }
}

impl<T> Future for Reply<T> {
    type Output = Result<T, StoreError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.receiver)
            .poll(cx)
            .map(|reply| reply.unwrap_or_else(|_| Err(self.refusal.take().unwrap_or_else(store_panicked))))
    }
}

pub(in crate::idempotency) fn store_panicked() -> StoreError {
    StoreError::new("the store panicked")
}
