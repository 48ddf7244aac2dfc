//! One attempt under `transaction = tx`: begin, run the body, and commit its result with its writes.
//!
//! All of that happens inside the attempt, so `attempt_timeout` and the breaker cover it, and a failure is retried. Only
//! the wait for a key that is held does not: the attempt ends, and its call makes it again later without counting it.

use std::{
    future::poll_fn,
    mem,
    ops::Deref,
    pin::{Pin, pin},
    task::Poll,
    time::Duration,
};

use super::{
    claim::{FIRST_POLL, SLOWEST_POLL, result_in, timeout_ended},
    codec::{Codec, Encoded},
    record::{self, Owner, State, StoredResult},
    request::{Idempotent, KeyedRequest},
    swap::LONGEST_TIME,
    transaction_guard::{Lender, TransactionGuard},
    transaction_log::{KeyVerdict, Polling, TransactionLog},
    transactional_store::{Begun, CommitError, TransactionalStore},
};
use crate::{
    doubt::{Reports, Unknown, Watched},
    error::{RetryError, StoreError},
    observe::{RetryContext, telemetry},
    sync::lock,
    time::Clock,
};

/// How long a retry waits for its key whatever `wait` says, since the holder may be this call's last attempt, still ending.
const WAIT_OF_A_RETRY: Duration = Duration::from_secs(2);
const ENDED_EARLY: &str = "the body has ended its transaction, or has ignored an error that did";

/// The `transaction` option of one call.
pub struct Transactional<'a, S, T> {
    store: S,
    request: &'a KeyedRequest,
    codec: Codec<T>,
    log: TransactionLog,
}

/// A transaction that holds the key.
pub struct Open<'t, S: TransactionalStore, T, E> {
    call: &'t Transactional<'t, S, T>,
    /// It is `None` while a guard has it, and once it has been handed to the store.
    transaction: Option<S::Transaction>,
    lender: Option<Lender<S::Transaction>>,
    key: String,
    owner: Owner,
    /// What the calls inside the body have reported.
    inside: Reports,
    /// It is kept here so that only `begin` needs the bound, and a missing `From` is one compile error.
    convert: fn(S::Error) -> E,
}

/// What the body is run through, so that its transaction knows of a doubt before it ends.
pub struct Watcher<'r>(&'r mut Reports);

impl<'r> Watcher<'r> {
    pub fn run<F>(self, body: F) -> Watched<'r, F> {
        Watched::new(body, self.0)
    }
}

impl<S: TransactionalStore, T, E> Open<'_, S, T, E> {
    pub fn connection(&mut self) -> (&mut <S::Transaction as Deref>::Target, Watcher<'_>) {
        (self.transaction.as_mut().expect("the body runs before the transaction ends"), Watcher(&mut self.inside))
    }

    fn lend(&mut self) -> (TransactionGuard<S::Transaction>, Watcher<'_>) {
        let transaction = self.transaction.take().expect("the body runs before the transaction ends");
        (TransactionGuard::new(transaction, self.lender.insert(Lender::default()).clone()), Watcher(&mut self.inside))
    }

    /// The transaction, now that the body is over. After a doubt inside, it will not end without a record.
    fn take_transaction(&mut self) -> Option<S::Transaction> {
        let mut transaction = self.transaction.take().or_else(|| lock(self.lender.as_ref()?).take());
        // The reports are taken, so that a success which has committed is not doubted again as this is dropped.
        if mem::take(&mut self.inside).gravest() == Some(Unknown::InDoubt) {
            self.call.log.note_doubt();
            let record = self.call.doubt_record(&self.owner);
            self.call.store.keep_on_rollback(transaction.as_mut()?, &self.key, &record, LONGEST_TIME);
        }
        transaction
    }
}

/// This is how an attempt that panics, is cut off or is cancelled ends its transaction.
impl<S: TransactionalStore, T, E> Drop for Open<'_, S, T, E> {
    fn drop(&mut self) {
        drop(self.take_transaction());
    }
}

impl<S, T> Drop for Transactional<'_, S, T> {
    fn drop(&mut self) {
        if self.log.entries().has_doubt {
            telemetry::key_in_doubt(self.request.settings.name(), "a call inside its transaction has ended in doubt");
        }
    }
}

#[diagnostic::on_unimplemented(
    message = "a transaction can fail with `{Source}`, which `{Self}` cannot hold",
    label = "needs a way to turn the store's error into `{Self}`",
    note = "implement `From<{Source}>` for `{Self}` (with thiserror: a variant `Database(#[from] {Source})`)"
)]
pub trait FromDatabaseError<Source> {
    fn convert(error: Source) -> Self;
}

