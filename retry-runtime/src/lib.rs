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
//! # Where to start
//!
//! [The manual](docs) begins with a [ten-minute tutorial](docs::tutorial), and has [recipes](docs::recipes) for an API
//! client, a busy database and a payment.
//!
//! | To | Use |
//! |---|---|
//! | retry a function or a method | [`#[retryable]`](macro@retryable), which lists every option |
//! | retry a few lines in place | [`retrying!`] |
//! | return a fallback when the retries end | [`#[recover]`](macro@recover) |
//! | give the methods of an `impl` the same options | [`#[enable_retry]`](macro@enable_retry) |
//! | choose the settings at run time | [`RetryTemplate`] |
//! | protect a service that is failing | [`CircuitBreaker`], [`RetryBudget`], [`Throttle`] |
//! | resume a stream where it broke | [`resume`](docs::streams) |
//! | run once for each key | [`idempotent(..)`](docs::idempotency) |
//! | retry HTTP or gRPC requests | the crate `retry-http` |
//! | retry for hours, through restarts | the crate `retry-durable` |
//! | write to a SQL database exactly once | the crate `retry-sqlx` |
//!
//! The default features are `std`, `macros` and `tokio`. [Features and targets](docs::targets) lists the others, such as
//! `tracing`, `serde`, `test-util`, `idempotency` and `redis`.

#![cfg_attr(not(feature = "std"), no_std)]
#![cfg_attr(not(feature = "std"), allow(dead_code, unused_imports, reason = "the options that use it need `std`"))]
#![cfg_attr(docsrs, feature(doc_cfg))]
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

mod validation;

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
mod doubt;
mod guard;
#[cfg(feature = "std")]
mod hedge;
#[cfg(feature = "std")]
mod held;
#[cfg(feature = "idempotency")]
pub mod idempotency;
mod job;
mod stateful;
#[cfg(feature = "stream")]
mod stream;
#[cfg(feature = "std")]
mod throttle;
#[cfg(not(feature = "idempotency"))]
mod without_idempotency;
#[cfg(not(feature = "idempotency"))]
use self::without_idempotency as idempotency;
#[cfg(not(feature = "std"))]
mod without_std;
#[cfg(not(feature = "std"))]
use self::without_std::{breaker, budget, hedge, throttle};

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
#[allow(clippy::inline_always, reason = "the fast path must fold into each caller, however many there are")]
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

#[cfg(all(doc, not(doctest), any(feature = "macros", feature = "core-macros")))]
mod manual;
#[cfg(all(doc, not(doctest), any(feature = "macros", feature = "core-macros")))]
pub use self::manual::docs;

/// Virtual time for your tests, and the suite for an idempotency store. This module needs the feature `test-util`.
#[cfg(feature = "test-util")]
pub mod test_util {
    #[cfg(feature = "idempotency")]
    pub use crate::idempotency::check::{check_store, check_store_async};
    pub use crate::time::VirtualClock;
}

/// The `redis` crate, in the version whose `Client` a `RedisStore` takes.
#[cfg(feature = "redis")]
pub use redis;

/// Exports a macro, with these pages of the manual as its documentation.
macro_rules! export {
    ($($name:ident: $summary:literal $($page:literal)*;)*) => {$(
        #[doc = $summary]
        #[doc = ""]
        $(#[cfg_attr(all(doc, not(doctest)), doc = retry_macros::manual_page!($page))])*
        #[cfg(any(feature = "macros", feature = "core-macros"))]
        pub use retry_macros::$name;
    )*};
}

export! {
    retryable: "Runs a function's body again when it fails, sync or async." "docs/options.md";
    recover: "Marks a fallback, which runs when a retried function stops with an error." "docs/errors.md";
    enable_retry: "Gives the retried functions of an `impl` or a `mod` default options and fallbacks." "docs/functions.md";
    retrying: "Retries a block in place." "docs/functions.md";
    matcher: "Makes a [`Matcher`] for a template." "docs/errors.md";
}

#[cfg(feature = "serde")]
pub use crate::config::RetryConfig;
#[cfg(feature = "stream")]
pub use crate::stream::Resumed;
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
    doubt::DoubtGuard,
    guard::RetryScope,
    hedge::Hedge,
    matching::{AnyError, Covers},
    observe::{CircuitChange, CircuitState, FailureEvent, RetryContext, RetryListener},
    policy::RetryPolicy,
    template::{RetryCall, RetryTemplate, RetryTemplateBuilder, Wrapped},
    throttle::{Throttle, ThrottleBuilder},
    time::{StopSignal, parse_retry_after},
};
