//! The server's side: two tower layers.

mod abandoned;
mod buffered;
mod guard;
mod idempotency;
mod key;
mod once;
mod problem;
mod stored;

pub use self::{
    guard::{GuardLayer, GuardService},
    idempotency::{IdempotencyLayer, IdempotencyService},
    once::NotExecuted,
};
