//! The circuit breaker.

mod builder;
mod machine;
mod window;

use std::{fmt, sync::Arc, time::Duration};

#[cfg(feature = "serde")]
pub(crate) use builder::BreakerNumbers;
pub use builder::CircuitBreakerBuilder;
pub(crate) use machine::Permit;
use machine::{Machine, Transition};

use super::Isolated;
use crate::{
    RetryListener, Sleeper,
    observe::{Listeners, telemetry},
    time::Clock,
};

/// Stops calling a service that keeps failing, and probes until it is back. Clones share one breaker.
///
/// It opens after `failures` retryable failures within `open_timeout`, or at `failure_rate`. While
/// it is open, calls end with [`RetryError::CircuitOpen`](crate::RetryError::CircuitOpen). After
/// `reset_timeout` one probe goes through, and closes or reopens it.
///
/// ```
/// use retry_runtime::{CircuitBreaker, CircuitState, retryable};
/// use std::io;
///
/// #[retryable(circuit_breaker = breaker, backoff(delay = 0))]
/// fn fetch(breaker: &CircuitBreaker) -> io::Result<()> {
///     Err(io::ErrorKind::ConnectionRefused.into())
/// }
///
/// let breaker = CircuitBreaker::builder().failures(2).build()?;
/// assert!(fetch(&breaker).is_err());
/// assert_eq!(breaker.state(), CircuitState::Open);
/// # Ok::<(), retry_runtime::ConfigError>(())
/// ```
#[derive(Clone, Debug)]
pub struct CircuitBreaker {
    inner: Arc<Inner>,
}

#[derive(Debug)]
struct Inner {
    name: String,
    listeners: Vec<Arc<dyn RetryListener>>,
    settings: Settings,
    machine: Isolated<Machine>,
}

#[derive(Clone, Copy, Debug)]
struct Settings {
    threshold: Threshold,
    open_timeout: Duration,
    reset_timeout: Duration,
}

#[derive(Clone, Copy, Debug)]
enum Threshold {
    Count(u32),
    Rate { share: f64, min_calls: u32 },
}

/// What a breaker needs from the call that it serves. None of it is asked for on the fast path.
pub(crate) struct Caller<'a> {
    pub(crate) sleeper: Option<Arc<dyn Sleeper>>,
    pub(crate) blocking: bool,
    pub(crate) listeners: Listeners<'a>,
}

impl CircuitBreaker {
    /// Starts from the defaults: 3 failures within 5 s open it for 20 s.
    pub fn builder() -> CircuitBreakerBuilder {
        CircuitBreakerBuilder::default()
    }

    /// The state now. An open breaker turns half open when a call comes to probe it, not before.
    #[inline]
    #[must_use]
    pub fn state(&self) -> CircuitState {
        self.current().state()
    }

    /// It lets an attempt through if it is closed. Otherwise, ask [`Self::admit_probe`].
    #[inline]
    pub(crate) fn current(&self) -> Permit {
        self.inner.machine.with(Machine::current)
    }

    #[cold]
    pub(crate) fn admit_probe(&self, caller: Caller<'_>) -> Option<Permit> {
        let now = Clock::new(caller.sleeper, caller.blocking).now();
        let (permit, transition) =
            self.inner.machine.with(|machine| machine.admit(&self.inner.settings, now, caller.blocking));
        self.announce(transition, caller.listeners);
        permit
    }

    /// Runs one poll of an async probe, during which this thread's calls are part of it.
    #[cold]
    pub(crate) fn as_probe<R>(&self, probe: Permit, poll: impl FnOnce() -> R) -> R {
        let set_prober = |prober| self.inner.machine.with(|machine| machine.set_prober(probe, prober));
        let outer = set_prober(Some(std::thread::current().id()));
        // After a panic, the call frees the probe's place, which clears this too.
        let polled = poll();
        set_prober(outer);
        polled
    }

    #[cold]
    pub(crate) fn record(&self, permit: Permit, failed: bool, caller: Caller<'_>) {
        let now = Clock::new(caller.sleeper, caller.blocking).now();
        let transition = self.inner.machine.with(|machine| machine.record(&self.inner.settings, permit, failed, now));
        self.announce(transition, caller.listeners);
    }

    /// The attempt has told nothing about the service's health.
    #[inline]
    pub(crate) fn release(&self, permit: Permit) {
        if permit.is_probe() {
            self.inner.machine.with(|machine| machine.release(permit));
        }
    }

    fn announce(&self, transition: Option<Transition>, listeners: Listeners<'_>) {
        let Some((from, to)) = transition else { return };
        let change = CircuitChange { breaker: &self.inner.name, from, to };
        telemetry::circuit_changed(&change);
        for listener in Listeners::Owned(&self.inner.listeners).iter().chain(listeners.iter()).rev() {
            listener.on_circuit_change(&change);
        }
    }
}

impl Default for CircuitBreaker {
    fn default() -> Self {
        Self::builder().assemble()
    }
}

/// Whether a [`CircuitBreaker`] lets calls through.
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
#[derive(Clone, Copy, Debug)]
pub struct CircuitChange<'a> {
    breaker: &'a str,
    from: CircuitState,
    to: CircuitState,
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
