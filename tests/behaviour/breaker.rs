//! The circuit breaker.

use std::{
    pin::Pin,
    sync::{Barrier, LazyLock, Mutex},
    task::{Context, Poll, Waker},
    time::Duration,
};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use retry_runtime::{
    CircuitBreaker,
    CircuitState::{self, Closed, HalfOpen, Open},
    RetryError, RetryPolicy, RetryScope, RetryTemplate, matcher,
    policy::{Composite, Simple},
    recover, retryable, retrying,
    test_util::VirtualClock,
};
use tokio::sync::oneshot;

use crate::support::{Fault, Flaky, Journal, instantly, ms, secs, timed};

const REFUSED: Result<(), Fault> = Err(Fault::Retry(RetryError::CircuitOpen));

#[retryable(max_attempts = 1, circuit_breaker = breaker, exclude = Fault::Denied)]
fn call(breaker: &CircuitBreaker, body: impl Fn() -> Result<(), Fault>) -> Result<(), Fault> {
    body()
}

fn fail(breaker: &CircuitBreaker) -> Result<(), Fault> {
    call(breaker, || Err(Fault::Busy))
}

fn succeed(breaker: &CircuitBreaker) -> Result<(), Fault> {
    call(breaker, || Ok(()))
}

/// A call that has been admitted, and whose outcome the test decides later.
struct Running {
    future: Pin<Box<dyn Future<Output = Result<(), Fault>>>>,
    outcome: oneshot::Sender<Result<(), Fault>>,
}

impl Running {
    fn start(breaker: &CircuitBreaker) -> Option<Self> {
        #[retryable(max_attempts = 1, circuit_breaker = breaker, exclude = Fault::Denied, keep = outcome)]
        async fn held(breaker: CircuitBreaker, mut outcome: oneshot::Receiver<Result<(), Fault>>) -> Result<(), Fault> {
            (&mut outcome).await.unwrap()
        }
        let (outcome, receiver) = oneshot::channel();
        let mut future = Box::pin(held(breaker.clone(), receiver));
        future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending().then(|| Self { future, outcome })
    }

    fn finish(mut self, outcome: Result<(), Fault>) {
        self.outcome.send(outcome.clone()).unwrap();
        assert_eq!(self.future.as_mut().poll(&mut Context::from_waker(Waker::noop())), Poll::Ready(outcome));
    }
}

/// Runs `test` with a default breaker that has opened, and whose rest is over.
fn when_due_for_a_probe(test: impl FnOnce(&CircuitBreaker, &VirtualClock)) {
    let (breaker, clock) = (CircuitBreaker::default(), VirtualClock::new());
    clock.run(|| {
        assert_eq!([(); 4].map(|()| fail(&breaker)), [Err(Fault::Busy), Err(Fault::Busy), Err(Fault::Busy), REFUSED]);
        clock.advance(secs(20));
        test(&breaker, &clock);
    });
}

#[test]
fn a_call_whose_own_failure_opens_it_ends_with_that_error() {
    #[retryable(max_attempts = 9, circuit_breaker(failures = 2), listeners = journal)]
    fn fetch<T>(service: &Flaky, journal: &Journal) -> Result<u32, Fault> {
        let _ = size_of::<T>();
        service.call()
    }
    let (clock, service, journal) = (VirtualClock::new(), Flaky::failing(2), Journal::default());
    clock.run(|| {
        assert_eq!(fetch::<u8>(&service, &journal), Err(Fault::Busy));
        assert_eq!(fetch::<u16>(&service, &journal), Err(RetryError::CircuitOpen.into()));
        clock.advance(secs(20));
        assert_eq!(fetch::<u32>(&service, &journal), Ok(3));
    });
    let expected = "open, error 1 busy, wait 1s, error 2 busy, circuit closed to open, close circuit_open, open, close circuit_open, \
        open, circuit open to half_open, circuit half_open to closed, success 1, close succeeded";
    assert_eq!(journal.entries().join(", "), expected);
}

#[test]
fn a_static_is_shared_and_shards_are_not() {
    static SHARED: LazyLock<CircuitBreaker> = LazyLock::new(|| CircuitBreaker::builder().failures(1).build().unwrap());
    #[retryable(circuit_breaker = SHARED)]
    fn read() -> Result<(), Fault> {
        Err(Fault::Busy)
    }
    struct Cluster([CircuitBreaker; 2]);
    impl Cluster {
        #[retryable(circuit_breaker = self.0[shard])]
        fn query(&self, shard: usize) -> Result<(), Fault> {
            Err(Fault::Busy)
        }
    }
    instantly(|| {
        assert_eq!([read(), succeed(&SHARED)], [Err(Fault::Busy), REFUSED]);
        let cluster = Cluster(Default::default());
        assert_eq!([cluster.query(1), cluster.query(1)], [Err(Fault::Busy), REFUSED]);
        assert_eq!(cluster.0.each_ref().map(CircuitBreaker::state), [Closed, Open]);
    });
}

