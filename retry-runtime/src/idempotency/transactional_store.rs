//! A store that can commit a key's record together with the body's own writes.

use std::{error::Error, ops::DerefMut, sync::Arc, time::Duration};

/// A store for `idempotent(transaction = tx)`: a database, in which the key's record and the body's writes commit together.
///
/// `retry-sqlx` has one for PostgreSQL and SQLite. For another driver, keep a table of keys, records and expiry times. The
/// runtime owns the record's format, and decides what a record means. The attribute clones its `store` for each call.
pub trait TransactionalStore: Send + Sync {
    /// An open transaction. The body gets a `&mut` of what it dereferences to. Dropping it must roll it back.
    type Transaction: DerefMut + Send;
    /// The driver's error. It becomes the attempt's error by `From`, so that `when` and matchers can retry it.
    type Error: Error;

    /// Begins a transaction that holds `key`, unless another does or the key has a record that has not expired.
    ///
    /// No two open transactions may hold one key, and one that commits must be seen by the next. It should not wait for
    /// a holder, since that would keep a connection from others. The key is users' text and may have a NUL in it, so bind
    /// it as bytes.
    ///
    /// # Errors
    ///
    /// If the database fails.
    fn begin_with_key(&self, key: &str) -> impl Future<Output = Result<Begun<Self::Transaction>, Self::Error>> + Send;

    /// Writes `record` under the transaction's `key`, to expire after `ttl` by the database's clock, and commits.
    ///
    /// # Errors
    ///
    /// If the commit has failed, or may have.
    fn commit_with_record(
        &self,
        transaction: Self::Transaction,
        key: &str,
        record: &[u8],
        ttl: Duration,
    ) -> impl Future<Output = Result<(), CommitError<Self::Error>>> + Send;

    /// Rolls back, and returns once the key is free. By default it drops the transaction.
    fn roll_back(&self, transaction: Self::Transaction) -> impl Future<Output = ()> + Send {
        async { drop(transaction) }
    }
}

/// What [`TransactionalStore::begin_with_key`] has found.
#[derive(Debug)]
#[non_exhaustive]
pub enum Begun<Transaction> {
    /// The key was free, and this transaction now holds it.
    Holding(Transaction),
    /// The key has this record.
    Recorded(Vec<u8>),
    /// Another transaction holds the key.
    HeldElsewhere,
}

/// Why [`TransactionalStore::commit_with_record`] has not succeeded.
#[derive(Debug)]
#[non_exhaustive]
pub enum CommitError<E> {
    /// Nothing has been committed.
    Failed(E),
    /// The commit may have happened. Unless a later attempt finds out, the call's error reaches no catch-all recovery.
    Unanswered(E),
    /// The transaction had ended while the body ran, so later writes may have committed by themselves. It is not retried.
    EndedEarly,
}

impl<S: TransactionalStore> TransactionalStore for Arc<S> {
    type Transaction = S::Transaction;
    type Error = S::Error;

    fn begin_with_key(&self, key: &str) -> impl Future<Output = Result<Begun<S::Transaction>, S::Error>> + Send {
        S::begin_with_key(self, key)
    }

    fn commit_with_record(
        &self,
        transaction: S::Transaction,
        key: &str,
        record: &[u8],
        ttl: Duration,
    ) -> impl Future<Output = Result<(), CommitError<S::Error>>> + Send {
        S::commit_with_record(self, transaction, key, record, ttl)
    }

    fn roll_back(&self, transaction: S::Transaction) -> impl Future<Output = ()> + Send {
        S::roll_back(self, transaction)
    }
}
