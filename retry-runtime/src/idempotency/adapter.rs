//! Links to users' own stores, which give them the same queue, deadlines and isolation as ours.

use std::{
    future::poll_fn,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::pin,
    sync::Arc,
    task::Poll,
    time::{Duration, Instant},
};

use futures_channel::oneshot;

use super::{
    backend::{AsyncIdempotencyStore, IdempotencyStore},
    dispatch::{Dispatcher, Gate, Link, OpenLink, Operation, Pass, PerProcess, Try, store_panicked},
    page::Page,
    swap::{Answer, Swap},
};
use crate::error::{StoreError, StoreErrorKind};

const TRY_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct UsersStore<D> {
    driver: D,
    queue: PerProcess<Arc<Queue>>,
}

/// One store's queue and threads in one process.
struct Queue {
    dispatcher: Dispatcher,
    gate: Arc<Gate>,
}

impl<D> UsersStore<D> {
    pub(super) fn new(driver: D) -> Arc<Self> {
        Arc::new(Self { driver, queue: PerProcess::new() })
    }
}

/// One of the two ways to call a user's store.
pub(super) trait Driver: Send + Sync + Sized + 'static {
    /// How many claims may be in flight.
    const GATE_WIDTH: usize;

    /// Hands the store one try. `pass` is held for as long as the store is busy with it.
    fn call(link: &UsersLink<Self>, operation: &Arc<Operation>, pass: Pass) -> impl Future<Output = Answer> + Send;

    fn scan(
        link: &UsersLink<Self>,
        prefix: &str,
        cursor: Option<&str>,
        pass: Pass,
    ) -> impl Future<Output = Result<Page, StoreError>> + Send;
}

pub(super) struct UsersLink<D> {
    store: Arc<UsersStore<D>>,
    queue: Arc<Queue>,
}

impl<D: Driver> OpenLink for UsersStore<D> {
    fn open(self: Arc<Self>) -> Arc<dyn Link> {
        let new = || Arc::new(Queue { dispatcher: Dispatcher::new(), gate: Gate::new(D::GATE_WIDTH) });
        Arc::new(UsersLink { queue: Arc::clone(self.queue.get(new)), store: self })
    }
}

impl<D: Driver> Link for UsersLink<D> {
    fn dispatcher(&self) -> &Dispatcher {
        &self.queue.dispatcher
    }

    fn try_swap<'a>(&'a self, operation: &'a Arc<Operation>, start_by: Instant) -> Try<'a> {
        Box::pin(async move {
            let pass = self.dispatcher().queue(&self.queue.gate, operation, 1, start_by).await?;
            operation.note_asked();
            let answer = self.within_timeout(D::call(self, operation, pass)).await;
            let says_nothing = |kind| matches!(kind, StoreErrorKind::TimedOut | StoreErrorKind::Other);
            if !answer.as_ref().is_err_and(|error| says_nothing(error.kind())) {
                operation.note_answered();
            }
            answer
        })
    }

    fn try_scan<'a>(&'a self, prefix: &'a str, cursor: Option<&'a str>, start_by: Instant) -> Try<'a, Page> {
        Box::pin(async move {
            let as_newcomer = Operation::new(&Swap::reading(prefix, Duration::ZERO));
            let pass = self.dispatcher().queue(&self.queue.gate, &as_newcomer, 1, start_by).await?;
            self.within_timeout(D::scan(self, prefix, cursor, pass)).await
        })
    }
}

impl<D: Driver> UsersLink<D> {
    async fn within_timeout<T>(&self, answer: impl Future<Output = Result<T, StoreError>>) -> Result<T, StoreError> {
        self.dispatcher().until(Instant::now() + TRY_TIMEOUT, pin!(answer)).await.unwrap_or_else(|| {
            let message = format!("the store did not answer within {TRY_TIMEOUT:?}");
            Err(StoreError::of(StoreErrorKind::TimedOut, message))
        })
    }
}

pub(super) struct BlockingDriver<S>(pub(super) S);

impl<S: IdempotencyStore> Driver for BlockingDriver<S> {
    /// Each swap takes a thread.
    const GATE_WIDTH: usize = 32;

    async fn call(link: &UsersLink<Self>, operation: &Arc<Operation>, pass: Pass) -> Answer {
        let operation = Arc::clone(operation);
        on_thread(link, pass, move |store| store.swap(&operation.swap())).await
    }

    async fn scan(link: &UsersLink<Self>, prefix: &str, cursor: Option<&str>, pass: Pass) -> Result<Page, StoreError> {
        let (prefix, cursor) = (prefix.to_owned(), cursor.map(str::to_owned));
        on_thread(link, pass, move |store| store.scan(&prefix, cursor.as_deref())).await
    }
}

async fn on_thread<S: IdempotencyStore, T: Send + 'static>(
    link: &UsersLink<BlockingDriver<S>>,
    pass: Pass,
    ask: impl FnOnce(&S) -> Result<T, StoreError> + Send + 'static,
) -> Result<T, StoreError> {
    let ((reply, answer), store) = (oneshot::channel(), Arc::clone(&link.store));
    link.dispatcher().run_blocking(move || {
        if !reply.is_canceled() {
            let _too_late = reply.send(ask(&store.driver.0));
        }
        drop(pass);
    })?;
    answer.await.unwrap_or_else(|_| Err(store_panicked()))
}

pub(super) struct AsyncDriver<S>(pub(super) S);

impl<S: AsyncIdempotencyStore> Driver for AsyncDriver<S> {
    const GATE_WIDTH: usize = 128;

    async fn call(link: &UsersLink<Self>, operation: &Arc<Operation>, _pass: Pass) -> Answer {
        catching_panics(async { link.store.driver.0.swap_async(&operation.swap()).await }).await
    }

    async fn scan(link: &UsersLink<Self>, prefix: &str, cursor: Option<&str>, _pass: Pass) -> Result<Page, StoreError> {
        catching_panics(async { link.store.driver.0.scan_async(prefix, cursor).await }).await
    }
}

async fn catching_panics<T>(answer: impl Future<Output = Result<T, StoreError>>) -> Result<T, StoreError> {
    let mut answer = pin!(answer);
    poll_fn(|cx| {
        catch_unwind(AssertUnwindSafe(|| answer.as_mut().poll(cx)))
            .unwrap_or_else(|_| Poll::Ready(Err(store_panicked())))
    })
    .await
}