#[test]
fn a_degraded_answer_even_behind_map_error() {
    #[retryable(max_attempts = 1, circuit_breaker(failures = 1), map_error = |_| 503, recover = degraded)]
    fn price() -> Result<&'static str, u16> {
        Err(500)
    }
    #[recover(RetryError::CircuitOpen)]
    fn degraded() -> &'static str {
        "cached"
    }
    assert_eq!(instantly(|| [price(), price()]), [Err(500), Ok("cached")]);
}

#[test]
#[cfg_attr(default_build, ignore = "only `test-util` gives each clock a breaker of its own")]
fn rate_mode_waits_for_min_calls_and_forgets_old_attempts() {
    #[retryable(max_attempts = 1, circuit_breaker(failure_rate = 0.5, min_calls = 4, open_timeout = "10s"))]
    fn attempt(succeeds: bool) -> Result<(), Fault> {
        if succeeds { Ok(()) } else { Err(Fault::Busy) }
    }
    // Letters are attempts, and a dot is six quiet seconds.
    for (history, opens) in [
        ("fff", false),
        ("ffff", true),
        ("ssff", true),
        ("sssff", false),
        ("ffss", false),
        ("ff..sff", false),
        ("ssss..ssff", true),
        ("ssss.ssff", false),
        ("f.s.sff", true),
    ] {
        let clock = VirtualClock::new();
        for step in history.chars() {
            match step {
                '.' => clock.advance(secs(6)),
                _ => assert_ne!(clock.run(|| attempt(step == 's')), REFUSED, "{history}"),
            }
        }
        assert_eq!(clock.run(|| attempt(true)) == REFUSED, opens, "{history}");
    }
}

#[test]
fn a_value_that_until_rejects_is_no_failure() {
    #[retryable(max_attempts = 9, until = |()| false, circuit_breaker = breaker)]
    fn poll(breaker: &CircuitBreaker) -> Result<(), Fault> {
        Ok(())
    }
    when_due_for_a_probe(|breaker, clock| {
        assert_eq!(
            (poll(breaker), breaker.state(), clock.waits().len()),
            (Err(RetryError::NotReady.into()), Closed, 8)
        );
    });
}

#[test]
fn a_probe_that_tells_nothing_frees_its_place() {
    let probes: [fn(&CircuitBreaker); 3] = [
        |breaker| assert_eq!(call(breaker, || Err(Fault::Denied)), Err(Fault::Denied)),
        |breaker| drop(Running::start(breaker).unwrap()),
        |breaker| {
            assert!(
                std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| call(breaker, || panic!("in the probe"))))
                    .is_err()
            );
        },
    ];
    for probe in probes {
        when_due_for_a_probe(|breaker, _| {
            probe(breaker);
            assert_eq!((breaker.state(), succeed(breaker), breaker.state()), (HalfOpen, Ok(()), Closed));
        });
    }
}

#[test]
fn a_hung_probe_loses_its_place_and_only_its_success_still_counts() {
    for (outcome, state) in [(Ok(()), Closed), (Err(Fault::Busy), HalfOpen), (Err(Fault::Denied), HalfOpen)] {
        when_due_for_a_probe(|breaker, clock| {
            let hung = Running::start(breaker).unwrap();
            clock.advance(ms(19_999));
            assert_eq!(succeed(breaker), REFUSED);
            clock.advance(ms(1));
            let _second = Running::start(breaker).unwrap();
            hung.finish(outcome);
            assert_eq!((breaker.state(), succeed(breaker).is_ok()), (state, state == Closed));
        });
    }
}

#[test]
fn the_calls_that_a_probe_makes_are_part_of_it() {
    #[retryable(max_attempts = 1, circuit_breaker = breaker)]
    async fn outer(breaker: &CircuitBreaker) -> Result<(), Fault> {
        smol::future::yield_now().await;
        succeed(breaker)
    }
    when_due_for_a_probe(|breaker, _| {
        assert_eq!((call(breaker, || succeed(breaker)), breaker.state()), (Ok(()), Closed));
    });
    when_due_for_a_probe(|breaker, _| {
        assert_eq!((call(breaker, || fail(breaker)), breaker.state()), (Err(Fault::Busy), Open));
    });
    when_due_for_a_probe(|breaker, _| {
        let neighbour = async { succeed(breaker) };
        assert_eq!(smol::block_on(smol::future::zip(outer(breaker), neighbour)), (Ok(()), REFUSED));
        assert_eq!(breaker.state(), Closed);
    });
    when_due_for_a_probe(|breaker, _| {
        let template =
            RetryTemplate::builder_for().circuit_breaker(breaker.clone()).map_error(Fault::from).build().unwrap();
        assert_eq!((smol::block_on(template.execute_async(|| outer(breaker))), breaker.state()), (Ok(()), Closed));
    });
}

