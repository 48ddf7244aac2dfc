//! Policies that decide whether a call may retry, for [`RetryTemplateBuilder::policy`](crate::RetryTemplateBuilder::policy).
//!
//! A [`CircuitBreaker`](crate::CircuitBreaker) is a policy too: it allows retries while it is closed.
//!
//! ```
//! use retry_runtime::{RetryTemplate, policy::{Composite, Simple, Timeout}};
//! use std::time::Duration;
//!
//! // At least 3 attempts, and more for as long as 2 s last.
//! let either = Composite::optimistic().with(Simple::new(3)).with(Timeout::new(Duration::from_secs(2)));
//! let template = RetryTemplate::builder().policy(either).build()?;
//! # Ok::<(), retry_runtime::ConfigError>(())
//! ```

#[cfg(feature = "std")]
mod builtin;
mod question;

#[cfg(feature = "std")]
pub use self::builtin::{Always, Composite, Never, Simple, Timeout};
pub(crate) use self::question::{ErasedPolicy, Question, with_error};
pub use self::question::{ProposedRetry, RetryPolicy};
