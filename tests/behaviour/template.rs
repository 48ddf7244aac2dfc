//! `RetryTemplate`, alone and behind `template =`.

use std::{
    io,
    sync::{Arc, LazyLock, Mutex},
    time::Duration,
};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use retry_runtime::{
    BackOffPolicy, BackOffStep, Backoff, CircuitBreaker, ConfigError, Jitter, RetryError, RetryPolicy, RetryTemplate,
    Sleep, Sleeper, StopSignal, matcher,
    policy::{Always, Composite, Never, ProposedRetry, Simple, Timeout},
    recover, retryable,
    test_util::VirtualClock,
};

use crate::support::{Fault, Flaky, Journal, instantly, ms, secs, sent, timed};

#[derive(Clone, Debug)]
struct Scenario {
    attempts: u32,
    delay: Duration,
    multiplier: f64,
    jitter: Jitter,
    timeout: Duration,
    /// What each attempt returns, and how long it takes.
    script: Vec<(Result<u32, Fault>, Duration)>,
}

struct Run<'a> {
    scenario: &'a Scenario,
    clock: VirtualClock,
    journal: Journal,
    next: Mutex<usize>,
}

macro_rules! annotated {
    ($($function:tt)*) => {
        #[retryable(
            max_attempts = run.scenario.attempts,
            backoff(delay = run.scenario.delay, multiplier = run.scenario.multiplier, jitter = run.scenario.jitter),
            timeout = run.scenario.timeout,
            exclude = Fault::Denied,
            when = |error| *error != Fault::Status(404),
            retry_after = Fault::hint,
            until = |value| *value > 0,
            listeners = run.journal,
        )]
        $($function)*(run: &Run<'_>) -> Result<u32, Fault> {
            run.attempt()
        }
    };
}

annotated!(fn sync_attribute);
annotated!(async fn async_attribute);

impl Run<'_> {
    fn attempt(&self) -> Result<u32, Fault> {
        let mut next = self.next.lock().unwrap();
        let (outcome, takes) = self.scenario.script[*next].clone();
        *next += 1;
        self.clock.advance(takes);
        outcome
    }

    fn template(&self) -> RetryTemplate<Fault> {
        let scenario = self.scenario;
        RetryTemplate::builder_for()
            .max_attempts(scenario.attempts)
            .backoff(Backoff::fixed().delay(scenario.delay).multiplier(scenario.multiplier).jitter(scenario.jitter))
            .timeout(scenario.timeout)
            .exclude(matcher!(Fault => Fault::Denied))
            .when(|error| *error != Fault::Status(404))
            .retry_after(Fault::hint)
            .listener(self.journal.clone())
            .build()
            .unwrap()
    }

    #[retryable(template = self.template(), until = |value| *value > 0)]
    fn inheriting(&self) -> Result<u32, Fault> {
        self.attempt()
    }
}