#[test]
fn a_call_inside_a_probe_neither_frees_its_place_nor_closes_the_breaker() {
    #[retryable(max_attempts = 1, circuit_breaker = breaker)]
    async fn probe(breaker: &CircuitBreaker, inner: fn(&CircuitBreaker)) -> Result<(), Fault> {
        inner(breaker);
        smol::future::yield_now().await;
        succeed(breaker)?;
        Err(Fault::Busy)
    }
    let inner_calls: [fn(&CircuitBreaker); 3] = [
        |breaker| assert_eq!(succeed(breaker), Ok(())),
        |breaker| assert_eq!(call(breaker, || Err(Fault::Denied)), Err(Fault::Denied)),
        |breaker| drop(Running::start(breaker).unwrap()),
    ];
    for inner in inner_calls {
        when_due_for_a_probe(|breaker, _| {
            let neighbour = async { (breaker.state(), succeed(breaker)) };
            let results = smol::block_on(smol::future::zip(probe(breaker, inner), neighbour));
            assert_eq!((results, breaker.state()), ((Err(Fault::Busy), (HalfOpen, REFUSED)), Open));
        });
    }
}

#[test]
fn a_call_inside_a_probe_can_poll_until_its_value_is_ready() {
    #[retryable(until = |calls| *calls == 3, circuit_breaker = breaker)]
    fn poll(breaker: &CircuitBreaker, service: &Flaky) -> Result<u32, Fault> {
        service.call()
    }
    when_due_for_a_probe(|breaker, _| {
        let service = Flaky::failing(0);
        assert_eq!(call(breaker, || poll(breaker, &service).map(drop)), Ok(()));
        assert_eq!((service.calls(), breaker.state()), (3, Closed));
    });
}

#[test]
fn a_listener_that_panics_as_the_probe_starts_frees_its_place() {
    struct Panics;
    impl retry_runtime::RetryListener for Panics {
        fn on_circuit_change(&self, _: &retry_runtime::CircuitChange<'_>) {
            panic!("in the listener");
        }
    }
    #[retryable(circuit_breaker = breaker, listeners = Panics)]
    async fn probe(breaker: &CircuitBreaker) -> Result<(), Fault> {
        Ok(())
    }
    when_due_for_a_probe(|breaker, _| {
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| smol::block_on(probe(breaker)))).is_err());
        assert_eq!((breaker.state(), succeed(breaker), breaker.state()), (HalfOpen, Ok(()), Closed));
    });
}

#[test]
fn a_probe_that_has_lost_its_place_lets_no_call_through() {
    #[retryable(max_attempts = 1, circuit_breaker = breaker)]
    async fn slow(breaker: &CircuitBreaker) -> Result<(), Fault> {
        smol::future::yield_now().await;
        succeed(breaker)
    }
    when_due_for_a_probe(|breaker, clock| {
        let (mut hung, mut cx) = (Box::pin(slow(breaker)), Context::from_waker(Waker::noop()));
        assert!(hung.as_mut().poll(&mut cx).is_pending());
        clock.advance(secs(20));
        let _second = Running::start(breaker).unwrap();
        assert_eq!((hung.as_mut().poll(&mut cx), breaker.state()), (Poll::Ready(REFUSED), HalfOpen));
    });
}

#[test]
fn an_error_that_a_policy_excludes_is_no_failure() {
    let (breaker, journal) = (CircuitBreaker::builder().failures(1).build().unwrap(), Journal::default());
    let policy =
        Composite::pessimistic().with(Simple::new(3).exclude(matcher!(Fault => Fault::Denied))).with(breaker.clone());
    let policy: Box<dyn RetryPolicy<Fault>> = Box::new(policy);
    let template =
        RetryTemplate::builder_for().policy(policy).listener(journal.clone()).map_error(Fault::from).build().unwrap();
    for (fault, state, reason) in
        [(Fault::Denied, Closed, "close not_retryable"), (Fault::Busy, Open, "close circuit_open")]
    {
        assert_eq!(template.execute(|| Err::<(), _>(fault.clone())), Err(fault));
        assert_eq!((breaker.state(), journal.last().as_str()), (state, reason));
    }
}

