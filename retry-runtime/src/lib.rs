//! Retries for sync and async functions, as an attribute or as a [`RetryTemplate`].
//!
//! ```
//! use retry_runtime::{recover, retryable};
//! use std::io;
//!
//! #[retryable(
//!     include = [io::ErrorKind::TimedOut, io::ErrorKind::ConnectionReset],
//!     max_attempts = 4,
//!     backoff(delay = "200ms", multiplier = 2, random = true),
//!     recover = last_known,
//! )]
//! fn prices(path: &str) -> io::Result<String> {
//!     std::fs::read_to_string(path)
//! }
//!
//! #[recover]
//! fn last_known(_error: io::Error, path: &str) -> String {
//!     format!("cached copy of {path}")
//! }
//!
//! assert_eq!(prices("/no/such/file")?, "cached copy of /no/such/file");
//! # Ok::<(), io::Error>(())
//! ```
//!
//! [`#[retryable]`](macro@retryable) lists every option, and [`#[recover]`](macro@recover) the rules of
//! recovery.
//!
//! # Features
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `std` | yes | required for now |
//! | `macros` | yes | the attributes and `matcher!` |
//! | `tokio` | yes | tokio's timer for async code; without it, give a [`Sleeper`] |
//! | `tracing` | | an event for each retry, give-up and change of a breaker |
//! | `metrics` | | counters and histograms for the same, for exporters on `metrics` 0.24 and 0.25 |
//! | `metrics-024`, `metrics-025` | | those for one of the two versions |
//! | `serde` | | `RetryConfig`, for settings from files and the environment |
//! | `test-util` | | `test_util::VirtualClock`, so that tests do not wait; with `idempotency`, `test_util::check_store` |
//! | `idempotency` | | `idempotent(..)` and the memory store |
//! | `redis` | | `idempotency::RedisStore`, for one server |
//! | `redis-sentinel`, `redis-cluster` | | `RedisStore::sentinel` and `RedisStore::cluster` |

#![warn(missing_docs)]
#![allow(clippy::unused_self, reason = "the methods of a `Tier` are found through `self`")]

#[cfg(not(feature = "std"))]
compile_error!("retry-runtime needs its `std` feature; with `default-features = false`, add `features = [\"std\"]`");

// The modules are in layers, lowest first, as `docs/architecture.md` draws them.

#[cfg(feature = "test-util")]
mod scope;
mod specialization;
mod sync;

mod error;
mod random;

mod settings;

mod backoff;
#[allow(missing_docs, clippy::must_use_candidate, reason = "most of it is reached only through `__private`")]
mod matching;

mod decision;

mod time;

mod observe;

mod breaker;
mod budget;
#[cfg(feature = "idempotency")]
pub mod idempotency;
mod stateful;

pub mod policy;

#[allow(
    missing_docs,
    clippy::missing_errors_doc,
    clippy::must_use_candidate,
    reason = "reached only through `__private`"
)]
mod call;

#[allow(
    missing_docs,
    clippy::missing_errors_doc,
    clippy::missing_panics_doc,
    clippy::must_use_candidate,
    reason = "reached only through `__private`"
)]
mod recovery;

mod template;

#[cfg(feature = "serde")]
mod config;

#[doc(hidden)]
#[allow(missing_docs, clippy::missing_errors_doc, clippy::must_use_candidate, clippy::return_self_not_must_use)]
pub mod __private;

/// Virtual time for your tests, and the suite for an idempotency store.
#[cfg(feature = "test-util")]
pub mod test_util {
    #[cfg(feature = "idempotency")]
    pub use crate::idempotency::check::{check_store, check_store_async};
    pub use crate::time::VirtualClock;
}

/// The `redis` crate, in the version whose `Client` a `RedisStore` takes.
#[cfg(feature = "redis")]
pub use redis;
#[cfg(feature = "macros")]
pub use retry_macros::{enable_retry, matcher, recover, retryable};

#[cfg(feature = "serde")]
pub use crate::config::RetryConfig;
pub use crate::{
    backoff::{BackOffPolicy, BackOffStep, Backoff, Jitter},
    breaker::{CircuitBreaker, CircuitBreakerBuilder},
    budget::{RetryBudget, RetryBudgetBuilder},
    decision::StopReason,
    error::{ConfigError, RetryError, StoreError, StoreErrorKind},
    matching::{AnyError, Covers, Matcher},
    observe::{CircuitChange, CircuitState, RetryContext, RetryListener},
    policy::RetryPolicy,
    template::{RetryCall, RetryTemplate, RetryTemplateBuilder, Wrapped},
    time::{Sleep, Sleeper, StopSignal, parse_retry_after},
};
