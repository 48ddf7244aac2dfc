//! A store that can commit a key's record together with the body's own writes.

use std::{error::Error, fmt, ops::DerefMut, sync::Arc, time::Duration};

use super::store::Store;

/// A store for `idempotent(transaction = tx)`: a database, in which the key's record and the body's writes commit together.
///
/// `retry-sqlx` has one for PostgreSQL and SQLite. For another driver, keep a table of keys, records and expiry times. The
/// runtime owns the record's format, and decides what a record means. The attribute clones its `store` for each call.
///
/// ```
/// use retry_runtime::{idempotency::{Begun, CommitError, TransactionalStore}, retryable};
/// use std::{collections::HashMap, io, ops::{Deref, DerefMut}, sync::Arc, time::Duration};
/// use tokio::sync::{Mutex, OwnedMutexGuard};
///
/// #[derive(Default)]
/// struct Tables {
///     balance: i64,
///     records: HashMap<String, Vec<u8>>,
/// }
///
/// /// A toy database, which has one writer at a time and never expires a record.
/// #[derive(Clone, Default)]
/// struct Database(Arc<Mutex<Tables>>);
///
/// /// The body changes a copy of the balance, so dropping this rolls it back.
/// struct Transaction {
///     tables: OwnedMutexGuard<Tables>,
///     balance: i64,
/// }
///
/// impl Deref for Transaction {
///     type Target = i64;
///
///     fn deref(&self) -> &i64 {
///         &self.balance
///     }
/// }
///
/// impl DerefMut for Transaction {
///     fn deref_mut(&mut self) -> &mut i64 {
///         &mut self.balance
///     }
/// }
///
/// impl TransactionalStore for Database {
///     type Transaction = Transaction;
///     type Error = io::Error;
///
///     async fn begin_with_key(&self, key: &str, _ttl: Duration) -> io::Result<Begun<Transaction>> {
///         let tables = self.0.clone().lock_owned().await;
///         Ok(match tables.records.get(key) {
///             Some(record) => Begun::Recorded(record.clone()),
///             None => Begun::Holding(Transaction { balance: tables.balance, tables }),
///         })
///     }
///
///     async fn commit_with_record(
///         &self,
///         mut transaction: Transaction,
///         key: &str,
///         record: &[u8],
///         _ttl: Duration,
///     ) -> Result<(), CommitError<io::Error>> {
///         transaction.tables.balance = transaction.balance;
///         transaction.tables.records.insert(key.to_owned(), record.to_vec());
///         Ok(())
///     }
/// }
///
/// #[retryable(idempotent(key = order, fingerprint = cents, store = database, name = "deposit", transaction = balance))]
/// async fn deposit(database: &Database, order: u64, cents: i64) -> io::Result<i64> {
///     *balance += cents;
///     Ok(*balance)
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> io::Result<()> {
/// let database = Database::default();
/// assert_eq!(deposit(&database, 1, 30).await?, 30);
/// assert_eq!(deposit(&database, 1, 30).await?, 30);
/// assert_eq!(deposit(&database, 2, 30).await?, 60);
/// # Ok(())
/// # }
/// ```
pub trait TransactionalStore: Send + Sync {
    /// An open transaction. The body gets a `&mut` of what it dereferences to. Dropping it must roll it back.
    type Transaction: DerefMut + Send;
    /// The driver's error. It becomes the attempt's error by `From`, so that `when` and matchers can retry it.
    type Error: Error;

    /// Begins a transaction that holds `key`, unless another does or the key has a record that has not expired.
    ///
    /// No two open transactions may hold one key, and one that commits must be seen by the next. It should not wait for
    /// a holder, since that would keep a connection from others. The key is users' text and may have a NUL in it, so bind
    /// it as bytes. `ttl` is what the commit will be given, for a store that sets the expiry beforehand.
    ///
    /// # Errors
    ///
    /// If the database fails.
    fn begin_with_key(
        &self,
        key: &str,
        ttl: Duration,
    ) -> impl Future<Output = Result<Begun<Self::Transaction>, Self::Error>> + Send;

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

    /// The [`Store`] on the same records, if there is one. A key that it has settled as failed can then be corrected.
    fn records(&self) -> Option<&Store> {
        None
    }

    /// Whether the body has ended `transaction` itself, so that its later writes may have committed. Its error is then not
    /// retried. By default it is `false`.
    fn has_ended_early(&self, _transaction: &mut Self::Transaction) -> impl Future<Output = bool> + Send {
        async { false }
    }

    /// Has `transaction` leave `record` under `key` if the body's writes do not commit, whether it is rolled back or dropped.
    /// The record says that an effect outside the database is in doubt.
    ///
    /// By default it does nothing, and the call writes the record in another transaction. A duplicate can then get in between
    /// the two, and a call that is dropped writes none.
    fn keep_on_rollback(&self, _transaction: &mut Self::Transaction, _key: &str, _record: &[u8], _ttl: Duration) {}
}

/// What [`TransactionalStore::begin_with_key`] has found.
///
/// [`TransactionalStore`] has an example.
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
///
/// ```
/// use retry_runtime::idempotency::CommitError;
/// use std::io;
///
/// // If the connection breaks during a commit, the database may have carried it out.
/// let error = CommitError::Unanswered(io::Error::from(io::ErrorKind::ConnectionReset));
/// assert_eq!(error.to_string(), "the commit was not answered, and may have happened");
/// assert!(std::error::Error::source(&error).is_some_and(|cause| cause.is::<io::Error>()));
/// ```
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

impl<E> fmt::Display for CommitError<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Failed(_) => "the commit has failed",
            Self::Unanswered(_) => "the commit was not answered, and may have happened",
            Self::EndedEarly => "the transaction had ended before the commit",
        })
    }
}

impl<E: Error + 'static> Error for CommitError<E> {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match self {
            Self::Failed(cause) | Self::Unanswered(cause) => Some(cause),
            Self::EndedEarly => None,
        }
    }
}

impl<S: TransactionalStore> TransactionalStore for Arc<S> {
    type Transaction = S::Transaction;
    type Error = S::Error;

    fn begin_with_key(
        &self,
        key: &str,
        ttl: Duration,
    ) -> impl Future<Output = Result<Begun<S::Transaction>, S::Error>> + Send {
        S::begin_with_key(self, key, ttl)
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

    fn records(&self) -> Option<&Store> {
        S::records(self)
    }

    fn has_ended_early(&self, transaction: &mut S::Transaction) -> impl Future<Output = bool> + Send {
        S::has_ended_early(self, transaction)
    }

    fn keep_on_rollback(&self, transaction: &mut S::Transaction, key: &str, record: &[u8], ttl: Duration) {
        S::keep_on_rollback(self, transaction, key, record, ttl);
    }
}
