//! Running a body once for each key, in one process or across many.
//!
//! A call claims its key in a store, runs, and leaves its result there for later calls to replay. This module needs
//! the feature `idempotency`, and [the manual](crate::docs::idempotency) says what is guaranteed.
//!
//! ```
//! use retry_runtime::retryable;
//! use std::io;
//!
//! #[retryable(idempotent(key = order_id, fingerprint = cents), in_doubt = not(io::ErrorKind::ConnectionRefused))]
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
//! `in_doubt` says which errors leave the effect unknown. A key whose attempt ends so, or never ends, does not run again until
//! it is [settled](Store::settle_as_done).

// One call's steps.
mod claim;
mod lease;
mod request;
#[allow(missing_docs, clippy::missing_errors_doc, reason = "reached only through `__private`")]
pub(crate) mod transaction;
mod transaction_log;
mod under_transaction;

// The stores, and how they are reached.
mod adapter;
mod backend;
#[cfg(feature = "test-util")]
pub(crate) mod check;
mod dispatch;
mod flush;
mod listing;
mod memory;
mod page;
mod pending;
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
mod tagged;

#[cfg(feature = "redis")]
pub use self::redis::RedisStore;
pub use self::{
    backend::{AsyncIdempotencyStore, IdempotencyStore},
    flush::FlushGuard,
    key::IdempotencyKey,
    listing::KeyInDoubt,
    memory::MemoryStore,
    page::Page,
    request::{Idempotency, IdempotencyBuilder, KeyedRequest},
    settle::Settlement,
    store::Store,
    swap::{Swap, Swapped},
    transaction_guard::TransactionGuard,
    transactional_store::{Begun, CommitError, TransactionalStore},
    under_transaction::is_under_transaction,
};
pub(crate) use self::{
    claim::{Acquired, Claim, acquire},
    codec::{Codec, json_of},
    fingerprint::of as fingerprint_of,
    key::text as key_text,
    request::Idempotent,
    transaction::Transactional,
    transaction_log::{KeyVerdict, TransactionLog},
    under_transaction::set_under_transaction,
};
