//! Letting a test of an error learn that its attempt ran under `transaction`.

use std::cell::Cell;

thread_local! {
    static IS_UNDER_TRANSACTION: Cell<bool> = const { Cell::new(false) };
}

/// For a `when`, or another test of an error: whether the attempt that has failed ran under `transaction = tx`.
///
/// Its writes are then safe to retry even if a `COMMIT` went unanswered, since the next attempt finds out. Outside such a
/// test this is false.
///
/// ```
/// assert!(!retry_runtime::idempotency::is_under_transaction());
/// ```
#[must_use]
pub fn is_under_transaction() -> bool {
    IS_UNDER_TRANSACTION.get()
}

/// It is set as the tests of each error begin, and cleared once the attempt is finished. No wait lies between those.
pub(crate) fn set_under_transaction(is: bool) {
    IS_UNDER_TRANSACTION.set(is);
}
