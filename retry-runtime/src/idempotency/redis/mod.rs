//! The store on Redis.

mod batch;
#[cfg(feature = "redis-cluster")]
mod cluster;
mod errors;
mod link;
mod node;
mod retention;
mod router;
mod scan;
mod script;
#[cfg(feature = "redis-sentinel")]
mod sentinel;
mod store;
mod tls_names;
#[cfg(any(feature = "redis-cluster", feature = "redis-sentinel"))]
mod topology;

pub use self::store::RedisStore;
