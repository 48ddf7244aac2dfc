//! The circuit breaker.

mod builder;
mod circuit_breaker;
mod machine;
mod permit;
mod settings;
mod tolerance;
mod window;

#[cfg(feature = "serde")]
pub(crate) use self::settings::BreakerNumbers;
pub use self::{builder::CircuitBreakerBuilder, circuit_breaker::CircuitBreaker, permit::Permit};
pub(crate) use self::{machine::Snapshot, permit::Caller, tolerance::FailedJob};
