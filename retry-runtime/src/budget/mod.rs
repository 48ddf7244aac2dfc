//! A limit on retries that many calls share.

mod floor;
mod handle;
mod turn;

pub use self::handle::{RetryBudget, RetryBudgetBuilder};
pub(crate) use self::turn::Turn;
