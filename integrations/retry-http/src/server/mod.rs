//! The server's side: two tower layers.

mod buffered;
mod guard;
mod idempotency;
mod key;
mod problem;
mod run_to_end;
mod stored;

pub use self::{
    guard::{GuardLayer, GuardService},
    idempotency::{IdempotencyLayer, IdempotencyService, NotExecuted},
};
