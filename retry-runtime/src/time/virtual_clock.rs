//! A clock for tests, which replaces every other timer within its scope.

use std::{
    any::{Any, TypeId},
    cell::RefCell,
    collections::HashMap,
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll},
    time::Duration,
};

use super::{
    sleeper::{Sleep, Sleeper},
    virtual_timer::Timeline,
};
use crate::{platform, random::Seeds, scope::with_value, sync::lock};

thread_local! {
    static CURRENT: RefCell<Option<VirtualClock>> = const { RefCell::new(None) };
}

/// A clock under which retried code runs unchanged, no real time passes, and waits are recorded.
///
/// Inside [`run`](Self::run) or [`run_async`](Self::run_async) it replaces every other timer. There,
/// each circuit breaker, budget, stateful table and the default idempotency store has a state that
/// belongs to this clock alone, so read those from inside too. Random waits are seeded. A thread or
/// task that is spawned inside is outside the scope; hand it a clone of the clock.
///
/// ```
/// use retry_runtime::{retryable, test_util::VirtualClock};
/// use std::time::Duration;
///
/// #[retryable(backoff(delay = "20s", multiplier = 2, max_delay = "1m"))]
/// fn fetch() -> Result<(), &'static str> {
///     Err("down")
/// }
///
/// let clock = VirtualClock::new();
/// assert_eq!(clock.run(fetch), Err("down"));
/// assert_eq!(clock.waits(), [20, 40].map(Duration::from_secs));
/// ```
#[derive(Clone, Debug)]
pub struct VirtualClock {
    /// The system's time at this clock's zero, so that a store can be used both inside and outside.
    started: Duration,
    timeline: Timeline,
    seeds: Seeds,
    scope: Arc<Mutex<Scope>>,
}

#[derive(Debug, Default)]
struct Scope {
    waits: Vec<Duration>,
    /// This clock's own copy of each piece of shared state, by its type and id.
    copies: HashMap<(TypeId, usize), Arc<dyn Any + Send + Sync>>,
}

impl VirtualClock {
    /// A clock at zero.
    #[must_use]
    pub fn new() -> Self {
        Self::with_seed(0)
    }

    /// A clock at zero whose random waits follow from `seed`.
    #[must_use]
    pub fn with_seed(seed: u64) -> Self {
        Self { started: platform::now(), timeline: Timeline::default(), seeds: Seeds::new(seed), scope: Arc::default() }
    }

    /// Runs `test` under this clock. A future that it returns runs later, outside: use [`run_async`](Self::run_async).
    pub fn run<R>(&self, test: impl FnOnce() -> R) -> R {
        with_value(&CURRENT, self.clone(), || self.seeds.scope(test))
    }

    /// Runs `test` under this clock, on whichever threads poll it.
    ///
    /// Time jumps to the next timer once the executor has had a few turns. As under
    /// `tokio::time::pause`, an attempt that waits for real I/O may look hung to `attempt_timeout`.
    ///
    /// ```
    /// use retry_runtime::{RetryTemplate, Backoff, test_util::VirtualClock};
    /// use std::time::Duration;
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), retry_runtime::ConfigError> {
    /// let template = RetryTemplate::builder().backoff(Backoff::fixed()).build()?;
    /// let clock = VirtualClock::new();
    /// let result = clock.run_async(template.execute_async(|| async { Err::<(), _>("down") })).await;
    /// assert_eq!((result, clock.elapsed()), (Err("down"), Duration::from_secs(2)));
    /// # Ok(())
    /// # }
    /// ```
    pub fn run_async<F: Future>(&self, test: F) -> impl Future<Output = F::Output> + use<F> {
        Scoped { clock: self.clone(), future: Some(Box::pin(test)) }
    }

    /// Every backoff wait so far, in order.
    #[must_use]
    pub fn waits(&self) -> Vec<Duration> {
        lock(&self.scope).waits.clone()
    }

    /// The virtual time since the clock was made.
    #[must_use]
    pub fn elapsed(&self) -> Duration {
        self.timeline.now()
    }

    /// Moves the clock on, as a slow body or a quiet spell would.
    pub fn advance(&self, duration: Duration) {
        self.timeline.advance(duration);
    }

    pub(crate) fn current() -> Option<Self> {
        CURRENT.try_with(|current| current.borrow().clone()).ok().flatten()
    }

    pub(crate) fn record_wait(&self, wait: Duration) {
        lock(&self.scope).waits.push(wait);
    }

    /// This clock's own copy of the shared state that `id` stands for.
    pub(crate) fn own_copy<T: Send + Sync + 'static>(&self, id: usize, new_state: fn() -> T) -> Arc<T> {
        let mut scope = lock(&self.scope);
        let copy = scope.copies.entry((TypeId::of::<T>(), id)).or_insert_with(|| Arc::new(new_state()));
        Arc::clone(copy).downcast().unwrap_or_else(|_| Arc::new(new_state()))
    }
}

impl Default for VirtualClock {
    fn default() -> Self {
        Self::new()
    }
}

/// Lets an async body take virtual time: `clock.sleep(duration).await`.
impl Sleeper for VirtualClock {
    fn sleep(&self, duration: Duration) -> Sleep {
        Box::pin(self.timeline.timer(duration))
    }

    fn now(&self) -> Duration {
        self.started.saturating_add(self.elapsed())
    }
}

struct Scoped<F> {
    clock: VirtualClock,
    future: Option<Pin<Box<F>>>,
}

impl<F: Future> Future for Scoped<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let Self { clock, future } = self.get_mut();
        future.as_mut().map_or(Poll::Pending, |future| clock.run(|| future.as_mut().poll(cx)))
    }
}

impl<F> Drop for Scoped<F> {
    fn drop(&mut self) {
        // A cancelled call must free its probe in this clock's breaker.
        self.clock.run(|| self.future = None);
    }
}
