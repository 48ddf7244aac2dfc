//! `overlay`, `reload` and `to_builder`: changing some of a template's settings.

use std::{thread, time::Duration};

use retry_runtime::{
    BackOffPolicy, Backoff, CircuitBreaker, CircuitState, Delays, Growth, Jitter, RetryBudget, RetryConfig, RetryError,
    RetryTemplate, policy::Always, retryable, test_util::VirtualClock,
};

use crate::support::{Fault, Flaky, instantly, ms, secs, sent, timed};

fn config(text: &str) -> RetryConfig {
    toml::from_str(text).unwrap()
}

fn fail(template: &RetryTemplate<Fault>) -> Result<(), Fault> {
    template.execute(|| Err(Fault::Busy))
}

fn waits(template: &RetryTemplate<Fault>) -> Vec<Duration> {
    timed(|| fail(template)).1
}

fn attempts(template: &RetryTemplate<Fault>) -> u32 {
    let service = Flaky::down();
    assert!(template.execute(|| service.call()).is_err());
    service.calls()
}

/// The waits of five attempts, once `text` is laid over `backoff`.
fn overlaid(backoff: impl BackOffPolicy, text: &str) -> Vec<Duration> {
    waits(
        &RetryTemplate::for_errors::<Fault>().max_attempts(5).backoff(backoff).overlay(&config(text)).build().unwrap(),
    )
}

#[test]
fn an_overlay_changes_only_the_keys_that_it_has() {
    let (doubling, listed) = (Backoff::exponential().max_delay(ms(500)), || Delays::new([1, 2].map(ms)));
    assert_eq!(overlaid(doubling, ""), [100, 200, 400, 500].map(ms));
    assert_eq!(overlaid(doubling, "max_attempts = 3"), [100, 200].map(ms));
    assert_eq!(overlaid(doubling, "backoff.delay = 50"), [50, 100, 200, 400].map(ms));
    assert_eq!(overlaid(doubling, "backoff = { delay = 100, max_delay = 300 }"), [100, 200, 300, 300].map(ms));
    assert_eq!(overlaid(doubling, "backoff.max_delay = 'none'"), [100, 200, 400, 800].map(ms));
    assert_eq!(overlaid(Backoff::exponential_random(), "backoff.random = false"), [100, 200, 400, 800].map(ms));
    assert_eq!(overlaid(listed(), "backoff.reset_after = '1m'"), [1, 2, 2, 2].map(ms));
    assert_eq!(overlaid(Box::new(doubling), "timeout = '1h'"), [100, 200, 400, 500].map(ms));
    assert_eq!(
        waits(&RetryTemplate::for_errors::<Fault>().overlay(&config("timeout = '1h'")).build().unwrap()),
        [ms(0); 2]
    );
}

#[test]
fn a_key_takes_the_place_of_a_setting_that_it_cannot_stand_beside() {
    let (doubling, random) = (Backoff::exponential(), Backoff::exponential_random());
    let same = |overlaid: Vec<Duration>, expected| assert_eq!(overlaid, self::overlaid(expected, ""));
    same(overlaid(doubling, "backoff.growth = 'Linear'"), doubling.multiplier(0.0).growth(Growth::Linear));
    same(overlaid(doubling.multiplier(0.0).growth(Growth::Fibonacci), "backoff.multiplier = 2"), doubling);
    same(overlaid(random, "backoff.jitter = 'full'"), doubling.jitter(Jitter::Full));
    same(overlaid(doubling.jitter(Jitter::Full), "backoff = { multiplier = 2, random = true }"), random);
    same(overlaid(random, "backoff.jitter = 'decorrelated'"), doubling.multiplier(0.0).jitter(Jitter::Decorrelated));
    same(
        overlaid(random, "backoff.growth = 'linear'"),
        doubling.multiplier(0.0).growth(Growth::Linear).jitter(Jitter::Equal),
    );
    same(overlaid(Delays::new([ms(1)]), "backoff.delay = 7"), Backoff::fixed().delay(ms(7)));
    assert_eq!(overlaid(doubling, "backoff.delays = [5, '1s']"), [5, 1000, 1000, 1000].map(ms));
}