#[test]
#[cfg_attr(default_build, ignore = "only `test-util` seeds the random waits")]
fn equal_settings_give_equal_attempts_and_waits_through_every_driver() {
    type Driver = fn(&Run<'_>) -> Result<u32, Fault>;
    let drivers: [Driver; 5] = [
        sync_attribute,
        |run| smol::block_on(async_attribute(run)),
        |run| run.template().call().until(|value| *value > 0).execute(|_| run.attempt()),
        |run| {
            smol::block_on(run.template().call().until(|value| *value > 0).execute_async(|_| async { run.attempt() }))
        },
        |run| run.inheriting(),
    ];
    let (rng, mut endings) = (&mut StdRng::seed_from_u64(3), std::collections::BTreeSet::new());
    for seed in 0..400 {
        let jitter = [Jitter::Full, Jitter::Equal, Jitter::Fraction(0.0), Jitter::Decorrelated][rng.random_range(0..4)];
        let mut step = || {
            let outcome = match rng.random_range(0..30) {
                0 => Err(Fault::Denied),
                1 => Err(Fault::Status(404)),
                2..=4 => Ok(1),
                5..=8 => Ok(0),
                9..=12 => Err(Fault::SlowDown { hint: Some(secs(rng.random_range(0..80))) }),
                _ => Err(Fault::Busy),
            };
            (outcome, ms(rng.random_range(0..3000)))
        };
        let script = (0..9).map(|_| step()).collect();
        let multiplier = if jitter == Jitter::Decorrelated { 0.0 } else { rng.random_range(1.0..3.0) };
        let scenario = Scenario {
            attempts: rng.random_range(1..9),
            delay: ms(rng.random_range(1..5000)),
            multiplier,
            jitter,
            timeout: secs(rng.random_range(1..120)),
            script,
        };
        let seen = drivers.map(|driver| {
            let run = Run {
                scenario: &scenario,
                clock: VirtualClock::with_seed(seed),
                journal: Journal::default(),
                next: Mutex::new(0),
            };
            let result = run.clock.run(|| driver(&run));
            (result, run.clock.waits(), run.next.into_inner().unwrap(), run.journal.last())
        });
        assert!(seen.iter().all(|other| *other == seen[0]), "{scenario:?}: {seen:#?}");
        endings.insert(seen[0].3.clone());
    }
    assert_eq!(endings.len(), 4, "the scenarios reach each way to stop: {endings:?}");
}

#[tokio::test(start_paused = true)]
async fn the_async_form_runs_on_a_spawned_task_with_a_closure_that_borrows() {
    let template = RetryTemplate::builder().backoff(Backoff::fixed()).build().unwrap();
    let task = tokio::spawn(async move {
        let (service, fallback) = (Flaky::failing(2), String::from("fallback"));
        let first = template.execute_async(|| service.call_async()).await;
        let second = template
            .call()
            .execute_async_or_recover(
                |_| async { service.call_async().await.and(Err(Fault::Busy)) },
                async |error, context| Ok(format!("{fallback} {error} {}", context.attempt())),
            )
            .await;
        (first, second)
    });
    assert_eq!(task.await.unwrap(), (Ok(3), Ok("fallback busy 3".to_owned())));
}

#[test]
fn the_builder_refuses_what_the_attribute_does() {
    let builder = RetryTemplate::builder_for::<Fault>;
    let refusals = [
        (builder().max_attempts(0), "`max_attempts`"),
        (builder().timeout(Duration::ZERO), "`timeout`"),
        (builder().attempt_timeout(Duration::ZERO).map_error(Fault::from), "`attempt_timeout` cannot be 0"),
        (builder().attempt_timeout(secs(1)), "map_error"),
        (builder().circuit_breaker(CircuitBreaker::default()), "map_error"),
        (builder().backoff(Backoff::fixed().multiplier(f64::NAN)), "`multiplier`"),
        (builder().backoff(Backoff::fixed().multiplier(f64::INFINITY)), "`multiplier`"),
        (builder().backoff(Backoff::fixed().jitter(Jitter::Fraction(f64::NAN))), "`jitter`"),
        (builder().backoff(Backoff::fixed().jitter(Jitter::Fraction(1.5))), "`jitter`"),
        (builder().backoff(Backoff::none().jitter(Jitter::Full)), "nothing to spread"),
        (builder().backoff(Backoff::exponential().jitter(Jitter::Decorrelated)), "remove `multiplier`"),
        (builder().backoff(Backoff::exponential_random().jitter(Jitter::Full)), "`random` and `jitter`"),
        (builder().backoff(Backoff::fixed().reset_after(Duration::ZERO)), "`reset_after`"),
        (
            builder().include(matcher!(Fault => Fault::Busy)).exclude(matcher!(Fault => [Fault::Denied, Fault::Busy])),
            "`Fault::Busy` is in both",
        ),
        (builder().policy(Always).max_attempts(2), "`policy`"),
        (builder().policy(Timeout::new(Duration::ZERO)), "`timeout`"),
        (builder().policy(Composite::optimistic().with(Simple::new(0))), "`max_attempts`"),
        (
            builder().policy(Composite::optimistic().with(CircuitBreaker::default())).map_error(Fault::from),
            "pessimistic",
        ),
        (
            builder()
                .policy(CircuitBreaker::default())
                .circuit_breaker(CircuitBreaker::default())
                .map_error(Fault::from),
            "keep one",
        ),
    ];
    for (builder, expected) in refusals {
        let message = builder.build().unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
    let both = builder().max_attempts(0).timeout(Duration::ZERO).build().unwrap_err();
    assert_eq!(both.to_string().lines().count(), 2);
}

struct OnlyBusy(Journal);

impl RetryPolicy<Fault> for OnlyBusy {
    fn can_retry(&self, retry: &ProposedRetry<'_, Fault>) -> bool {
        self.0.note(format_args!("{} {:?}", retry.context().attempt(), retry.wait()));
        retry.error() == Some(&Fault::Busy)
    }
}

#[test]
fn a_policy_of_your_own_sees_the_error_and_the_wait() {
    let journal = Journal::default();
    let template =
        RetryTemplate::builder_for().policy(OnlyBusy(journal.clone())).backoff(Backoff::exponential()).build().unwrap();
    let service = Flaky::failing(2);
    assert_eq!(instantly(|| template.execute(|| service.call().and(Err::<(), _>(Fault::Denied)))), Err(Fault::Denied));
    assert_eq!(journal.entries(), ["1 100ms", "2 200ms", "3 400ms"]);
}

#[test]
fn every_member_of_a_composite_sees_every_failure() {
    for (composite, failures) in [(Composite::optimistic().with(Always), 5), (Composite::pessimistic().with(Never), 1)]
    {
        let (journal, service) = (Journal::default(), Flaky::failing(5));
        let template = RetryTemplate::builder_for().policy(composite.with(OnlyBusy(journal.clone()))).build().unwrap();
        let _ = template.execute(|| service.call());
        assert_eq!(journal.entries().len(), failures);
    }
}

#[test]
fn a_backoff_of_your_own() {
    struct Adding(Duration);
    impl BackOffPolicy for Adding {
        fn wait(&self, step: BackOffStep) -> Duration {
            step.previous().unwrap_or_default() + self.0 * step.number()
        }
        fn validate(&self) -> Result<(), ConfigError> {
            if self.0.is_zero() { Err(ConfigError::new("nothing to add")) } else { Ok(()) }
        }
    }
    let template = RetryTemplate::builder().max_attempts(4).backoff(Adding(secs(1))).build().unwrap();
    assert_eq!(timed(|| template.execute(|| Flaky::down().call())).1, [1, 3, 6].map(secs));
    assert_eq!(RetryTemplate::builder().backoff(Adding(secs(0))).build().unwrap_err().to_string(), "nothing to add");
}

#[test]
fn a_backoff_behind_a_pointer_keeps_its_waits_its_reset_and_its_check() {
    struct Counting(Duration);
    impl BackOffPolicy for Counting {
        fn wait(&self, step: BackOffStep) -> Duration {
            secs(1) * step.number()
        }
        fn resets_after(&self) -> Option<Duration> {
            Some(self.0)
        }
    }
    let boxed: Box<dyn BackOffPolicy> = Box::new(Counting(secs(60)));
    let template = RetryTemplate::builder().max_attempts(3).backoff(boxed).build().unwrap();
    let (clock, mut lasts) = (VirtualClock::new(), [0, 0, 60, 0, 0].map(secs).into_iter());
    let attempt = || {
        clock.advance(lasts.next().unwrap());
        Err::<(), _>(Fault::Busy)
    };
    assert_eq!(
        (clock.run(|| template.execute(attempt)), clock.waits()),
        (Err(Fault::Busy), [1, 2, 1, 2].map(secs).into())
    );
    let shrinking: Arc<dyn BackOffPolicy> = Arc::new(Backoff::exponential().multiplier(0.5));
    assert!(RetryTemplate::builder().backoff(shrinking).build().unwrap_err().to_string().contains("multiplier"));
}

#[test]
fn a_sleeper_of_your_own_is_also_the_clock() {
    #[derive(Default)]
    struct Jumping(Mutex<Duration>);
    impl Sleeper for Jumping {
        fn sleep(&self, duration: Duration) -> Sleep {
            *self.0.lock().unwrap() += duration;
            Box::pin(async {})
        }
        fn now(&self) -> Duration {
            *self.0.lock().unwrap()
        }
    }
    #[retryable(max_attempts = unlimited, timeout = "5h", backoff(delay = "2h"), sleeper = sleeper)]
    async fn annotated(sleeper: &Arc<Jumping>) -> Result<(), ()> {
        Err(())
    }
    let sleeper = Arc::new(Jumping::default());
    let builder = RetryTemplate::builder()
        .unlimited_attempts()
        .timeout(secs(5 * 3600))
        .backoff(Backoff::fixed().delay(secs(7200)));
    assert_eq!(builder.sleeper(Arc::clone(&sleeper)).build().unwrap().execute(|| Err::<(), _>(())), Err(()));
    assert_eq!((smol::block_on(annotated(&sleeper)), sleeper.now()), (Err(()), secs(8 * 3600)));
}

#[test]
fn a_wrapped_closure_retries_on_each_call() {
    let (template, service) = (RetryTemplate::default(), Flaky::failing(4));
    let greet = template.wrap(|name: String| service.call().map(|calls| format!("{name} {calls}")));
    assert_eq!([greet.call("a".into()), greet.call("b".into())], [Err(Fault::Busy), Ok("b 5".to_owned())]);
    let service = Flaky::failing(2);
    assert_eq!(sent(template.wrap(Flaky::call_async).call_async(&service)), Ok(3));
}

static SHARED: LazyLock<RetryTemplate<Fault>> = LazyLock::new(|| {
    let builder = RetryTemplate::builder_for().max_attempts(4).backoff(Backoff::fixed().delay(secs(7)));
    builder.include(matcher!(Fault => Fault::Busy)).not_recoverable(matcher!(Fault => Fault::Denied)).build().unwrap()
});

#[test]
fn options_beside_a_template_override_it() {
    macro_rules! outcome {
        ($error:expr, $($options:tt)*) => {{
            #[retryable(template = SHARED, recover = fallback, $($options)*)]
            fn fail() -> Result<(), Fault> {
                Err($error)
            }
            timed(fail)
        }};
    }
    #[recover]
    fn fallback() {}
    assert_eq!(outcome!(Fault::Busy,), (Ok(()), vec![secs(7); 3]));
    assert_eq!(outcome!(Fault::Denied,), (Err(Fault::Denied), vec![]));
    assert_eq!(outcome!(Fault::Busy, max_attempts = 2), (Ok(()), vec![secs(7)]));
    assert_eq!(outcome!(Fault::Busy, backoff(delay = 5)), (Ok(()), vec![ms(5); 3]));
    assert_eq!(outcome!(Fault::Busy, timeout = "10s"), (Ok(()), vec![secs(7)]));
    assert_eq!(outcome!(Fault::Denied, include = Fault::Denied, not_recoverable = []), (Ok(()), vec![secs(7); 3]));
}

#[test]
#[cfg(not(default_build))]
fn shared_things_may_come_from_self_while_the_body_changes_it() {
    #[derive(Default)]
    struct Client {
        retry: RetryTemplate,
        journal: Journal,
        breaker: CircuitBreaker,
        budget: retry_runtime::RetryBudget,
        shutdown: StopSignal,
        store: retry_runtime::idempotency::MemoryStore,
        calls: u32,
    }
    impl Client {
        #[retryable(template = self.retry, listeners = [&self.journal], circuit_breaker = self.breaker, budget = &self.budget, stop = self.shutdown, idempotent(key = 1, store = self.store, name = "tick"), repeatable = true)]
        async fn tick(&mut self) -> Result<u32, Fault> {
            self.calls += 1;
            if self.calls < 3 { Err(Fault::Busy) } else { Ok(self.calls) }
        }
    }
    let mut client = Client::default();
    assert_eq!((sent(client.tick()), client.journal.last().as_str()), (Ok(3), "close succeeded"));
}

#[test]
fn a_templates_attempt_timeout_cancels_async_code_and_refuses_sync_code() {
    #[retryable(template = template)]
    async fn hang(template: &RetryTemplate<io::Error>) -> io::Result<()> {
        std::future::pending().await
    }
    let template = RetryTemplate::builder_for().attempt_timeout(secs(1)).map_error(io::Error::from).build().unwrap();
    assert_eq!(sent(hang(&template)).unwrap_err().kind(), io::ErrorKind::TimedOut);
    assert_eq!(
        sent(template.execute_async(std::future::pending::<io::Result<()>>)).unwrap_err().kind(),
        io::ErrorKind::TimedOut
    );
    let refusal = template.execute(|| Ok(())).unwrap_err().downcast::<RetryError>().unwrap();
    assert!(matches!(refusal, RetryError::Config(_)) && refusal.to_string().contains("cannot cut off sync code"));
}

#[test]
#[cfg_attr(default_build, ignore = "only `test-util` can skip a wait that a stop signal may end")]
fn hints_and_stop_through_a_template() {
    let signal = StopSignal::new();
    let template = RetryTemplate::builder().max_retry_after(secs(5)).stop(signal.clone()).build().unwrap();
    let poll = |hint| {
        timed(|| {
            template
                .call()
                .until_or(|_| false, drop)
                .retry_after_ok(|hint| Some(*hint))
                .execute(|_| Ok::<_, ()>(secs(hint)))
        })
        .1
    };
    assert_eq!([poll(5), poll(6)], [vec![secs(5); 2], vec![]]);
    signal.stop();
    assert_eq!(poll(5), []);
}

#[test]
fn a_recovery_callback_obeys_not_recoverable() {
    let run = |error: Fault| {
        instantly(|| SHARED.call().execute_or_recover(|_| Err(error.clone()), |_, context| Ok(context.attempt())))
    };
    assert_eq!([Fault::Busy, Fault::Status(1), Fault::Denied].map(run), [Ok(4), Ok(1), Err(Fault::Denied)]);
}

#[test]
fn a_function_with_a_template_may_elide_a_lifetime_in_its_result() {
    #[retry_runtime::retryable(template = RetryTemplate::default())]
    fn trimmed(text: &str) -> Result<&str, &str> {
        retry_runtime::retrying!(|| -> Result<&str, &str> { Ok(text.trim()) })
    }
    assert_eq!(trimmed(" a "), Ok("a"));
}
