//! One call and its attempts: the only place that puts the other modules in order.
//!
//! A driver is a loop around a [`Call`]. The attribute expands to one, and templates have one in
//! `template/driver.rs`:
//!
//! ```text
//! loop {
//!     attempt = call.next()                        // or: wait, then ask again; or: done; or: refused
//!     outcome = attempt.run(body)
//!     call.report(attempt, assessment, outcome)    // done with this result; or: wait, then ask again
//! }
//! ```
//!
//! A driver with a `before_retry` reports in two halves, and runs the hook between them: see `hooking.rs`.
//! One that hedges runs its attempts in a race: see `race.rs`.

// What a call is made of.
mod assessment;
mod attempt;
pub(crate) mod hooks;
mod kept_error;
pub(crate) mod needs;
mod numbering;
pub(crate) mod options;
mod plan;
#[cfg(feature = "std")]
mod race;
mod slot;
mod state;
mod steps;

// What it does. `protocol` is the way in, and calls the others.
mod admission;
mod bare;
mod ending;
mod error_class;
mod giving_up;
#[cfg(feature = "std")]
mod hedging;
mod hooking;
#[cfg(feature = "idempotency")]
mod idempotent;
mod outcome;
mod protocol;
mod rounds;
#[cfg(feature = "idempotency")]
mod transaction;
mod waiting;

pub(crate) use self::ending::Ending;
pub use self::error_class::ErrorClass;
#[cfg(feature = "std")]
pub(crate) use self::numbering::Counter;
#[cfg(feature = "std")]
pub use self::race::Race;
pub use self::{
    assessment::{Assessment, ListAnswer},
    attempt::Attempt,
    bare::BareCall,
    plan::{LiteralPlan, WantsContext, WithRecovery},
    slot::{No, Yes},
    state::Call,
    steps::{BareReport, HookedReport, Next, Report},
};
