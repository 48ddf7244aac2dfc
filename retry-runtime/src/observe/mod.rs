//! What a call shows of itself: to its body, to listeners, and to operators.

mod cancellation;
mod circuit;
mod context;
mod failure;
mod label;
mod listener;
mod metrics;
#[cfg(feature = "std")]
mod progress_mark;
pub(crate) mod telemetry;
mod text;

pub(crate) use self::cancellation::Progress;
#[cfg(feature = "idempotency")]
pub(crate) use self::text::start_of;
pub use self::{
    circuit::{CircuitChange, CircuitState},
    context::RetryContext,
    failure::FailureEvent,
    label::Label,
    listener::{Inheriting, Listeners, RetryListener},
    text::{ErrorText, Formatter, text_of, text_of_unknown},
};
