//! What `tracing` and `metrics` are told of recoveries, cancellations, guards, hedges and a full `stateful` table, and that each
//! version of `metrics` is served.

use std::{future::pending, panic::catch_unwind};

use retry_runtime::{Hedge, RetryTemplate, recover, retryable, retrying, test_util::VirtualClock};
use serde_json::json;
use smol::{block_on, future::poll_once};

use crate::{
    observing::events,
    support::{Fault, Flaky, instantly, secs},
};

/// Runs a test under a recorder of one version, and gives each metric as `name[labels] count`, sorted.
macro_rules! figures {
    ($metrics:ident, $util:ident, $test:expr) => {{
        use $util::debugging::{DebugValue, DebuggingRecorder};
        let recorder = DebuggingRecorder::new();
        $metrics::with_local_recorder(&recorder, || instantly($test));
        let figures =
            recorder.snapshotter().snapshot().into_vec().into_iter().map(|(key, unit, description, value)| {
                let labels: Vec<_> = key.key().labels().map(|label| label.value().to_owned()).collect();
                let count = match value {
                    DebugValue::Counter(count) => count.to_string(),
                    DebugValue::Histogram(samples) => format!("{samples:?} {}", unit.unwrap().as_str()),
                    DebugValue::Gauge(level) => level.to_string(),
                };
                assert!(description.is_some(), "{key:?} is not described");
                format!("{}{labels:?} {count}", key.key().name())
            });
        let mut figures: Vec<_> = figures.collect();
        figures.sort();
        figures
    }};
}

fn figures_named(start: &str, test: impl FnOnce()) -> Vec<String> {
    figures!(metrics, metrics_util, test).into_iter().filter(|figure| figure.starts_with(start)).collect()
}

#[test]
fn each_version_of_metrics_gets_described_figures_however_late_its_recorder_comes() {
    #[retryable(label = "fetch")]
    fn fetch(service: &Flaky) -> Result<u32, Fault> {
        service.call()
    }
    let test = || assert_eq!(fetch(&Flaky::failing(1)), Ok(2));
    instantly(test);
    let expected = [
        r#"retry_attempts["fetch"] [2.0] count"#,
        r#"retry_late_successes_total["fetch"] 1"#,
        r#"retry_retries_total["fetch"] 1"#,
        r#"retry_wait_seconds["fetch"] [1.0] seconds"#,
    ];
    assert_eq!(figures!(metrics, metrics_util, test), expected);
    assert_eq!(figures!(metrics_024, metrics_util_020, test), expected);
}

