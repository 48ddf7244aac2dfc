//! The handle that users hold.

use std::{
    hash::Hash,
    sync::{Arc, OnceLock},
    time::Duration,
};

#[cfg(feature = "serde")]
use super::settings::BreakerNumbers;
use super::{
    machine::{Snapshot, StateMachine, Transition},
    settings::{Settings, Threshold},
};
use crate::{
    digest::Digester,
    keyed::{Member, Table},
    observe::{CircuitChange, CircuitState, Listeners, RetryListener, telemetry},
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
    /// The numbers that a config has given this handle. Its state is still shared with the breaker that it came from.
    reconfigured: Option<Arc<Settings>>,
}

#[derive(Debug)]
struct Inner {
    name: Arc<str>,
    listeners: Arc<[Arc<dyn RetryListener>]>,
    settings: Arc<Settings>,
    machine: Isolated<StateMachine>,
    /// The breakers that `per` has made.
    by_key: OnceLock<Box<Isolated<Table<CircuitBreaker>>>>,
}

impl CircuitBreaker {
    pub(super) fn new(name: Arc<str>, listeners: Arc<[Arc<dyn RetryListener>]>, settings: Arc<Settings>) -> Self {
        let machine = Isolated::new(match settings.threshold {
            Threshold::Count(_) => StateMachine::default,
            Threshold::Rate { .. } => StateMachine::in_rate_mode,
        });
        let inner = Inner { name, listeners, settings, machine, by_key: OnceLock::new() };
        Self { inner: Arc::new(inner), reconfigured: None }
    }

    /// The name in logs and metrics, and in [`RetryContext::refused_by`](crate::RetryContext::refused_by).
    #[must_use]
    pub fn name(&self) -> &str {
        &self.inner.name
    }

    /// The state now. An open breaker turns half open when a call comes to probe it, not before.
    #[inline]
    #[must_use]
    pub fn state(&self) -> CircuitState {
        self.snapshot().state()
    }

    /// The time until a call may probe, which is 0 once one may. `None` if the breaker is closed or forced open.
    #[must_use]
    pub fn retry_in(&self) -> Option<Duration> {
        self.machine(StateMachine::retry_in)
    }

    /// Opens the breaker and lets no probe through, until [`reset`](Self::reset). The breakers of its keys open too.
    ///
    /// ```
    /// use retry_runtime::{CircuitBreaker, RetryError, retryable};
    ///
    /// #[retryable(circuit_breaker = breaker)]
    /// fn price(breaker: &CircuitBreaker) -> Result<u32, RetryError> {
    ///     Ok(100)
    /// }
    ///
    /// let breaker = CircuitBreaker::default();
    /// breaker.force_open();
    /// assert_eq!(price(&breaker), Err(RetryError::CircuitOpen));
    /// breaker.reset();
    /// assert_eq!(price(&breaker), Ok(100));
    /// ```
    pub fn force_open(&self) {
        self.announce(self.machine(StateMachine::force_open), Listeners::NONE);
        self.each_key(Self::force_open);
    }

    /// Closes the breaker, and forgets the failures that it has counted. So do the breakers of its keys.
    pub fn reset(&self) {
        self.announce(self.machine(StateMachine::reset), Listeners::NONE);
        self.each_key(Self::reset);
    }

    /// The breaker for one key, such as a host. It has this one's settings, name and listeners, and a state of its own.
    ///
    /// Ask for it at each call. Once [`capacity`](crate::CircuitBreakerBuilder::capacity) keys have one, a new key takes
    /// the place of another: first of one that is closed and idle. Keys are neither kept nor logged.
    ///
    /// ```
    /// use retry_runtime::{CircuitBreaker, CircuitState};
    ///
    /// let hosts = CircuitBreaker::default();
    /// hosts.per("eu.example.com").force_open();
    /// assert_eq!(hosts.per("eu.example.com").state(), CircuitState::Open);
    /// assert_eq!(hosts.per("us.example.com").state(), CircuitState::Closed);
    /// ```
    #[must_use]
    pub fn per(&self, key: impl Hash) -> Self {
        let Inner { name, listeners, settings, by_key, .. } = &*self.inner;
        let new = || {
            let breaker = Self::new(Arc::clone(name), Arc::clone(listeners), Arc::clone(settings));
            if self.machine(StateMachine::is_forced_open) {
                breaker.machine(StateMachine::force_open);
            }
            breaker
        };
        let key = Digester::shared().digest(&key);
        let found = by_key.get_or_init(Box::default).with(|table| table.get(key, self.settings().capacity, new));
        Self { reconfigured: self.reconfigured.clone(), ..found }.in_its_mode()
    }

    fn in_its_mode(self) -> Self {
        self.follow_mode();
        self
    }

    /// Has the state follow a `failure_rate` that only this handle has.
    pub(super) fn follow_mode(&self) {
        if self.reconfigured.as_ref().is_some_and(|settings| matches!(settings.threshold, Threshold::Rate { .. })) {
            self.machine(StateMachine::enter_rate_mode);
        }
    }

    fn each_key(&self, action: fn(&Self)) {
        if let Some(table) = self.inner.by_key.get() {
            table.with(Table::members).iter().for_each(action);
        }
    }

    #[cfg(feature = "serde")]
    pub(crate) fn numbers(&self) -> BreakerNumbers {
        self.settings().written
    }

    /// The same breaker, for calls that go by other numbers.
    #[cfg(feature = "serde")]
    pub(crate) fn with_numbers(&self, numbers: BreakerNumbers) -> Self {
        Self { inner: Arc::clone(&self.inner), reconfigured: Some(Arc::new(numbers.settings())) }.in_its_mode()
    }

    /// Whether a call on this thread that has just failed may try again: the breaker is closed, or the call is part
    /// of the probe.
    pub(crate) fn allows_retry(&self) -> bool {
        self.snapshot().is_closed() || self.machine(StateMachine::is_inside_probe)
    }

    /// When a job that has been refused should come back.
    pub(crate) fn ask_again_in(&self) -> Option<Duration> {
        self.machine(StateMachine::ask_again_in)
    }

    /// Whether the two are clones of one breaker.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.inner, &other.inner)
    }

    pub(crate) fn shared_name(&self) -> Arc<str> {
        Arc::clone(&self.inner.name)
    }

    #[inline]
    pub(super) fn snapshot(&self) -> Snapshot {
        self.machine(StateMachine::snapshot)
    }

    #[inline]
    pub(super) fn machine<R>(&self, action: impl FnOnce(&StateMachine) -> R) -> R {
        self.inner.machine.with(action)
    }

    pub(super) fn settings(&self) -> &Settings {
        self.reconfigured.as_ref().unwrap_or(&self.inner.settings)
    }

    /// Tells of a change of state, if there has been one.
    pub(super) fn announce(&self, transition: Option<Transition>, call_listeners: Listeners<'_>) {
        let Some((from, to)) = transition else { return };
        let change = CircuitChange { breaker: self.name(), from, to };
        telemetry::circuit_changed(&change);
        for listener in
            (Listeners { owned: &self.inner.listeners, borrowed: &[] }).iter().chain(call_listeners.iter()).rev()
        {
            listener.on_circuit_change(&change);
        }
    }
}

impl Member for CircuitBreaker {
    fn is_closed(&self) -> bool {
        self.snapshot().is_closed()
    }

    fn is_held_elsewhere(&self) -> bool {
        Arc::strong_count(&self.inner) > 1
    }

    fn has_failures(&self) -> bool {
        self.machine(StateMachine::has_failures)
    }

    fn awaits_probe(&self) -> bool {
        self.retry_in() == Some(Duration::ZERO)
    }
}
