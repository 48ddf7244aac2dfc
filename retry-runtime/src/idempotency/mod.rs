//! Running a body once for each key, in one process or across many.
//!
//! A call claims its key in a store, runs, and leaves its result there for later calls to replay.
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

mod acquire;
mod claim;
mod codec;
mod key;
mod lease;
mod liveness;
mod memory;
mod progress;
mod record;
#[cfg(feature = "redis")]
mod redis;
mod request;
mod store;
mod workers;

#[cfg(feature = "redis")]
pub use self::redis::RedisStore;
pub(crate) use self::{
    claim::Completion,
    codec::{Codec, Storable},
    progress::{Admission, Idempotent, KeyProgress},
};
pub use self::{
    key::IdempotencyKey,
    memory::MemoryStore,
    request::{Idempotency, IdempotencyBuilder, KeyedRequest},
    store::{IdempotencyStore, Settlement, Swap, Swapped},
};
