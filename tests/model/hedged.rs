//! Mixes with hedging. They run as tasks on tokio's paused clock, so a call that nothing wakes is seen to hang.

use std::{
    future::pending,
    panic::resume_unwind,
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::{Context, Waker},
    time::Duration,
};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use retry_runtime::{
    Backoff, CircuitBreaker, CircuitState, Hedge, RetryBudget, RetryContext, RetryListener, RetryTemplate, StopReason,
    StopSignal, matcher, policy::Simple, retryable,
};
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, timeout},
};

use crate::{
    calls::Outcome,
    model::{Injected, Seen, inject_panic},
    setup::Fault,
};

const SEEDS: u64 = 600;
const CALLS: usize = 40;
/// No call's attempts and waits add up to this.
const FOR_EVER: Duration = Duration::from_hours(1);
const TIMEOUT: Duration = ms(250);
const ATTEMPT_TIMEOUT: Duration = ms(120);
const RESET_TIMEOUT: Duration = ms(400);

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

#[derive(Clone, Copy, Debug)]
#[allow(clippy::struct_excessive_bools, reason = "each option is on or off")]
struct Options {
    limit: u32,
    is_limit_a_policy: bool,
    max: u32,
    after: Option<Duration>,
    extra_load: f64,
    timeout: bool,
    attempt_timeout: bool,
    breaker: bool,
    budget: bool,
    stops: bool,
}

impl Options {
    fn draw(rng: &mut StdRng) -> Self {
        Self {
            limit: rng.random_range(1..=6),
            is_limit_a_policy: rng.random(),
            max: rng.random_range(2..=4),
            after: rng.random_bool(0.8).then(|| ms(rng.random_range(0..40))),
            extra_load: [0.0, 0.05, 0.5, 1.0][rng.random_range(0..4)],
            timeout: rng.random(),
            attempt_timeout: rng.random(),
            breaker: rng.random(),
            budget: rng.random(),
            stops: rng.random_bool(0.3),
        }
    }

    fn template(self, breaker: &CircuitBreaker, stop: &StopSignal, model: &SharedModel) -> RetryTemplate<Fault> {
        let hedge = Hedge::new().max(self.max).extra_load(self.extra_load);
        let mut builder = RetryTemplate::for_errors::<Fault>()
            .hedge(self.after.map_or(hedge, |after| hedge.after(after)))
            .exclude(matcher!(Fault => Fault::Denied))
            .backoff(Backoff::exponential().delay(ms(10)))
            .stop(stop.clone())
            .listener(model.clone());
        builder = if self.is_limit_a_policy {
            builder.policy(Simple::new(self.limit))
        } else {
            builder.max_attempts(self.limit)
        };
        if self.timeout {
            builder = builder.timeout(TIMEOUT);
        }
        if self.attempt_timeout {
            builder = builder.attempt_timeout(ATTEMPT_TIMEOUT);
        }
        if self.breaker {
            builder = builder.circuit_breaker(breaker.clone());
        }
        if self.budget {
            builder = builder.budget(RetryBudget::builder().floor_per_second(2).build().unwrap());
        }
        builder.build().unwrap()
    }
}

struct World {
    options: Options,
    template: RetryTemplate<Fault>,
    breaker: CircuitBreaker,
    stop: StopSignal,
    model: SharedModel,
}

struct Model {
    rng: StdRng,
    seen: Seen,
    calls: [Call; CALLS],
    /// How many calls have opened, and have neither closed nor panicked.
    open: i32,
}

#[derive(Clone, Copy, Default)]
struct Call {
    bodies: u32,
    running: u32,
    /// The first attempt that has succeeded or has been denied, and when it did.
    decided: Option<(Option<usize>, Instant)>,
}

#[derive(Clone)]
struct SharedModel(Arc<Mutex<Model>>);

impl SharedModel {
    fn lock(&self) -> MutexGuard<'_, Model> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl RetryListener for SharedModel {
    fn on_open(&self, _: &RetryContext) {
        self.lock().open += 1;
    }

    fn on_hedge_won(&self, _: &RetryContext) {
        self.lock().seen.note("hedge won");
    }

    fn on_close(&self, _: &RetryContext, _: StopReason) {
        self.lock().open -= 1;
    }
}

#[test]
fn every_mix_with_hedging_ends_within_its_limits_and_frees_its_permits() {
    let mut seen = Seen::default();
    for seed in 0..SEEDS {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        seen.add(&runtime.block_on(run(seed)));
    }
    seen.assert_common(7);
}

async fn run(seed: u64) -> Seen {
    let mut rng = StdRng::seed_from_u64(seed);
    let options = Options::draw(&mut rng);
    let breaker = CircuitBreaker::builder().failures(rng.random_range(2..12)).reset_timeout(RESET_TIMEOUT);
    let (breaker, stop) = (breaker.build().unwrap(), StopSignal::new());
    let model = Model { rng, seen: Seen::default(), calls: [Call::default(); CALLS], open: 0 };
    let model = SharedModel(Arc::new(Mutex::new(model)));
    let world = Arc::new(World { options, template: options.template(&breaker, &stop, &model), breaker, stop, model });

    let mut tasks = JoinSet::new();
    for id in 0..CALLS {
        tasks.spawn(call(Arc::clone(&world), id));
        let gap = world.model.lock().rng.random_range(0..80);
        sleep(ms(gap)).await;
        if options.stops && id == CALLS / 2 {
            world.stop.stop();
        }
    }
    while let Some(ended) = tasks.join_next().await {
        match ended.map_err(tokio::task::JoinError::into_panic) {
            Ok(()) => {}
            Err(panic) if panic.is::<Injected>() => world.model.lock().open -= 1,
            Err(failure) => {
                eprintln!("seed {seed}: {options:?}");
                resume_unwind(failure);
            }
        }
    }

    let mut model = world.model.lock();
    assert_eq!(model.open, 0, "seed {seed}: each call must close once");
    assert!(model.calls.iter().all(|call| call.running == 0), "seed {seed}: an attempt has outlived its call");
    std::mem::take(&mut model.seen)
}

