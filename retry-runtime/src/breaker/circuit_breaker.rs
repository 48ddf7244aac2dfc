//! The handle that users hold.

use std::sync::Arc;

use super::{
    machine::{Snapshot, StateMachine},
    settings::{Settings, Threshold},
};
use crate::{
    observe::{CircuitState, Listeners, RetryListener},
    time::Isolated,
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
    machine: Isolated<StateMachine>,
}

impl CircuitBreaker {
    pub(super) fn new(name: String, listeners: Vec<Arc<dyn RetryListener>>, settings: Settings) -> Self {
        let machine = Isolated::new(match settings.threshold {
            Threshold::Count(_) => StateMachine::default,
            Threshold::Rate { .. } => StateMachine::in_rate_mode,
        });
        Self { inner: Arc::new(Inner { name, listeners, settings, machine }) }
    }

    /// The state now. An open breaker turns half open when a call comes to probe it, not before.
    #[inline]
    #[must_use]
    pub fn state(&self) -> CircuitState {
        self.snapshot().state()
    }

    /// Whether a call on this thread that has just failed may try again: the breaker is closed, or the call is part
    /// of the probe.
    pub(crate) fn allows_retry(&self) -> bool {
        self.snapshot().is_closed() || self.machine(StateMachine::is_inside_probe)
    }

    /// Whether the two are clones of one breaker.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.inner, &other.inner)
    }

    #[inline]
    pub(super) fn snapshot(&self) -> Snapshot {
        self.machine(StateMachine::snapshot)
    }

    #[inline]
    pub(super) fn machine<R>(&self, action: impl FnOnce(&StateMachine) -> R) -> R {
        self.inner.machine.with(action)
    }

    pub(super) fn name(&self) -> &str {
        &self.inner.name
    }

    pub(super) fn listeners(&self) -> Listeners<'_> {
        Listeners::Owned(&self.inner.listeners)
    }

    #[inline]
    pub(super) fn settings(&self) -> &Settings {
        &self.inner.settings
    }
}
