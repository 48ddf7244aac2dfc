//! State that outlives one call.

pub(crate) mod breaker;
mod budget;
mod isolated;
pub(crate) mod stateful;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use budget::{RetryBudget, RetryBudgetBuilder};
pub(crate) use isolated::Isolated;
pub use isolated::PerFunction;

/// No user code runs under our locks, so a poisoned one still guards sound data.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
