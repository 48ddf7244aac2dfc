//! The circuit breaker.

mod builder;
mod circuit_breaker;
mod machine;
mod permit;
mod settings;
mod window;

pub(crate) use self::permit::Caller;
#[cfg(feature = "serde")]
pub(crate) use self::settings::BreakerNumbers;
pub use self::{builder::CircuitBreakerBuilder, circuit_breaker::CircuitBreaker, permit::Permit};
