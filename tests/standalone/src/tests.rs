use std::{
    cell::Cell,
    sync::{Arc, Mutex},
    time::Duration,
};

use again::{matcher, Backoff, RetryTemplate};

use crate::{blocking, Service};

const PAUSE: Duration = Duration::from_millis(2);

fn failing(failures: u32) -> Service {
    Service { failures, calls: Cell::new(0) }
}

#[test]
fn sync_code_needs_no_timer() {
    assert_eq!([2, 3].map(|failures| blocking(&failing(failures), "").unwrap()), [3, 0]);
}

#[test]
fn async_code_retries_and_recovers_on_smol() {
    assert_eq!([2, 3].map(|failures| smol::block_on(failing(failures).fetch(PAUSE)).unwrap()), [3, 300]);
}

#[test]
fn a_hung_attempt_is_cancelled_on_smol() {
    assert_eq!(smol::block_on(failing(2).hang()).unwrap(), 3);
}

#[test]
fn a_loop_with_no_delay_lets_other_tasks_run() {
    let (service, done) = (failing(0), Cell::new(false));
    let (calls, ()) = smol::block_on(smol::future::zip(service.spin(&done), async { done.set(true) }));
    assert_eq!(calls.unwrap(), 4);
}

#[test]
fn a_template_waits_on_its_sleeper_or_else_on_a_thread() {
    let waits = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&waits);
    let sleeper = move |wait| {
        seen.lock().unwrap().push(wait);
        smol::Timer::after(wait)
    };
    let builder = || {
        let timeouts = matcher!(std::io::Error => std::io::ErrorKind::TimedOut, crate = again);
        RetryTemplate::builder_for().include(timeouts).backoff(Backoff::fixed().delay(PAUSE))
    };
    for builder in [builder().sleeper(sleeper), builder()] {
        let (template, service) = (builder.build().unwrap(), failing(2));
        assert_eq!(smol::block_on(template.execute_async(|| async { service.call() })).unwrap(), 3);
    }
    assert_eq!(*waits.lock().unwrap(), [PAUSE; 2]);
}

#[test]
fn a_config_reads_numbers_under_arbitrary_precision() {
    let read = |json| serde_json::from_str::<again::RetryConfig>(json).map_err(|error| error.to_string());
    let numbers = r#"{"max_attempts": 4, "backoff": {"multiplier": 1.5}, "circuit_breaker": {"failure_rate": 0.25}}"#;
    let strings =
        r#"{"max_attempts": "4", "backoff": {"multiplier": "1.5"}, "circuit_breaker": {"failure_rate": "0.25"}}"#;
    assert_eq!(read(numbers).unwrap(), read(strings).unwrap());
    let value: serde_json::Value = serde_json::from_str(numbers).unwrap();
    assert_eq!(serde_json::from_value::<again::RetryConfig>(value).unwrap(), read(strings).unwrap());
    assert!(read(r#"{"backoff": 1.5}"#).unwrap_err().contains("a table for `backoff`"));
}

#[test]
fn a_missing_feature_is_named() {
    trybuild::TestCases::new().compile_fail("ui/*.rs");
}

/// On this edition, the temporaries of a function's last expression outlive its locals.
#[test]
fn the_last_expression_may_hold_a_guard_on_a_mut_argument() {
    struct Guard<'a>(&'a u32);
    impl Drop for Guard<'_> {
        fn drop(&mut self) {}
    }
    #[again::retryable(crate = again)]
    fn read(mut shared: Arc<Mutex<u32>>, mut count: u32) -> Result<u32, ()> {
        shared = Arc::clone(&shared);
        count += 1;
        Ok(*shared.lock().unwrap() + *Guard(&count).0)
    }
    assert_eq!(read(Arc::new(Mutex::new(10)), 1), Ok(12));
}