#[test]
fn a_list_of_delays_reads_the_same_however_it_is_given() {
    let clean = config("backoff.delays = [100, '1s', '5s']");
    for text in ["'100ms,1s,5s'", "' 100 ms , 1S, 5 s, '", "'[100ms, \"1s\", \"5s\"]'", "['100', 1000, '5000ms']"] {
        assert_eq!(config(&format!("backoff.delays = {text}")), clean, "{text}");
    }
    assert_eq!(serde_json::from_str::<RetryConfig>(r#"{"backoff": {"delays": [100, "1s", "5s"]}}"#).unwrap(), clean);
    assert_eq!(config("backoff.delays = 100"), config("backoff.delays = [100]"));
}

#[test]
fn a_wrong_new_key_is_named() {
    let long = format!("backoff.delays = [{}]", "1,".repeat(101));
    for (text, expected) in [
        ("backoff.delays = []", "`delays` is empty"),
        ("backoff.delays = [100, 'soon']", "`delays` cannot be \"soon\""),
        ("backoff.delays = '100ms,,200ms'", "`delays` cannot be \"\""),
        ("backoff.delays = [[1]]", "`delays` cannot be \"a list or a table\""),
        ("backoff.delays = true", "a list for `delays`"),
        (&long, "`delays` has over 100 items"),
        ("backoff = { delays = [1], delay = 1 }", "leaves nothing to `delay`"),
        ("backoff.growth = 'exponential'", "`growth` cannot be \"exponential\""),
        ("backoff = { growth = 'linear', multiplier = 2 }", "`growth` and `multiplier` both"),
        ("backoff.max_delay = 500", "is below `delay` (1s by default)"),
        ("circuit_breaker.capacity = 0", "a `capacity` of 0"),
        ("budget.share = 20", "write 0.2 for 20%"),
        ("budget.ceiling = 0", "a `ceiling` of 0"),
        ("budget.floor_per_second = -1", "`floor_per_second` cannot be \"-1\""),
        ("budget = 0.2", "a table for `budget`"),
    ] {
        let message = toml::from_str::<RetryConfig>(text).unwrap_err().to_string();
        assert!(message.contains(expected), "{text}: {message}");
    }
}

#[test]
fn a_config_gives_a_budget() {
    let template = RetryTemplate::for_errors::<Fault>()
        .overlay(&config("max_attempts = 9\nbudget = { floor_per_second = 2, share = 0 }"));
    assert_eq!(instantly(|| attempts(&template.build().unwrap())), 3);
}

#[retryable(template = template, max_attempts = 4)]
fn with_own_attempts(template: &RetryTemplate<Fault>, service: &Flaky) -> Result<u32, Fault> {
    service.call()
}

#[retryable(template = template)]
async fn inheriting(template: &RetryTemplate<Fault>, service: &Flaky) -> Result<u32, Fault> {
    service.call()
}

/// The attempts of each kind of call.
fn attempts_of_all(template: &RetryTemplate<Fault>) -> [u32; 6] {
    let services = [(); 6].map(|()| Flaky::failing(50));
    let _ = with_own_attempts(template, &services[0]);
    let _ = sent(inheriting(template, &services[1]));
    let _ = template.execute(|| services[2].call());
    let _ = sent(template.execute_async(|| services[3].call_async()));
    let _ = template.call().execute(|_| services[4].call());
    let _ = template.wrap(|()| services[5].call()).call(());
    services.map(|service| service.calls())
}

#[test]
fn a_reload_overlays_the_template_as_built_for_every_clone() {
    let template = RetryTemplate::for_errors::<Fault>().max_attempts(5).build().unwrap();
    let (clone, wrapped) = (template.clone(), template.wrap(|service: &Flaky| service.call()));
    template.reload(&config("max_attempts = 2")).unwrap();
    assert_eq!((attempts_of_all(&clone), wrapped.call(&Flaky::failing(2))), ([4, 2, 2, 2, 2, 2], Err(Fault::Busy)));
    template.reload(&config("backoff.delay = 3")).unwrap();
    assert_eq!(waits(&clone), [ms(3); 4], "the first reload is gone");
    template.reload(&RetryConfig::default()).unwrap();
    assert_eq!(waits(&clone), [ms(0); 4]);
}

#[test]
fn a_call_under_way_keeps_its_settings() {
    for first in ["", "max_attempts = 3"] {
        let (template, service) = (RetryTemplate::default(), Flaky::down());
        if !first.is_empty() {
            template.reload(&config(first)).unwrap();
        }
        let result = template
            .execute(|| template.reload(&config("max_attempts = 1")).map_err(|_| Fault::Denied).and(service.call()));
        assert_eq!((result, service.calls()), (Err(Fault::Busy), 3));
    }
}

#[test]
fn one_attempt_is_a_kill_switch() {
    let builder = RetryTemplate::for_errors::<Fault>;
    for (template, before) in [(builder(), 3), (builder().policy(Always), 51)] {
        let template = template.build().unwrap();
        template.reload(&config("max_attempts = 1")).unwrap();
        assert_eq!(attempts_of_all(&template), [1; 6]);
        assert_eq!(
            attempts_of_all(&template.to_builder().build().unwrap())[1],
            before,
            "a variant is not switched off"
        );
        template.reload(&config("")).unwrap();
        assert_eq!(attempts_of_all(&template)[..2], [4, before]);
    }
}

#[test]
fn a_wrong_reload_changes_nothing() {
    let template = RetryTemplate::for_errors::<Fault>().backoff(Backoff::exponential()).build().unwrap();
    template.reload(&config("max_attempts = 2")).unwrap();
    for (text, expected) in [
        ("attempt_timeout = '1s'", "a reload cannot add `attempt_timeout`"),
        ("circuit_breaker.failures = 9", "a reload cannot add `circuit_breaker`"),
        ("backoff.delay = '1m'", "`delay` (60s) is over the default cap"),
    ] {
        let message = template.reload(&config(&format!("max_attempts = 1\n{text}"))).unwrap_err().to_string();
        assert!(message.starts_with(expected), "{message}");
        assert_eq!(waits(&template), [ms(100)]);
    }
    let with_policy = RetryTemplate::builder().policy(Always).build().unwrap();
    assert!(with_policy.reload(&config("max_attempts = 2")).unwrap_err().to_string().contains("`policy` decides"));
}

#[test]
fn the_breaker_keeps_its_state_under_new_numbers() {
    let (clock, breaker) = (VirtualClock::new(), CircuitBreaker::builder().failures(9).name("bank").build().unwrap());
    let template =
        RetryTemplate::for_errors::<Fault>().max_attempts(1).circuit_breaker(breaker.clone()).build().unwrap();
    clock.run(|| {
        assert_eq!([fail(&template), fail(&template)], [Err(Fault::Busy), Err(Fault::Busy)]);
        template.reload(&config("circuit_breaker = { failures = 3, reset_timeout = '1m' }")).unwrap();
        assert_eq!(
            (fail(&template), breaker.state(), breaker.retry_in()),
            (Err(Fault::Busy), CircuitState::Open, Some(secs(60)))
        );

        template.reload(&config("circuit_breaker = 'none'")).unwrap();
        assert_eq!((fail(&template), template.circuit_breaker().is_some()), (Err(Fault::Busy), false));
        template.reload(&config("")).unwrap();
        assert_eq!((fail(&template), breaker.retry_in()), (Err(RetryError::CircuitOpen.into()), Some(secs(20))));
        assert_eq!(template.circuit_breaker().unwrap().name(), "bank");
    });
}

#[test]
fn a_reload_can_change_what_the_breaker_counts() {
    let opens_after = |built: CircuitBreaker, text| {
        let template =
            RetryTemplate::for_errors::<Fault>().max_attempts(1).circuit_breaker(built.clone()).build().unwrap();
        template.reload(&config(text)).unwrap();
        let outcomes = [Err(Fault::Busy), Ok(()), Ok(()), Ok(()), Err(Fault::Busy), Err(Fault::Busy), Err(Fault::Busy)];
        instantly(|| {
            outcomes.iter().position(|outcome| {
                template.execute(|| outcome.clone()).is_err() && built.state() == CircuitState::Open
            })
        })
    };
    assert_eq!(
        opens_after(CircuitBreaker::default(), "circuit_breaker = { failure_rate = 0.55, min_calls = 2 }"),
        Some(6)
    );
    let by_rate = CircuitBreaker::builder().failure_rate(0.9).min_calls(50).build().unwrap();
    assert_eq!(opens_after(by_rate, "circuit_breaker.failures = 2"), Some(4));
}

#[test]
fn a_reloaded_failure_rate_counts_the_successes_before_the_first_failure() {
    instantly(|| {
        let template = RetryTemplate::for_errors::<Fault>()
            .max_attempts(1)
            .circuit_breaker(CircuitBreaker::default())
            .build()
            .unwrap();
        let early = template.circuit_breaker().unwrap().per("early");
        template.reload(&config("circuit_breaker = { failure_rate = 0.5, min_calls = 4 }")).unwrap();
        let reloaded = template.circuit_breaker().unwrap();
        for breaker in [reloaded.per("early"), reloaded.per("late"), reloaded] {
            let call = |outcome: Result<(), Fault>| {
                template.call().circuit_breaker(breaker.clone(), Fault::from).execute(|_| outcome.clone())
            };
            assert!(
                (0..100).all(|_| call(Ok(())).is_ok()) && (0..10).all(|_| call(Err(Fault::Busy)) == Err(Fault::Busy))
            );
        }
        assert_eq!(early.state(), CircuitState::Closed);
    });
}

#[test]
fn the_budget_keeps_its_balance() {
    let builder = || RetryTemplate::for_errors::<Fault>().max_attempts(50);
    let built = builder().budget(RetryBudget::builder().share(1.0).floor_per_second(0).build().unwrap());
    for template in [built.build().unwrap(), builder().build().unwrap()] {
        instantly(|| {
            template.reload(&config("budget = { share = 1, floor_per_second = 0 }")).unwrap();
            assert!((0..10).all(|_| template.execute(|| Ok(())).is_ok()));
            template.reload(&config("budget = { share = 0, floor_per_second = 0, ceiling = 6 }")).unwrap();
            assert_eq!([attempts(&template), attempts(&template)], [7, 1]);
        });
    }
}

#[test]
fn a_variant_shares_the_state_and_leaves_the_original_alone() {
    let breaker = CircuitBreaker::builder().failures(6).build().unwrap();
    let original = RetryTemplate::for_errors::<Fault>()
        .backoff(Backoff::exponential())
        .circuit_breaker(breaker.clone())
        .build()
        .unwrap();
    original.reload(&config("backoff.delay = 10")).unwrap();
    let variant =
        original.to_builder().max_attempts(4).overlay(&config("circuit_breaker.failures = 7")).build().unwrap();
    original.reload(&config("")).unwrap();
    let (states, waits) = timed(|| [&original, &variant].map(|template| (fail(template).is_err(), breaker.state())));
    assert_eq!(
        (states.map(|(_, state)| state), waits),
        ([CircuitState::Closed, CircuitState::Open], [100, 200, 10, 20, 40].map(ms).to_vec())
    );

    let with_policy = RetryTemplate::for_errors::<Fault>().policy(breaker).build().unwrap();
    assert!(with_policy.reload(&config("circuit_breaker = 'none'")).unwrap_err().to_string().contains("`policy`"));
    assert!(
        with_policy.to_builder().build().is_ok() && with_policy.reload(&config("circuit_breaker.failures = 2")).is_ok()
    );
}

#[test]
fn calls_on_other_threads_see_one_config_or_the_other_whole() {
    let configs = ["max_attempts = 2\nbackoff.delay = 2", "max_attempts = 4\nbackoff.delay = 4"].map(config);
    let template = RetryTemplate::for_errors::<Fault>().build().unwrap();
    template.reload(&configs[0]).unwrap();
    thread::scope(|scope| {
        let callers = [(); 3].map(|()| {
            scope.spawn(|| (0..2000).map(|_| waits(&template)).all(|waits| waits == [ms(2)] || waits == [ms(4); 3]))
        });
        for config in configs.iter().cycle().take_while(|_| callers.iter().any(|caller| !caller.is_finished())) {
            template.reload(config).unwrap();
        }
        assert!(callers.map(|caller| caller.join().unwrap()).iter().all(|saw_whole| *saw_whole));
    });
}
