#![allow(clippy::match_same_arms, reason = "each departure has an arm, with its reason")]

use std::time::Duration;

use retry_runtime::{
    BackOffPolicy, BackOffStep, Backoff, CircuitBreaker, ConfigError, RetryTemplate, matcher,
    policy::{Always, Composite, Never, Simple, Timeout},
    recover, retryable,
    test_util::VirtualClock,
};

use super::{
    Row, rows,
    thrown::{Base, Script, Thrown, outcome},
    times,
};
use crate::support::{ms, secs};

fn cases(group: &str) -> Vec<Vec<Row>> {
    let rows: Vec<_> = rows(include_str!("policies.tsv")).into_iter().filter(|row| row["group"] == group).collect();
    assert!(!rows.is_empty());
    rows.chunk_by(|_, next| next["step"] != "1").map(<[Row]>::to_vec).collect()
}

fn template(config: &str) -> Result<RetryTemplate<Thrown>, ConfigError> {
    let builder = RetryTemplate::builder_for::<Thrown>();
    let (policy, backoff) = config.split_once(" backoff=").unwrap_or((config, "Fixed(0)"));
    let number = |text: &str| text.split(['(', ')']).nth(1).unwrap().parse::<u32>().unwrap();
    let builder = builder.backoff(if backoff == "Exponential()" {
        Backoff::exponential()
    } else {
        Backoff::fixed().delay(ms(number(backoff).into()))
    });
    let children = |attempts| Simple::new(attempts).include(matcher!(Thrown => Base::Child));
    if let Some((mode, members)) = policy.strip_prefix("Composite(").and_then(|rest| rest.split_once(',')) {
        let composite = if mode == "optimistic" { Composite::optimistic() } else { Composite::default() };
        let composite = match members {
            "[MaxAttempts(2),MaxAttempts(5)])" => composite.with(Simple::new(2)).with(Simple::new(5)),
            "[Never,Always])" => composite.with(Never).with(Always),
            "[MaxAttempts(2),Simple(4,{Child:true})])" => composite.with(Simple::new(2)).with(children(4)),
            _ => composite,
        };
        return builder.policy(composite).build();
    }
    match policy {
        "new RetryTemplate()" | "RetryTemplate.builder().build()" => RetryTemplate::builder_for(),
        "Never" => builder.policy(Never),
        "Always" => builder.policy(Always),
        "Simple()" => builder.policy(Simple::default()),
        "MaxAttempts()" => builder,
        "Simple(5,{Child:true})" => builder.policy(children(5)),
        "Simple(5,{Child:false})" => builder.policy(Simple::new(5).exclude(matcher!(Thrown => Base::Child))),
        _ if policy.starts_with("Simple") => builder.policy(Simple::new(number(policy))),
        _ if policy.starts_with("Timeout") => builder.policy(Timeout::new(ms(number(policy).into()))),
        _ => builder.max_attempts(number(policy)),
    }
    .build()
}

#[retryable]
fn bare(script: &Script) -> Result<String, Thrown> {
    script.attempt()
}

#[test]
fn policies_and_defaults() {
    for row in [cases("policy"), cases("default")].concat().concat() {
        let script = Script::new(row["script"]);
        let result = match row["case"] {
            "bare_annotation" => script.clock.run(|| bare(&script)),
            // Departure: no attempts, and an empty composite, are refused.
            "simple_0" | "max_0" | "pessimistic_empty" | "optimistic_empty" => {
                assert!(template(row["config"]).is_err(), "{row:?}");
                continue;
            }
            _ => script.clock.run(|| template(row["config"]).unwrap().execute(|| script.attempt())),
        };
        let (attempts, sleeps) = match row["case"] {
            // Departure: no wait crosses the deadline.
            "timeout_sleeps_past_deadline" => ("3", "200,200"),
            "timeout_backoff_longer" => ("1", "-"),
            // Departure: matchers always look at causes.
            "simple_map_no_traverse" => ("5", "-"),
            // Departure: with nothing included, whatever is not excluded is retried.
            "simple_map_only_false" => ("5", "-"),
            _ => (row["attempts"], row["sleeps"]),
        };
        let waits: Vec<_> = script.clock.waits().into_iter().filter(|wait| !wait.is_zero()).collect();
        assert_eq!(
            (script.attempts().to_string().as_str(), waits, outcome(&result).as_str()),
            (attempts, times(sleeps), row["outcome"]),
            "{row:?}"
        );
    }
}