#[test]
fn a_late_result_from_an_earlier_state_is_ignored() {
    let (breaker, clock) = (CircuitBreaker::builder().failures(1).build().unwrap(), VirtualClock::new());
    clock.run(|| {
        let [late_success, late_failure] = [(); 2].map(|()| Running::start(&breaker).unwrap());
        assert_eq!(fail(&breaker), Err(Fault::Busy));
        late_success.finish(Ok(()));
        assert_eq!(breaker.state(), Open);
        clock.advance(secs(20));
        assert_eq!(succeed(&breaker), Ok(()));
        late_failure.finish(Err(Fault::Busy));
        assert_eq!(breaker.state(), Closed);
    });
}

#[test]
fn steady_traffic_does_not_keep_it_open() {
    when_due_for_a_probe(|breaker, clock| {
        assert_eq!(fail(breaker), Err(Fault::Busy));
        let refusals = std::iter::repeat_with(|| clock.advance(ms(100)))
            .take(1000)
            .take_while(|()| succeed(breaker) == REFUSED)
            .count();
        assert_eq!(refusals, 199);
    });
}

#[test]
fn exactly_one_probe_passes_among_real_threads() {
    const THREADS: usize = 16;
    for _ in 0..20 {
        when_due_for_a_probe(|breaker, clock| {
            let (start, answered, results) = (Barrier::new(THREADS), Barrier::new(THREADS), Mutex::new(Vec::new()));
            let contend = || {
                start.wait();
                // The probe stays in its body until every other thread has had its answer.
                let result = clock.run(|| {
                    call(breaker, || {
                        answered.wait();
                        Ok(())
                    })
                });
                if result.is_err() {
                    answered.wait();
                }
                results.lock().unwrap().push(result);
            };
            std::thread::scope(|scope| (0..THREADS).for_each(|_| drop(scope.spawn(contend))));
            assert_eq!(results.into_inner().unwrap().iter().filter(|result| result.is_ok()).count(), 1);
        });
    }
}

/// An attempt's era, and when it began if the window then had a failure.
type Admission = (u32, Option<Duration>);

/// The breaker as its documentation tells it, with no care for cost.
struct Model {
    state: CircuitState,
    era: u32,
    /// The era in which it entered this state.
    first_era: u32,
    /// For each failure, how much time has passed since that was not spent in a failing attempt, as of the last failure.
    failures: Vec<Duration>,
    last_failure: Duration,
    /// Whether a success has come since the last failure expired, and when one last did.
    is_calm: bool,
    last_calm: Option<Duration>,
    blocked_since: Option<Duration>,
}

impl Model {
    fn enter(&mut self, state: CircuitState, now: Duration) {
        let first_era = if state == self.state { self.first_era } else { self.era + 1 };
        *self = Self { state, era: self.era + 1, first_era, failures: Vec::new(), blocked_since: Some(now), ..*self };
    }

    fn admit(&mut self, now: Duration, rest: Duration) -> Option<Admission> {
        if self.state != Closed {
            if self.blocked_since.is_some_and(|since| now < since + rest) {
                return None;
            }
            self.enter(HalfOpen, now);
        }
        Some((self.era, (!self.failures.is_empty() && !self.is_calm).then_some(now)))
    }

    /// `failed` is `None` for an attempt that tells nothing.
    fn report(
        &mut self,
        (era, began): Admission,
        failed: Option<bool>,
        now: Duration,
        window: Duration,
        threshold: usize,
    ) {
        match (self.state, failed) {
            (HalfOpen, Some(false)) if era >= self.first_era => self.enter(Closed, now),
            _ if era != self.era => {}
            (HalfOpen, None) => self.blocked_since = None,
            (HalfOpen, Some(failed)) => self.enter(if failed { Open } else { Closed }, now),
            (_, Some(true)) => {
                let rested = began.or(self.last_calm).unwrap_or_default().saturating_sub(self.last_failure);
                self.failures.iter_mut().for_each(|age| *age += rested);
                self.failures.push(Duration::ZERO);
                (self.last_failure, self.is_calm) = (now, false);
                if self.failures.iter().filter(|age| **age <= window).count() >= threshold {
                    self.enter(Open, now);
                }
            }
            (_, Some(false)) if began.is_some() && !self.is_calm && now > self.last_failure + window => {
                (self.is_calm, self.last_calm) = (true, Some(now));
            }
            _ => {}
        }
    }
}