#[test]
fn a_recovery_is_reported_with_its_outcome() {
    #[retryable(max_attempts = 1, label = "price", recover = cached)]
    fn price(cache: &Flaky) -> Result<u32, Fault> {
        let _ = cache;
        Err(Fault::Busy)
    }
    #[recover]
    fn cached(_: Fault, cache: &Flaky) -> Result<u32, Fault> {
        cache.call()
    }
    let test = || {
        let (cache, template) =
            (Flaky::failing(1), RetryTemplate::builder().max_attempts(1).label("price").build().unwrap());
        assert_eq!([price(&cache), price(&cache)], [Err(Fault::Busy), Ok(2)]);
        assert_eq!(template.call().execute_or_recover(|_| Err(Fault::Busy), |_, _| Ok(0)), Ok(0));
    };
    let seen: Vec<_> = events(test).into_iter().filter(|event| event["message"] != "giving up").collect();
    let recovered = json!({"level": "INFO", "target": "retry", "message": "recovered", "label": "price"});
    let failed = json!({"level": "WARN", "target": "retry", "message": "recovery failed", "label": "price"});
    assert_eq!(seen, [failed, recovered.clone(), recovered]);
    assert_eq!(
        figures_named("retry_recoveries", test),
        [r#"retry_recoveries_total["price", "failed"] 1"#, r#"retry_recoveries_total["price", "succeeded"] 2"#]
    );
}

#[derive(Clone, Copy)]
enum Body {
    Succeeds,
    IsDenied,
    Fails,
    Hangs,
    Panics,
}

async fn run(body: Body) -> Result<(), Fault> {
    match body {
        Body::Succeeds => Ok(()),
        Body::IsDenied => Err(Fault::Denied),
        Body::Fails => Err(Fault::Busy),
        Body::Hangs => pending().await,
        Body::Panics => panic!("in the body"),
    }
}

#[test]
fn a_cancellation_is_reported_once_and_no_other_ending_is() {
    #[retryable(exclude = Fault::Denied)]
    async fn bare(body: Body) -> Result<(), Fault> {
        run(body).await
    }
    #[retryable(exclude = Fault::Denied, timeout = "1h")]
    async fn layered(body: Body) -> Result<(), Fault> {
        run(body).await
    }
    async fn templated(body: Body) -> Result<(), Fault> {
        let builder = RetryTemplate::builder_for::<Fault>().backoff(retry_runtime::Backoff::fixed());
        builder.when(|error| *error != Fault::Denied).build().unwrap().execute_async(|| run(body)).await
    }
    async fn hedged(body: Body) -> Result<(), Fault> {
        let builder = RetryTemplate::builder_for::<Fault>().backoff(retry_runtime::Backoff::fixed());
        let builder = builder.hedge(retry_runtime::Hedge::new()).when(|error| *error != Fault::Denied);
        builder.build().unwrap().execute_async(|| run(body)).await
    }
    let calls: [fn(Body) -> bool; 4] = [
        |body| block_on(poll_once(hedged(body))).is_some(),
        |body| block_on(poll_once(bare(body))).is_some(),
        |body| block_on(poll_once(layered(body))).is_some(),
        |body| block_on(poll_once(templated(body))).is_some(),
    ];
    for call in calls {
        let cancellations = |body| {
            let seen = events(|| drop(catch_unwind(|| call(body))));
            seen.iter().filter(|event| event["message"] == "cancelled" && event["level"] == "DEBUG").count()
        };
        assert_eq!(
            [Body::Succeeds, Body::IsDenied, Body::Panics, Body::Fails, Body::Hangs].map(cancellations),
            [0, 0, 0, 1, 1]
        );
    }
}

#[test]
fn a_template_that_retries_at_once_reports_each_step_once_before_and_after_it_yields() {
    let template = RetryTemplate::builder().max_attempts(6).label("job").build().unwrap();
    let messages = |failures, hangs| {
        let service = Flaky::failing(failures);
        let attempt = || async {
            let value = service.call()?;
            if hangs { pending().await } else { Ok::<_, Fault>(value) }
        };
        let seen = events(|| {
            let mut call = std::pin::pin!(template.execute_async(attempt));
            (0..10).any(|_| block_on(poll_once(&mut call)).is_some());
        });
        seen.iter()
            .map(|event| format!("{} {}", event["message"].as_str().unwrap(), event["attempt"]))
            .collect::<Vec<_>>()
    };
    let after = |retries, last: &str| {
        (1..=retries).map(|attempt| format!("retrying {attempt}")).chain([last.to_owned()]).collect::<Vec<_>>()
    };
    for failures in 1..6 {
        assert_eq!(messages(failures, false), after(failures, &format!("succeeded after retrying {}", failures + 1)));
        assert_eq!(messages(failures, true), after(failures, "cancelled null"));
    }
    assert_eq!(messages(6, false), after(5, "giving up 6"));
}

#[test]
fn a_call_is_cancelled_in_its_recovery_too_but_not_by_a_refusal_or_a_replay() {
    #[retryable(max_attempts = 1, label = "job", circuit_breaker(failures = 1), idempotent(key = key, fingerprint = None), repeatable = true, recover = stall)]
    async fn job(key: u32, body: Body) -> Result<(), Fault> {
        run(body).await
    }
    #[recover(Fault::Busy)]
    async fn stall() {
        pending::<()>().await;
    }
    let test = || {
        let calls = [(1, Body::Succeeds), (1, Body::Hangs), (2, Body::Fails), (3, Body::Hangs)];
        assert_eq!(calls.map(|(key, body)| block_on(poll_once(job(key, body))).is_some()), [true, true, false, true]);
    };
    assert_eq!(figures_named("retry_cancellations", test), [r#"retry_cancellations_total["job"] 1"#]);
}

#[test]
fn a_full_stateful_table_counts_each_live_key_that_it_drops_and_warns_once_a_minute() {
    #[retryable(stateful(key = key, capacity = 2), backoff(delay = 0), label = "consume")]
    fn consume(key: u32) -> Result<(), Fault> {
        Err(Fault::Busy)
    }
    let test = || {
        let clock = VirtualClock::new();
        // The keys that the last two calls push out have expired.
        for (key, quiet) in (0..).zip([0, 0, 0, 59, 1, 86_400, 0]) {
            clock.advance(secs(quiet));
            assert_eq!(clock.run(|| consume(key)), Err(Fault::Busy));
        }
    };
    let warnings: Vec<_> = events(test).into_iter().filter(|event| event["level"] == "WARN").collect();
    let message = "the stateful table is full and is dropping counts; raise its `capacity`";
    assert_eq!(
        warnings,
        vec![json!({"level": "WARN", "target": "retry", "message": message, "label": "consume", "capacity": 2}); 2]
    );
    assert_eq!(figures_named("retry_stateful", test), [r#"retry_stateful_evictions_total["consume"] 3"#]);
}

#[test]
fn the_give_up_of_a_guard_names_the_call_below() {
    #[retryable(label = "database", max_attempts = 2)]
    fn query() -> Result<(), Fault> {
        Err(Fault::Busy)
    }
    #[retryable(label = "orders", guard_nested = true)]
    fn orders() -> Result<(), Fault> {
        query().map_err(|_| Fault::Status(503))
    }
    let test = || assert!(orders().is_err());
    let expected = json!({
        "level": "WARN", "target": "retry", "message": "giving up", "label": "orders", "attempt": 1,
        "reason": "retried_below", "error": "status 503", "below": "database",
    });
    assert_eq!(events(test).last(), Some(&expected));
    assert_eq!(figures_named("retry_give_ups", test)[1], r#"retry_give_ups_total["orders", "retried_below"] 1"#);
}

#[test]
fn each_hedge_and_each_win_is_reported_and_is_no_retry() {
    #[retryable(label = "search", hedge(after = 0, max = 3), context = ctx)]
    async fn search() -> Result<(), Fault> {
        if ctx.attempt() == 3 { Ok(()) } else { pending().await }
    }
    let test = || assert_eq!(block_on(search()), Ok(()));
    let event = |message, attempt| json!({"level": "DEBUG", "target": "retry", "message": message, "label": "search", "attempt": attempt});
    assert_eq!(events(test), [event("hedging", 2), event("hedging", 3), event("a hedge won", 3)]);
    assert_eq!(figures_named("", test), [r#"retry_hedge_wins_total["search"] 1"#, r#"retry_hedges_total["search"] 2"#]);
}

#[test]
fn the_first_call_that_passes_a_templates_hedge_by_says_why() {
    let why = |call: fn(&RetryTemplate<Fault>) -> Result<u32, Fault>| {
        let template = RetryTemplate::for_errors::<Fault>().hedge(Hedge::new()).build().unwrap();
        let seen = events(|| assert_eq!([call(&template), call(&template)], [Ok(1), Ok(1)]));
        assert!(seen.iter().all(|event| event["level"] == "WARN" && event["message"] == "this call does not hedge"));
        seen.iter().map(|event| event["why"].as_str().unwrap()).collect::<String>()
    };
    assert_eq!(why(|template| block_on(template.execute_async(|| async { Ok(1) }))), "");
    assert_eq!(why(|template| template.execute(|| Ok(1))), "it is sync");
    assert_eq!(
        why(|template| block_on(retrying!(template = template, async || Ok(1)))),
        "it has no `hedge(..)` of its own"
    );
    let keyed = why(|template| block_on(template.call().stateful(1, Fault::from).execute_async(|_| async { Ok(1) })));
    assert_eq!(keyed, "it is `stateful`");
}