#[test]
#[cfg_attr(default_build, ignore = "only `test-util` seeds the random waits")]
fn default_numbers() {
    let range = |backoff: Backoff, number| {
        let waits: Vec<_> =
            VirtualClock::new().run(|| (0..2000).map(|_| backoff.wait(BackOffStep::new(number, None))).collect());
        let to_10_ms = |wait: &Duration| (wait.as_millis() + 5) / 10 * 10;
        (waits.iter().map(to_10_ms).min().unwrap(), waits.iter().map(to_10_ms).max().unwrap())
    };
    assert_eq!(range(Backoff::none(), 1), (0, 0));
    assert_eq!(range(Backoff::fixed(), 5), (1000, 1000));
    assert_eq!(range(Backoff::uniform(), 5), (500, 1500));
    assert_eq!(range(Backoff::exponential_random(), 2), (200, 400));

    let script = Script::new("Child@300");
    let template = RetryTemplate::builder().policy(Timeout::default()).build().unwrap();
    assert!(script.clock.run(|| template.execute(|| script.attempt())).is_err());
    assert_eq!((script.attempts(), script.clock.elapsed()), (4, secs(1) + ms(200)));
}

struct Bean;

impl Bean {
    #[retryable(max_attempts = 1, exclude = Base::Sibling, circuit_breaker(failures = 3, open_timeout = "400ms", reset_timeout = 1000))]
    fn guarded(script: &Script) -> Result<String, Thrown> {
        script.attempt()
    }

    #[retryable(max_attempts = 1, circuit_breaker(failures = 2, open_timeout = 1000, reset_timeout = "400ms"))]
    fn quick_to_reset(script: &Script) -> Result<String, Thrown> {
        script.attempt()
    }
}

#[test]
#[cfg_attr(default_build, ignore = "only `test-util` gives each clock a breaker of its own")]
fn circuit_timelines() {
    for steps in cases("circuit") {
        let clock = VirtualClock::new();
        let policy = Composite::pessimistic().with(Simple::new(3)).with(CircuitBreaker::default());
        let template = RetryTemplate::builder_for().policy(policy).map_error(Thrown::from).build().unwrap();
        for row in steps {
            clock.advance(ms(row["at_ms"].parse().unwrap_or(0)).saturating_sub(clock.elapsed()));
            let script = Script::on(clock.clone(), row["script"]);
            let result = clock.run(|| match row["case"] {
                "reset_shorter_than_open" => Bean::quick_to_reset(&script),
                "template_without_state" => template.execute(|| script.attempt()),
                _ => Bean::guarded(&script),
            });
            let attempts = match (row["case"], row["step"]) {
                // Departure: one probe goes through, and its failure opens the breaker again.
                ("no_half_open", "5" | "6") => 0,
                // Departure: an error that is not retryable is ignored.
                ("excluded_error_trips_at_once", "2" | "3") => 1,
                // Departure: any three failures within `open_timeout` count, wherever a window would start.
                ("window_is_fixed_not_sliding", "5") => 0,
                // Departure: time spent in failing attempts does not age the window.
                ("slow_failures_never_trip", "4" | "5") => 0,
                // Departure: a breaker keeps its state between calls, with no key.
                ("template_without_state", "2") => 0,
                _ => row["attempts"].parse().unwrap(),
            };
            assert_eq!(script.attempts(), attempts, "{row:?}");
            // Departure: the error is never wrapped, and a refused call has one of its own.
            let expected = match (attempts, row["script"].split('@').next().unwrap()) {
                (0, _) => "throw the circuit breaker is open".to_owned(),
                (_, "ok") => "return ok".to_owned(),
                (_, error) => format!("throw {error}"),
            };
            assert_eq!(outcome(&result), expected, "{row:?}");
        }
    }
}

#[retryable(stateful(key = key), exclude = Base::Sibling, backoff(delay = 100, multiplier = 2), recover = fallback)]
fn stateful(script: &Script, key: &str) -> Result<String, Thrown> {
    script.attempt()
}

#[retryable(stateful(key = key), exclude = Base::Sibling, backoff(delay = 100, multiplier = 2))]
fn stateful_alone(script: &Script, key: &str) -> Result<String, Thrown> {
    script.attempt()
}

#[recover]
fn fallback() -> String {
    "recovered".to_owned()
}

#[test]
fn stateful_timelines() {
    for steps in cases("stateful") {
        let clock = VirtualClock::new();
        for row in steps {
            let (script, waits_before) = (Script::on(clock.clone(), row["script"]), clock.waits().len());
            let call = if row["config"].contains("@Recover") { stateful } else { stateful_alone };
            let result = clock.run(|| call(&script, row["key"]));
            let expected = match (row["case"], row["step"]) {
                // Departure: an error that is not retryable goes to recovery at once, and clears the key.
                ("excluded_poisons_next_call", "1") => ("1", "return recovered"),
                ("excluded_poisons_next_call", "2") => ("1", "return ok"),
                _ => (row["attempts"], row["outcome"]),
            };
            assert_eq!((script.attempts().to_string().as_str(), outcome(&result).as_str()), expected, "{row:?}");
            assert_eq!(clock.waits()[waits_before..], times(row["sleeps"]), "{row:?}");
        }
    }
}