#[test]
fn it_agrees_with_a_reference_model() {
    for seed in 0..200 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let (threshold, window, rest) =
            (rng.random_range(1..5), secs(rng.random_range(1..8)), secs(rng.random_range(1..8)));
        let breaker =
            CircuitBreaker::builder().failures(threshold).open_timeout(window).reset_timeout(rest).build().unwrap();
        let (clock, mut running) = (VirtualClock::new(), Vec::new());
        let mut model = Model {
            state: Closed,
            era: 0,
            first_era: 0,
            failures: Vec::new(),
            last_failure: Duration::ZERO,
            is_calm: false,
            last_calm: None,
            blocked_since: None,
        };
        clock.run(|| {
            for step in 0..300 {
                match rng.random_range(0..5) {
                    0 => clock.advance(secs(rng.random_range(0..4))),
                    1 | 2 if !running.is_empty() => {
                        let (call, era): (Running, _) = running.swap_remove(rng.random_range(0..running.len()));
                        let failed = [None, None, Some(false), Some(true), Some(true)][rng.random_range(0..5)];
                        match failed {
                            None if rng.random() => drop(call),
                            None => call.finish(Err(Fault::Denied)),
                            Some(failed) => call.finish(if failed { Err(Fault::Busy) } else { Ok(()) }),
                        }
                        model.report(era, failed, clock.elapsed(), window, threshold as usize);
                    }
                    _ => {
                        let (call, era) = (Running::start(&breaker), model.admit(clock.elapsed(), rest));
                        assert_eq!(call.is_some(), era.is_some(), "seed {seed}, step {step}");
                        running.extend(call.zip(era));
                    }
                }
                assert_eq!(breaker.state(), model.state, "seed {seed}, step {step}");
            }
            running.clear();
        });
    }
}

#[tokio::test(start_paused = true)]
async fn it_follows_tokios_clock_and_tells_its_own_listeners() {
    #[retryable(max_attempts = 1, circuit_breaker = breaker, attempt_timeout = "1s")]
    async fn wait(breaker: &CircuitBreaker, takes: u64) -> Result<(), Fault> {
        tokio::time::sleep(secs(takes)).await;
        Ok(())
    }
    let journal = Journal::default();
    let breaker =
        CircuitBreaker::builder().failures(1).reset_timeout(secs(3600)).listener(journal.clone()).build().unwrap();
    assert_eq!([wait(&breaker, 9).await, wait(&breaker, 0).await], [Err(RetryError::AttemptTimedOut.into()), REFUSED]);
    tokio::time::sleep(secs(3600)).await;
    assert_eq!(wait(&breaker, 0).await, Ok(()));
    assert_eq!(
        journal.entries(),
        ["circuit closed to open", "circuit open to half_open", "circuit half_open to closed"]
    );
}

#[test]
fn wrong_settings_are_refused_and_wrong_expressions_made_safe() {
    #[retryable(max_attempts = 9, circuit_breaker(failures = u32::MIN, reset_timeout = std::time::Duration::ZERO))]
    fn fail() -> Result<(), Fault> {
        Err(Fault::Busy)
    }
    assert_eq!(timed(|| [fail(), fail()]), ([Err(Fault::Busy), REFUSED], vec![]));
    let builder = CircuitBreaker::builder;
    for wrong in [
        builder().failures(0),
        builder().failures(10_001),
        builder().failure_rate(0.0),
        builder().failure_rate(f64::NAN),
        builder().failure_rate(0.5).failures(3),
        builder().failure_rate(0.5).min_calls(0),
        builder().min_calls(5),
        builder().open_timeout(Duration::ZERO),
        builder().reset_timeout(Duration::ZERO),
    ] {
        assert!(wrong.clone().build().is_err(), "{wrong:?}");
    }
    assert!(builder().failures(10_000).build().is_ok() && builder().failure_rate(1.0).build().is_ok());
}

#[test]
fn a_thread_in_the_probes_scope_is_part_of_it() {
    let (clock, breaker) = (VirtualClock::new(), CircuitBreaker::default());
    let through = |service: &Flaky| retrying!(circuit_breaker = breaker, backoff(delay = 0), || service.call());
    let elsewhere = |scope: RetryScope| {
        std::thread::scope(|threads| {
            threads.spawn(|| clock.run(|| scope.run(|| through(&Flaky::failing(0))))).join().unwrap()
        })
    };
    clock.run(|| {
        assert_eq!(through(&Flaky::down()), Err(Fault::Busy));
        clock.advance(secs(21));
        let probe = retrying!(circuit_breaker = breaker, || {
            assert_eq!(elsewhere(RetryScope::detached()), Err(RetryError::CircuitOpen.into()));
            elsewhere(RetryScope::current())
        });
        assert_eq!((probe, breaker.state()), (Ok(1), Closed));
    });
}
