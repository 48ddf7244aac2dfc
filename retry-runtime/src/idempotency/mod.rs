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
mod memory;
mod record;
#[cfg(feature = "redis")]
mod redis;
mod request;
mod store;
mod workers;

pub(crate) use acquire::{Acquired, acquire};
pub(crate) use claim::{Claim, Ending};
pub(crate) use codec::{Codec, Storable};
pub use key::IdempotencyKey;
pub use memory::MemoryStore;
pub use request::{Idempotency, IdempotencyBuilder, KeyedRequest};
pub use store::{IdempotencyStore, Settlement, Swap, Swapped};

#[cfg(feature = "redis")]
pub use self::redis::RedisStore;
