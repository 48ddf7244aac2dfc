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
//! | `std` | yes | templates, and each option that needs a clock or a lock |
//! | `macros` | yes | the attributes, `retrying!` and `matcher!` |
//! | `tokio` | yes | tokio's timer for async code; without it, give a [`Sleeper`] |
//! | `wasm` | | the clock, timer and entropy of a browser or node, on `wasm32-unknown-unknown` |
//! | `core-macros` | | the attributes without `std`, for a `no_std` target with `alloc` |
//! | `tracing` | | an event for each retry, give-up and change of a breaker |
//! | `metrics` | | counters and histograms for the same, for exporters on `metrics` 0.24 and 0.25 |
//! | `metrics-024`, `metrics-025` | | those for one of the two versions |
//! | `serde` | | `RetryConfig`, for settings from files and the environment |
//! | `test-util` | | `test_util::VirtualClock`, so that tests do not wait, and constructors for what listeners and policies receive; with `idempotency`, `test_util::check_store` |
//! | `idempotency` | | `idempotent(..)` and the memory store |
//! | `redis` | | `idempotency::RedisStore`, for one server |
//! | `redis-sentinel`, `redis-cluster` | | `RedisStore::sentinel` and `RedisStore::cluster` |

#![cfg_attr(not(feature = "std"), no_std)]
#![cfg_attr(not(feature = "std"), allow(dead_code, unused_imports, reason = "the options that use it need `std`"))]
#![warn(missing_docs)]
#![allow(clippy::unused_self, reason = "the methods of a `Tier` are found through `self`")]

#[cfg(not(any(feature = "std", feature = "core-macros")))]
compile_error!("retry-runtime needs its `std` feature, or `core-macros` for a `no_std` target; add one in Cargo.toml");

extern crate alloc;

// The modules are in layers, lowest first, as `docs/architecture.md` draws them.

mod platform;
#[cfg(feature = "test-util")]
mod scope;
mod specialization;
#[cfg(feature = "std")]
mod sync;

#[cfg(feature = "std")]
mod digest;
mod error;
#[cfg(feature = "std")]
mod keyed;
mod random;

mod settings;

mod backoff;
#[allow(missing_docs, clippy::must_use_candidate, reason = "most of it is reached only through `__private`")]
mod matching;

mod decision;

mod time;

mod observe;

#[cfg(feature = "std")]
mod breaker;
#[cfg(feature = "std")]
mod budget;
mod guard;
#[cfg(feature = "std")]
mod hedge;
#[cfg(feature = "idempotency")]
pub mod idempotency;
mod stateful;
#[cfg(not(feature = "std"))]
mod without_std;
#[cfg(not(feature = "std"))]
use self::without_std::{breaker, budget, hedge};

#[cfg(feature = "std")]
pub mod policy;
#[cfg(not(feature = "std"))]
mod policy;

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

#[cfg(feature = "std")]
mod template;

#[cfg(feature = "serde")]
mod config;
#[cfg(feature = "test-util")]
mod test_values;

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
#[cfg(any(feature = "macros", feature = "core-macros"))]
pub use retry_macros::{enable_retry, matcher, recover, retryable, retrying};

#[cfg(feature = "serde")]
pub use crate::config::RetryConfig;
pub use crate::{
    backoff::{BackOffPolicy, BackOffStep, Backoff, Delays, Growth, Jitter},
    error::{ConfigError, RetryError, StoreError, StoreErrorKind},
    matching::{AsError, Matcher},
    random::seed_jitter,
    time::{LocalSleep, LocalSleeper, Sleep, Sleeper},
};
#[cfg(feature = "std")]
pub use crate::{
    breaker::{CircuitBreaker, CircuitBreakerBuilder},
    budget::{RetryBudget, RetryBudgetBuilder},
    call::ErrorClass,
    decision::StopReason,
    guard::RetryScope,
    hedge::Hedge,
    matching::{AnyError, Covers},
    observe::{CircuitChange, CircuitState, FailureEvent, RetryContext, RetryListener},
    policy::RetryPolicy,
    template::{FirstAttempt, RetryCall, RetryTemplate, RetryTemplateBuilder, Wrapped},
    time::{StopSignal, parse_retry_after},
};
