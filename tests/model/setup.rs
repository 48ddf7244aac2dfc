//! The options of one seed, and the template and breaker that they make.

use std::{
    fmt::Display,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use retry_runtime::{
    Backoff, CircuitBreaker, CircuitChange, Hedge, Jitter, RetryBudget, RetryContext, RetryError, RetryListener,
    RetryTemplate, StopReason, StopSignal, matcher,
    policy::{Composite, Simple},
    test_util::VirtualClock,
};

use crate::model::{Model, inject_panic};

pub const KEYS: u32 = 3;
pub const RESET_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    #[error("busy")]
    Busy,
    #[error("denied")]
    Denied,
    #[error("lost")]
    Lost,
    #[error("{0}")]
    Retry(#[from] RetryError),
}

#[derive(Clone, Copy, Debug)]
#[allow(clippy::struct_excessive_bools, reason = "each option is on or off")]
pub struct Options {
    pub limit: u32,
    pub is_limit_a_policy: bool,
    pub breaker: bool,
    pub is_breaker_in_policy: bool,
    pub stateful: bool,
    pub idempotent: bool,
    /// Whether an idempotent call has `in_doubt`. Otherwise it is `repeatable`.
    pub in_doubt: bool,
    pub recovers: bool,
    /// An attribute and its template have a `stateful` table each, so a seed uses only one of them.
    pub through_attribute: bool,
    pub attempt_timeout: bool,
    pub timeout: bool,
    pub budget: bool,
    pub waits: bool,
}

impl Options {
    fn draw(rng: &mut StdRng) -> Self {
        let (stateful, idempotent): (bool, _) = (rng.random(), rng.random_bool(0.4));
        Self {
            limit: rng.random_range(1..=4),
            is_limit_a_policy: rng.random(),
            breaker: rng.random_bool(0.6),
            is_breaker_in_policy: rng.random(),
            stateful,
            idempotent,
            in_doubt: idempotent && !stateful && rng.random_bool(0.7),
            recovers: rng.random_bool(0.7),
            through_attribute: rng.random(),
            attempt_timeout: rng.random_bool(0.3),
            timeout: !stateful && rng.random(),
            budget: !stateful && rng.random(),
            waits: rng.random(),
        }
    }
}

pub struct World {
    pub options: Options,
    pub clock: VirtualClock,
    pub template: RetryTemplate<Fault>,
    pub breaker: CircuitBreaker,
    pub stop: StopSignal,
    model: SharedModel,
}

impl World {
    pub fn new(seed: u64, clock: VirtualClock) -> Self {
        let mut rng = StdRng::seed_from_u64(seed);
        let (options, failures) = (Options::draw(&mut rng), rng.random_range(1..=4));
        let (model, stop) = (SharedModel(Arc::new(Mutex::new(Model::new(options, rng)))), StopSignal::new());
        let breaker = CircuitBreaker::builder().failures(failures).reset_timeout(RESET_TIMEOUT);
        let breaker = breaker.listener(BreakerListener(model.clone())).build().unwrap();

        let mut builder = RetryTemplate::builder_for().map_error(Fault::from).exclude(matcher!(Fault => Fault::Denied));
        builder = builder.listener(model.clone()).stop(stop.clone());
        let is_in_policy = options.breaker && options.is_limit_a_policy && options.is_breaker_in_policy;
        builder = match (options.is_limit_a_policy, is_in_policy) {
            (false, _) => builder.max_attempts(options.limit),
            (true, false) => builder.policy(Simple::new(options.limit)),
            (true, true) => builder.policy(Composite::default().with(Simple::new(options.limit)).with(breaker.clone())),
        };
        if options.breaker && !is_in_policy {
            builder = builder.circuit_breaker(breaker.clone());
        }
        if options.attempt_timeout {
            builder = builder.attempt_timeout(Duration::from_secs(1));
        }
        if options.timeout {
            builder = builder.timeout(Duration::from_secs(4));
        }
        if options.budget {
            builder = builder.budget(RetryBudget::builder().ceiling(5).build().unwrap());
        }
        if options.waits {
            builder = builder.backoff(Backoff::exponential().jitter(Jitter::Full));
        }
        // A call with a key must pass its template's hedge by, and the guard must stop no call by itself.
        if options.in_doubt {
            builder = builder.in_doubt(matcher!(Fault => not([Fault::Busy, Fault::Denied])));
        } else if options.stateful || options.idempotent {
            builder = builder.repeatable(options.idempotent);
            builder = builder.hedge(Hedge::new().after(Duration::ZERO).extra_load(1.0));
        }
        builder = builder.guard_nested(!options.breaker && seed.is_multiple_of(2));
        Self { options, clock, template: builder.build().unwrap(), breaker, stop, model }
    }

    pub fn model(&self) -> MutexGuard<'_, Model> {
        self.model.lock()
    }
}

#[derive(Clone)]
struct SharedModel(Arc<Mutex<Model>>);

impl SharedModel {
    fn lock(&self) -> MutexGuard<'_, Model> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn maybe_panic(&self) {
        if self.lock().should_panic() {
            inject_panic();
        }
    }
}

impl RetryListener for SharedModel {
    fn on_open(&self, _: &RetryContext) {
        self.lock().open();
        self.maybe_panic();
    }

    fn on_error(&self, _: &RetryContext, error: &dyn Display) {
        self.maybe_panic();
        if error.to_string().eq_ignore_ascii_case("denied") {
            self.lock().clear_key();
        }
    }

    fn on_wait(&self, _: &RetryContext, _: Duration) {
        self.maybe_panic();
    }

    fn on_success(&self, _: &RetryContext) {
        self.maybe_panic();
    }

    fn on_close(&self, _: &RetryContext, _: StopReason) {
        self.lock().close();
        self.maybe_panic();
    }
}

struct BreakerListener(SharedModel);

impl RetryListener for BreakerListener {
    fn on_circuit_change(&self, change: &CircuitChange<'_>) {
        self.0.lock().change_circuit(change.to());
        self.0.maybe_panic();
    }
}
