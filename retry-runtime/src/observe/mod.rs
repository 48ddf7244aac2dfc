//! What a call shows of itself: to its body, to listeners, and to operators.

mod context;
mod listener;
pub(crate) mod telemetry;
mod text;

pub use context::{Label, RetryContext};
pub use listener::{Listeners, RetryListener, StopReason};
pub use text::{ErrorText, logged_failure_of, logged_text_of, text_of};
