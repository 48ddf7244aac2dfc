//! One attempt under `transaction = tx`: begin, run the body, and commit its result with its writes.
//!
//! All of that happens inside the attempt, so `attempt_timeout` and the breaker cover it, and a failure is retried.

use std::{
    future::poll_fn,
    pin::pin,
    sync::{Arc, Mutex},
    task::Poll,
    time::Duration,
};

use super::{
    acquire::{FIRST_POLL, SLOWEST_POLL, result_in, timeout_ended},
    codec::{Codec, Encoded},
    progress::Idempotent,
    record::{Owner, State},
    request::KeyedRequest,
    swap::LONGEST_TIME,
    transactional_store::{Begun, TransactionalStore},
};
use crate::{
    error::{RetryError, StoreError},
    observe::{RetryContext, telemetry},
    sync::lock,
    time::{Pause, StopSignal},
};

/// How long a retry waits for its key whatever `wait` says, since the holder may be this call's last attempt, still ending.
const WAIT_OF_A_RETRY: Duration = Duration::from_secs(2);

/// The part of a transactional call that its `Call` reads.
pub struct TransactionLog {
    pub(crate) key: Arc<str>,
    verdict: Mutex<Option<KeyVerdict>>,
}

/// How the key has decided an attempt, in place of the body.
pub(crate) enum KeyVerdict {
    Replayed,
    Refused(RetryError),
}

impl TransactionLog {
    /// The verdict on the attempt that has just ended, if it has one.
    pub(crate) fn take_verdict(&self) -> Option<KeyVerdict> {
        lock(&self.verdict).take()
    }
}

/// The `transaction` option of one call.
pub struct Transactional<'a, S, T> {
    store: S,
    request: &'a KeyedRequest,
    codec: Codec<T>,
    log: TransactionLog,
}

/// What an attempt needs of its call in order to wait for the key.
pub struct Waiting {
    pub(crate) context: RetryContext,
    pub(crate) stop: Option<StopSignal>,
}

/// A transaction that holds the key.
pub struct Open<S: TransactionalStore> {
    transaction: S::Transaction,
    key: String,
    owner: Owner,
}

impl<S: TransactionalStore> Open<S> {
    pub fn connection(&mut self) -> &mut <S::Transaction as std::ops::Deref>::Target {
        &mut self.transaction
    }
}

/// What an attempt gives: the outer error is the runtime's, and the inner one the function's own.
pub type Outcome<T, E> = Result<Result<T, E>, RetryError>;

enum NotOpened<T, StoresError> {
    Replayed(T),
    Refused(RetryError),
    Failed(StoresError),
}

impl<T, StoresError> From<StoreError> for NotOpened<T, StoresError> {
    fn from(error: StoreError) -> Self {
        Self::Refused(RetryError::Store(error))
    }
}

impl<'a, S: TransactionalStore, T> Transactional<'a, S, T> {
    pub fn new(store: S, Idempotent { request, codec }: Idempotent<'a, T>) -> Self {
        Self { store, request, codec, log: TransactionLog { key: request.key(), verdict: Mutex::new(None) } }
    }

    pub fn log(&self) -> &TransactionLog {
        &self.log
    }

    /// Gives a transaction for the body, or else the attempt's outcome.
    pub async fn begin<E: From<S::Error>>(&self, waiting: Waiting) -> Result<Open<S>, Outcome<T, E>> {
        self.wait_for_key(&waiting).await.map_err(|not_opened| match not_opened {
            NotOpened::Replayed(value) => {
                *lock(&self.log.verdict) = Some(KeyVerdict::Replayed);
                Ok(Ok(value))
            }
            NotOpened::Refused(error) => Err(self.refuse("claim", error)),
            NotOpened::Failed(error) => Ok(Err(error.into())),
        })
    }

    /// Commits a success together with its record, and rolls anything else back.
    pub async fn end<E: From<S::Error>>(&self, open: Open<S>, outcome: Result<T, E>) -> Outcome<T, E> {
        let Open { transaction, key, owner } = open;
        let value = match outcome {
            Ok(value) => value,
            Err(error) => {
                self.store.roll_back(transaction).await;
                return Ok(Err(error));
            }
        };
        let record = match (self.codec.encode)(&value).and_then(Encoded::into_replayable) {
            Ok(result) => owner.record(State::Done(result.as_slice())),
            Err(error) => {
                self.store.roll_back(transaction).await;
                return Err(self.refuse("encode", RetryError::Store(error)));
            }
        };
        let ttl = self.request.settings.ttl().clamp(Duration::from_millis(1), LONGEST_TIME);
        Ok(self.store.commit_with_record(transaction, &key, &record, ttl).await.map(|()| value).map_err(E::from))
    }

    async fn wait_for_key(&self, Waiting { context, stop }: &Waiting) -> Result<Open<S>, NotOpened<T, S::Error>> {
        let (key, owner) = self.request.key_and_owner()?;
        let least_wait = if context.attempt() > 1 { WAIT_OF_A_RETRY } else { Duration::ZERO };
        let waits_until = self.request.settings.wait().max(context.elapsed().saturating_add(least_wait));
        let (mut poll, mut has_waited) = (FIRST_POLL, false);
        loop {
            let Some(begun) = within_timeout(context, self.store.begin_with_key(&key)).await else {
                return Err(if has_waited {
                    NotOpened::Refused(RetryError::InProgress)
                } else {
                    timeout_ended().into()
                });
            };
            match begun.map_err(NotOpened::Failed)? {
                Begun::Holding(transaction) => return Ok(Open { transaction, key, owner }),
                Begun::Recorded(record) => match result_in(&record, &owner) {
                    Ok(result) => return Err(NotOpened::Replayed((self.codec.decode)(result.as_slice())?)),
                    Err(RetryError::InProgress) => {}
                    Err(error) => return Err(NotOpened::Refused(error)),
                },
                Begun::HeldElsewhere => {}
            }
            let left = waits_until.saturating_sub(context.elapsed()).min(context.remaining().unwrap_or(Duration::MAX));
            if left.is_zero() || stop.as_ref().is_some_and(StopSignal::is_stopped) {
                return Err(NotOpened::Refused(RetryError::InProgress));
            }
            Pause::new(&context.clock, poll.min(left), stop.as_ref()).await;
            (poll, has_waited) = ((poll * 2).min(SLOWEST_POLL), true);
        }
    }

    fn refuse(&self, operation: &'static str, error: RetryError) -> RetryError {
        if let RetryError::Store(error) = &error {
            telemetry::store_failed(self.request.settings.name(), operation, error);
        }
        *lock(&self.log.verdict) = Some(KeyVerdict::Refused(error.clone()));
        error
    }
}

/// Gives `None` if the call's `timeout` ends first.
async fn within_timeout<R>(context: &RetryContext, operation: impl Future<Output = R>) -> Option<R> {
    let (mut operation, mut timer) = (pin!(operation), context.remaining().map(|left| context.clock.timer(left)));
    poll_fn(|cx| match operation.as_mut().poll(cx) {
        Poll::Pending => timer.as_mut().map_or(Poll::Pending, |timer| timer.as_mut().poll(cx).map(|()| None)),
        Poll::Ready(answer) => Poll::Ready(Some(answer)),
    })
    .await
}
