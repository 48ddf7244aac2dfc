//! What a circuit breaker shows of its state.

use core::fmt;

/// Whether a [`CircuitBreaker`](crate::CircuitBreaker) lets calls through.
///
/// ```
/// use retry_runtime::{CircuitBreaker, CircuitState};
///
/// let breaker = CircuitBreaker::default();
/// assert_eq!(breaker.state(), CircuitState::Closed);
/// breaker.force_open();
/// assert_eq!(breaker.state(), CircuitState::Open);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CircuitState {
    /// Calls go through.
    Closed,
    /// Calls are refused.
    Open,
    /// One probe at a time goes through.
    HalfOpen,
}

/// The name in logs and metrics: `closed`, `open` or `half_open`.
impl fmt::Display for CircuitState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Closed => "closed",
            Self::Open => "open",
            Self::HalfOpen => "half_open",
        })
    }
}

/// A breaker's change of state.
///
/// ```
/// use retry_runtime::{CircuitBreaker, CircuitChange, RetryListener};
///
/// struct Pager;
///
/// impl RetryListener for Pager {
///     fn on_circuit_change(&self, change: &CircuitChange<'_>) {
///         eprintln!("{} has gone from {} to {}", change.breaker(), change.from(), change.to());
///     }
/// }
///
/// CircuitBreaker::builder().name("billing").listener(Pager).build()?.force_open();
/// # Ok::<(), retry_runtime::ConfigError>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct CircuitChange<'a> {
    pub(crate) breaker: &'a str,
    pub(crate) from: CircuitState,
    pub(crate) to: CircuitState,
}

impl CircuitChange<'_> {
    /// The breaker's name. One that is written in the attribute has the function's label.
    #[must_use]
    pub fn breaker(&self) -> &str {
        self.breaker
    }

    /// The state that it left.
    #[must_use]
    pub fn from(&self) -> CircuitState {
        self.from
    }

    /// The state that it entered.
    #[must_use]
    pub fn to(&self) -> CircuitState {
        self.to
    }
}
