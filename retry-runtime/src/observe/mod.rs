//! What a call shows of itself: to its body, to listeners, and to operators.

mod circuit;
mod context;
mod failure;
mod label;
mod listener;
mod metrics;
mod progress_mark;
mod secrets;
pub(crate) mod telemetry;
mod text;

pub(crate) use self::progress_mark::ProgressMark;
#[cfg(feature = "idempotency")]
pub(crate) use self::text::start_of;
pub use self::{
    circuit::{CircuitChange, CircuitState},
    context::RetryContext,
    failure::FailureEvent,
    label::Label,
    listener::{Listeners, RetryListener},
    text::{ErrorText, Formatter, text_of, text_of_unknown},
};