async fn call(world: Arc<World>, id: usize) {
    let (way, patience) = {
        let rng = &mut world.model.lock().rng;
        (rng.random_range(0..3), if rng.random_bool(0.2) { ms(rng.random_range(0..150)) } else { FOR_EVER })
    };
    let started = Instant::now();
    let call = async {
        match way {
            0 if world.options.max == 2 => through_attribute(&world, id, started).await,
            1 => world.template.call().execute_async(|_| body(&world, id, started)).await,
            _ => world.template.execute_async(|| body(&world, id, started)).await,
        }
    };
    let result = timeout(patience, call).await;

    let mut model = world.model.lock();
    let Call { running, decided, bodies } = model.calls[id];
    assert!(started.elapsed() < FOR_EVER, "a call has hung");
    assert_eq!(running, 0, "an attempt has outlived its call");
    if world.breaker.state() == CircuitState::HalfOpen && model.calls.iter().all(|call| call.running == 0) {
        let mut probe = pin!(probe(&world.breaker));
        let is_admitted = probe.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending();
        assert!(is_admitted, "no probe is running, but its place is taken");
        model.seen.note("probe's place is free again");
    }
    if world.options.timeout && world.options.attempt_timeout {
        assert!(started.elapsed() <= TIMEOUT, "a call has outlasted its timeout");
    }
    match (result, decided) {
        (Ok(result), Some((value, when))) => {
            assert_eq!(
                (result, when),
                (value.ok_or(Fault::Denied), Instant::now()),
                "the first decisive outcome is the call's"
            );
        }
        (Ok(result), None) => assert!(matches!(result, Err(Fault::Busy | Fault::Retry(_))), "{result:?}"),
        (Err(_), _) if bodies > 1 => model.seen.note("cancelled after its first attempt"),
        (Err(_), _) => {}
    }
}

#[retryable(template = world.template, hedge(after = "15ms", extra_load = 1.0))]
async fn through_attribute(world: &World, id: usize, started: Instant) -> Outcome {
    body(world, id, started).await
}

#[retryable(circuit_breaker = breaker)]
async fn probe(breaker: &CircuitBreaker) -> Outcome {
    pending().await
}

/// Tells the model when a body ends, however that comes about.
struct BodyGuard<'a>(&'a World, usize);

impl Drop for BodyGuard<'_> {
    fn drop(&mut self) {
        self.0.model.lock().calls[self.1].running -= 1;
    }
}

async fn body(world: &World, id: usize, call_started: Instant) -> Outcome {
    let (number, _guard) = (begin_body(world, id, call_started), BodyGuard(world, id));
    let (latency, draw) = {
        let rng = &mut world.model.lock().rng;
        (ms(rng.random_range(0..200)), rng.random_range(0..100))
    };
    sleep(latency).await;
    let value = match draw {
        0..30 => Some(number),
        30..38 => None,
        38..41 => inject_panic(),
        41..50 if world.options.attempt_timeout => pending().await,
        _ => return Err(Fault::Busy),
    };
    world.model.lock().calls[id].decided.get_or_insert((value, Instant::now()));
    value.ok_or(Fault::Denied)
}

/// Checks that this attempt may begin, and gives its number.
fn begin_body(world: &World, id: usize, call_started: Instant) -> usize {
    let (options, circuit, model) = (world.options, world.breaker.state(), &mut *world.model.lock());
    let call = &mut model.calls[id];
    call.bodies += 1;
    call.running += 1;
    assert!(call.bodies <= options.limit, "a call has run too many bodies");
    assert!(call.running <= options.max, "too many bodies run at once");
    assert!(call.decided.is_none(), "an attempt began after the call was decided");
    assert_ne!(circuit, CircuitState::Open, "a body ran behind an open breaker");
    if call.bodies > 1 {
        assert!(!world.stop.is_stopped(), "an attempt began after the stop signal");
        assert!(!options.timeout || call_started.elapsed() <= TIMEOUT, "an attempt began after the timeout");
    }
    if call.running > 1 {
        assert_eq!(circuit, CircuitState::Closed, "a hedge has gone through a breaker that is not closed");
    }
    match (call.running, circuit) {
        (_, CircuitState::HalfOpen) => model.seen.note("probe"),
        (3.., _) => model.seen.note("three at once"),
        (2, _) if call.bodies > 3 => model.seen.note("hedge in a later round"),
        (2, _) if call.bodies == options.limit => model.seen.note("hedge as the last attempt"),
        _ => {}
    }
    call.bodies as usize
}
