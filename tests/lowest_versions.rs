//! What we rely on in each dependency beyond its signatures. `.ci/lowest_versions` runs this with the lowest declared
//! version of each, so it uses no other crate.

use std::{collections::BTreeMap, io, time::Duration};

use retry_runtime::{RetryConfig, retryable, test_util::VirtualClock};

#[test]
fn humantime_reads_fractions_in_the_attribute_and_in_a_config() {
    #[retryable(max_attempts = 2, backoff(delay = "1.5s"))]
    fn fail() -> Result<(), ()> {
        Err(())
    }
    let config: RetryConfig = serde_json::from_str(r#"{"max_attempts": 2, "backoff": {"delay": "0.25s"}}"#).unwrap();
    let clock = VirtualClock::new();
    assert_eq!(clock.run(|| [fail(), config.build().unwrap().execute(|| Err(()))]), [Err(()); 2]);
    assert_eq!(clock.waits(), [1500, 250].map(Duration::from_millis));
}

#[test]
fn tokio_runs_its_timers_beside_a_loop_with_no_delay_and_takes_the_longest_wait() {
    #[retryable(max_attempts = unlimited, backoff(delay = 0))]
    async fn spin(task: &tokio::task::JoinHandle<()>) -> Result<(), ()> {
        if task.is_finished() { Ok(()) } else { Err(()) }
    }
    #[retryable(backoff(delay = Duration::MAX))]
    async fn fail() -> Result<(), ()> {
        Err(())
    }
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(async {
        let tick = Duration::from_millis(1);
        assert_eq!(spin(&tokio::spawn(tokio::time::sleep(tick))).await, Ok(()));
        assert!(tokio::time::timeout(tick, fail()).await.is_err());
    });
}

#[test]
fn ciborium_brings_a_result_back() {
    type Receipt = (BTreeMap<String, Option<u128>>, f64, String);
    #[retryable(idempotent(key = 1, fingerprint = (1, "a")), repeatable = true)]
    fn charge(receipt: Option<Receipt>) -> io::Result<Receipt> {
        receipt.ok_or_else(|| io::Error::other("the body ran again"))
    }
    let receipt = (BTreeMap::from([("total".to_owned(), Some(u128::MAX))]), 0.1, "é".repeat(5000));
    assert_eq!([charge(Some(receipt.clone())).unwrap(), charge(None).unwrap()], [receipt.clone(), receipt]);
}
