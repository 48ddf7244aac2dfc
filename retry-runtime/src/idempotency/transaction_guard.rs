//! Lending a transaction to a closure by value. A borrow would keep rustc from proving that its future is `Send`.

use std::{
    fmt,
    ops::{Deref, DerefMut},
    sync::{Arc, Mutex},
};

use crate::sync::lock;

/// The transaction of one attempt of [`execute_in_transaction`](crate::RetryCall::execute_in_transaction). It
/// dereferences to the connection, and must be dropped by the time that the attempt's future ends.
///
/// `SqlTransaction` in `retry-sqlx` has an example.
pub struct TransactionGuard<Transaction> {
    /// It is `None` only while this is dropped.
    transaction: Option<Transaction>,
    lender: Lender<Transaction>,
}

/// Where a guard puts its transaction as it is dropped.
pub(super) type Lender<Transaction> = Arc<Mutex<Option<Transaction>>>;

const STILL_LENT: &str = "only `drop` takes the transaction out";

impl<Transaction> TransactionGuard<Transaction> {
    pub(super) fn new(transaction: Transaction, lender: Lender<Transaction>) -> Self {
        Self { transaction: Some(transaction), lender }
    }
}

impl<Transaction> Drop for TransactionGuard<Transaction> {
    fn drop(&mut self) {
        *lock(&self.lender) = self.transaction.take();
    }
}

impl<Transaction: Deref> Deref for TransactionGuard<Transaction> {
    type Target = Transaction::Target;

    fn deref(&self) -> &Self::Target {
        self.transaction.as_ref().expect(STILL_LENT)
    }
}

impl<Transaction: DerefMut> DerefMut for TransactionGuard<Transaction> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.transaction.as_mut().expect(STILL_LENT)
    }
}

impl<Transaction> fmt::Debug for TransactionGuard<Transaction> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TransactionGuard").finish_non_exhaustive()
    }
}
