//! Running a body once for each key, in one process or across many.
//!
//! A call claims its key in a store, runs, and leaves its result there for later calls to replay. This module needs
//! the feature `idempotency`, and [the manual](crate::docs::idempotency) says what is guaranteed.
//!
//! ```
//! use retry_runtime::retryable;
//! use std::io;
//!
//! #[retryable(idempotent(key = order_id, fingerprint = cents))]
//! fn charge(order_id: u64, cents: u32, charges: &mut u32) -> io::Result<String> {
//!     *charges += 1;
//!     Ok(format!("receipt {charges}"))
//! }
//!
//! let mut charges = 0;
//! assert_eq!(charge(7, 1999, &mut charges)?, "receipt 1");
//! assert_eq!(charge(7, 1999, &mut charges)?, "receipt 1");
//! # Ok::<(), io::Error>(())
//! ```
//!
//! Some repeats remain possible: retries within one claim repeat the body, and so can a crash between
//! the side effect and the save, or a Redis failover. So pass
//! [`idempotency_key`](crate::RetryContext::idempotency_key) on to any service that takes one.

// One call's steps.
mod claim;
mod lease;
mod request;
#[allow(missing_docs, clippy::missing_errors_doc, reason = "reached only through `__private`")]
pub(crate) mod transaction;

// The stores, and how they are reached.
mod adapter;
mod backend;
#[cfg(feature = "test-util")]
pub(crate) mod check;
mod dispatch;
mod memory;
#[cfg(feature = "redis")]
mod redis;
mod settle;
mod store;
mod transaction_guard;
mod transactional_store;
mod tries;

// What is stored.
mod codec;
mod fingerprint;
mod key;
mod liveness;
mod record;
mod records;
mod swap;

#[cfg(feature = "redis")]
pub use self::redis::RedisStore;
pub use self::{
    backend::{AsyncIdempotencyStore, IdempotencyStore},
    key::IdempotencyKey,
    memory::MemoryStore,
    request::{Idempotency, IdempotencyBuilder, KeyedRequest},
    settle::Settlement,
    store::Store,
    swap::{Swap, Swapped},
    transaction_guard::TransactionGuard,
    transactional_store::{Begun, CommitError, TransactionalStore},
};
pub(crate) use self::{
    claim::{Acquired, Claim, acquire},
    codec::Codec,
    request::Idempotent,
    transaction::{KeyVerdict, TransactionLog, Transactional},
};
