//! The engine: one call and its attempts. It is the only place that puts the other modules in order.
//!
//! It knows neither the success type nor the error type, so it is compiled once. Those stay in the locals of a loop, which
//! decides nothing. The attribute expands to one such loop, and `template/attempts.rs` has the other:
//!
//! ```text
//! call = Call::new(options)
//! call.wait_for_turn()
//! loop {
//!     attempt = call.begin()?
//!     outcome = attempt.run(body)
//!     match call.finish(attempt, verdict on the outcome) {
//!         Retry(delay) => call.wait(delay),
//!         Stop => break outcome,
//!     }
//! }
//! ```

// What a call is made of.
mod attempt;
mod error_class;
mod options;
mod state;
mod verdict;

// What its state does, in the order that it happens.
mod admission;
mod ending;
#[cfg(feature = "stream")]
mod items;
mod job;
mod outcome;
mod turns;

// The steps that a loop takes.
mod protocol;

// What only some loops have.
pub(crate) mod hooks;
#[cfg(feature = "idempotency")]
pub(crate) mod idempotent;
#[cfg(feature = "std")]
mod round;

pub(crate) use self::ending::Ending;
#[cfg(feature = "stream")]
pub(crate) use self::items::poll_items;
#[cfg(feature = "stream")]
pub use self::items::read_items;
#[cfg(feature = "std")]
pub use self::round::Round;
pub use self::{
    attempt::Attempt,
    error_class::ErrorClass,
    options::Options,
    outcome::Decision,
    protocol::Call,
    verdict::{Assessment, ListAnswer, Verdict, verdict},
};