#[diagnostic::do_not_recommend]
impl<Source, E: From<Source>> FromDatabaseError<Source> for E {
    fn convert(error: Source) -> E {
        error.into()
    }
}

/// What an attempt gives: the outer error is the runtime's, and the inner one the function's own.
pub type Outcome<T, E> = Result<Result<T, E>, RetryError>;

impl<'a, S: TransactionalStore, T> Transactional<'a, S, T> {
    pub fn new(store: S, Idempotent { request, codec }: Idempotent<'a, T>) -> Self {
        Self { store, request, codec, log: TransactionLog::new(request.key()) }
    }

    pub fn log(&self) -> &TransactionLog {
        &self.log
    }

    /// Gives a transaction for the body, or else the attempt's outcome.
    pub async fn begin<E: FromDatabaseError<S::Error>>(
        &self,
        context: RetryContext,
    ) -> Result<Open<'_, S, T, E>, Outcome<T, E>> {
        let polling = self.log.entries().polling.take();
        let refuse = |error| Err(self.refuse("claim", error));
        self.request.settings.check().map_err(refuse)?;
        let (key, owner) = self.request.key_and_owner().map_err(|error| refuse(RetryError::Store(error)))?;
        let begun = within_timeout(&context, pin!(self.begin_unless_recorded(&key))).await;
        let record = match begun {
            Some(Ok(Begun::Holding(transaction))) => {
                self.log.entries().has_unanswered_commit = false;
                let (transaction, inside) = (Some(transaction), Reports::default());
                return Ok(Open { call: self, transaction, lender: None, key, owner, inside, convert: E::convert });
            }
            Some(Ok(Begun::Recorded(record))) => record,
            Some(Ok(Begun::HeldElsewhere)) => return Err(Err(self.wait_or_refuse(&context, polling))),
            Some(Err(error)) => return Err(Ok(Err(E::convert(error)))),
            None if polling.is_some() => return Err(refuse(RetryError::InProgress)),
            None => return Err(refuse(RetryError::Store(timeout_ended()))),
        };
        let decode = |result: StoredResult<Vec<u8>>| (self.codec.decode)(result.as_slice());
        Err(
            match result_in(&record, &owner, self.request, &context.clock)
                .and_then(|result| decode(result).map_err(RetryError::Store))
            {
                Ok(value) => {
                    self.log.entries().verdict = Some(KeyVerdict::Replayed);
                    Ok(Ok(value))
                }
                Err(RetryError::InProgress) => Err(self.wait_or_refuse(&context, polling)),
                Err(error) => refuse(error),
            },
        )
    }

    /// A key that was settled as failed is free, but its record is in a transaction's way.
    async fn begin_unless_recorded(&self, key: &str) -> Result<Begun<S::Transaction>, S::Error> {
        loop {
            let found = match self.store.begin_with_key(key, self.ttl()).await? {
                Begun::Recorded(found) => found,
                begun => return Ok(begun),
            };
            let is_free = matches!(record::read(&found), Ok((_, State::SettledAsFailed { .. })));
            let Some(records) = self.store.records().filter(|_| is_free) else { return Ok(Begun::Recorded(found)) };
            if let Err(error) = Box::pin(records.delete(key, &found)).await {
                telemetry::store_failed(self.request.settings.name(), "claim", &error);
                return Ok(Begun::HeldElsewhere);
            }
        }
    }

    /// Commits a success together with its record, and rolls anything else back.
    pub async fn end<E>(&self, mut open: Open<'_, S, T, E>, outcome: Result<T, E>) -> Outcome<T, E> {
        let Some(mut transaction) = open.take_transaction() else {
            let kept = || self.refuse_to_save("the operation has kept its transaction, so that cannot be committed");
            return if outcome.is_err() { Ok(outcome) } else { Err(kept()) };
        };
        let value = match outcome {
            Ok(value) => value,
            Err(error) => {
                if self.store.has_ended_early(&mut transaction).await {
                    // That ends the call and is logged. The caller still gets the body's error.
                    self.refuse_to_save(ENDED_EARLY);
                }
                self.store.roll_back(transaction).await;
                return Ok(Err(error));
            }
        };
        let record = match (self.codec.encode)(&value).and_then(Encoded::into_replayable) {
            Ok(result) => open.owner.record(State::Done(result.as_slice())),
            Err(error) => {
                self.store.roll_back(transaction).await;
                return Err(self.refuse("encode", RetryError::Store(error)));
            }
        };
        // It is set first, since `attempt_timeout` can cut the commit off.
        self.log.entries().has_unanswered_commit = true;
        let committed = self.store.commit_with_record(transaction, &open.key, &record, self.ttl()).await;
        self.log.entries().has_unanswered_commit = matches!(committed, Err(CommitError::Unanswered(_)));
        match committed {
            Ok(()) => {
                self.log.entries().has_doubt = false;
                Ok(Ok(value))
            }
            Err(CommitError::Failed(error) | CommitError::Unanswered(error)) => Ok(Err((open.convert)(error))),
            Err(CommitError::EndedEarly) => Err(self.refuse_to_save(ENDED_EARLY)),
        }
    }

    /// Makes sure that the key is in doubt if a call inside the body has ended so. The body's transaction may have seen to that.
    pub async fn save_doubt(&self) {
        if !self.log.entries().has_doubt {
            return;
        }
        if let Err(error) = self.write_doubt().await {
            telemetry::save_lost(self.request.settings.name(), &error, false);
        }
    }

    async fn write_doubt(&self) -> Result<(), StoreError> {
        let (key, owner) = self.request.key_and_owner()?;
        let record = self.doubt_record(&owner);
        let transaction = match self.store.begin_with_key(&key, LONGEST_TIME).await.map_err(StoreError::new)? {
            Begun::Holding(transaction) => transaction,
            Begun::Recorded(found) if found == record => return Ok(()),
            _ => return Err(StoreError::new("another call has taken the key")),
        };
        let committed = self.store.commit_with_record(transaction, &key, &record, LONGEST_TIME).await;
        committed.map_err(|_| StoreError::new("the commit has failed"))
    }

    fn doubt_record(&self, owner: &Owner) -> Vec<u8> {
        let since = record::moment_on(&Clock::new(None, false));
        let is_freed_by_deleting = self.store.records().is_none();
        let new = || owner.record(State::InDoubt { ttl: self.ttl(), since, is_freed_by_deleting });
        self.log.entries().doubt_record.get_or_insert_with(new).clone()
    }

    /// A whole attempt, for a body that takes its transaction by value.
    pub(crate) async fn run<E: From<S::Error>, Body: Future<Output = Result<T, E>>>(
        &self,
        context: RetryContext,
        body: impl FnOnce(TransactionGuard<S::Transaction>, RetryContext) -> Body,
    ) -> Outcome<T, E> {
        let mut open = match self.begin(context.clone()).await {
            Ok(open) => open,
            Err(outcome) => return outcome,
        };
        let (guard, watcher) = open.lend();
        let outcome = watcher.run(async { body(guard, context).await }).await;
        self.end(open, outcome).await
    }

    fn ttl(&self) -> Duration {
        self.request.settings.ttl().clamp(Duration::from_millis(1), LONGEST_TIME)
    }

    /// `polling` is `None` if this attempt has found the key held for the first time.
    fn wait_or_refuse(&self, context: &RetryContext, polling: Option<Polling>) -> RetryError {
        let Polling { until, pause } = polling.unwrap_or_else(|| {
            let least_wait = if context.attempt() > 1 { WAIT_OF_A_RETRY } else { Duration::ZERO };
            let until = self.request.wait().max(context.elapsed().saturating_add(least_wait));
            Polling { until, pause: FIRST_POLL }
        });
        let left = until.saturating_sub(context.elapsed()).min(context.remaining().unwrap_or(Duration::MAX));
        if left.is_zero() {
            return self.refuse("claim", RetryError::InProgress);
        }
        let mut entries = self.log.entries();
        entries.polling = Some(Polling { until, pause: (pause * 2).min(SLOWEST_POLL) });
        entries.verdict = Some(KeyVerdict::Held(pause.min(left)));
        RetryError::InProgress
    }

    fn refuse_to_save(&self, why: &str) -> RetryError {
        self.refuse("save", RetryError::Store(StoreError::new(why)))
    }

    fn refuse(&self, operation: &'static str, error: RetryError) -> RetryError {
        if let RetryError::Store(error) = &error {
            telemetry::store_failed(self.request.settings.name(), operation, error);
        }
        self.log.entries().verdict = Some(KeyVerdict::Refused(error.clone()));
        error
    }
}

/// Gives `None` if the call's `timeout` ends first.
///
/// The caller pins the operation, or this future would have room for it twice. With sqlx that is 9 KB.
async fn within_timeout<R>(context: &RetryContext, mut operation: Pin<&mut impl Future<Output = R>>) -> Option<R> {
    let mut timer = context.remaining().map(|left| context.clock.timer(left));
    poll_fn(|cx| match operation.as_mut().poll(cx) {
        Poll::Ready(answer) => Poll::Ready(Some(answer)),
        // The attempt's own deadline reads the clock too, and must not be the first to notice.
        Poll::Pending if context.remaining() == Some(Duration::ZERO) => Poll::Ready(None),
        Poll::Pending => timer.as_mut().map_or(Poll::Pending, |timer| timer.as_mut().poll(cx).map(|()| None)),
    })
    .await
}
