//! A breaker holds jobs back from a service that is down, and not from one that refuses only some of them.

use std::{
    sync::{Arc, LazyLock, Mutex},
    time::Duration,
};

use retry_durable::{CircuitBreaker, CircuitBreakerBuilder, CircuitState, Job, retryable};

use super::Site;
use crate::{Fault, eventually, ms};

const HOUR: Duration = Duration::from_hours(1);
const PATIENT: (u32, Option<Duration>) = (u32::MAX, None);

/// It takes a `good` event, a `flaky` one the second time, and a `slow` one once it has refused another. It refuses the rest at once.
struct Receiver {
    breaker: CircuitBreaker,
    attempts: u32,
    timeout: Option<Duration>,
    seen: Mutex<Vec<String>>,
}

impl Receiver {
    fn behind(breaker: CircuitBreakerBuilder) -> Arc<Self> {
        Self::with_attempts(3, breaker)
    }

    fn with_attempts(attempts: u32, breaker: CircuitBreakerBuilder) -> Arc<Self> {
        Self::with_limits((attempts, None), breaker)
    }

    fn with_limits((attempts, timeout): (u32, Option<Duration>), breaker: CircuitBreakerBuilder) -> Arc<Self> {
        Arc::new(Self { breaker: breaker.build().unwrap(), attempts, timeout, seen: Mutex::default() })
    }

    /// Plain calls have opened its breaker, and its `reset_timeout` has just passed.
    async fn due_to_probe(limits: (u32, Option<Duration>), breaker: CircuitBreakerBuilder) -> Arc<Self> {
        let receiver = Self::with_limits(limits, breaker.reset_timeout(ms(3000)));
        while !receiver.is_open() {
            assert!(call(&receiver.breaker, async || Err(Fault::Busy)).await.is_err());
        }
        eventually("it is time to probe", async || receiver.breaker.retry_in() == Some(Duration::ZERO)).await;
        receiver
    }

    #[retryable(
        durable(name = "event"),
        include = Fault::Busy,
        in_doubt = Fault::NoAnswer,
        max_attempts = self.attempts,
        timeout = self.timeout,
        backoff(delay = "1h"),
        circuit_breaker = self.breaker,
    )]
    async fn send(&self, event: String) -> Result<(), Fault> {
        self.seen.lock().unwrap().push(event.clone());
        match &*event {
            "good" => tokio::time::sleep(ms(20)).await,
            "slow" => {
                while self.count("bad") == 0 {
                    tokio::time::sleep(ms(20)).await;
                }
            }
            "flaky" if self.count("flaky") > 1 => {}
            "lost" => return Err(Fault::NoAnswer),
            _ => return Err(Fault::Busy),
        }
        Ok(())
    }

    fn count(&self, event: &str) -> usize {
        self.seen.lock().unwrap().iter().filter(|seen| *seen == event).count()
    }

    fn is_open(&self) -> bool {
        self.breaker.state() == CircuitState::Open
    }
}

#[retryable(circuit_breaker = breaker, max_attempts = 1)]
async fn call(breaker: &CircuitBreaker, body: impl AsyncFn() -> Result<(), Fault>) -> Result<(), Fault> {
    body().await
}

fn events(script: &str, times: usize) -> Vec<Job> {
    script.repeat(times).split_whitespace().map(|event| Receiver::send(event.to_owned())).collect()
}

/// Once it has opened, the test sees that.
fn one_that_stays_open() -> CircuitBreakerBuilder {
    CircuitBreaker::builder().open_timeout(HOUR).reset_timeout(HOUR)
}

impl Site {
    async fn deliver(&self, to: &Arc<Receiver>, at_once: usize, all: Vec<Job>, is_over: impl Fn() -> bool) {
        for job in all {
            self.jobs.enqueue(job).await.unwrap();
        }
        let worker = self.jobs.worker().concurrency(at_once).add(Receiver::send_handler(Arc::clone(to)));
        worker.run(eventually("the events have been sent", async || is_over())).await.unwrap();
    }

    /// Delivers a good event well apart from any failure, since a job's times are read a moment before its attempt.
    async fn deliver_one_apart(&self, to: &Arc<Receiver>) {
        let before = to.count("good");
        tokio::time::sleep(ms(500)).await;
        self.deliver(to, 1, events("good ", 1), || to.is_open() || to.count("good") > before).await;
    }

    /// Has the delays of the jobs that have failed end now.
    async fn end_delays(&self) {
        let end = "update river_job set state = 'available', scheduled_at = created_at, \
            metadata = jsonb_remove(metadata, '$.retry.due_ms', '$.retry.is_early') where finalized_at is null";
        sqlx::query(end).execute(&self.pool).await.unwrap();
    }
}

#[tokio::test]
async fn events_that_are_always_refused_do_not_open_it_for_the_rest() {
    let (site, receiver) = (Site::open().await, Receiver::behind(one_that_stays_open()));
    let all = events("good bad good good bad bad bad bad good good ", 22);
    site.deliver(&receiver, 1, all, || receiver.is_open() || receiver.count("good") == 110).await;
    assert_eq!((receiver.count("good"), receiver.is_open()), (110, false));
    site.deliver_one_apart(&receiver).await;

    // Only the refused ones are left, so no success comes between their retries.
    site.end_delays().await;
    site.deliver(&receiver, 1, Vec::new(), || receiver.is_open() || receiver.count("bad") == 220).await;
    assert_eq!((receiver.count("bad"), receiver.is_open()), (220, false));

    // A success excuses one retry of each, since the service may have gone down after it.
    site.end_delays().await;
    site.deliver(&receiver, 1, Vec::new(), || receiver.is_open() || receiver.count("bad") == 330).await;
    assert_eq!(receiver.count("bad"), 223);
}

#[tokio::test]
async fn a_success_that_began_before_the_failures_excuses_none() {
    let (site, receiver) = (Site::open().await, Receiver::behind(one_that_stays_open()));
    let has_begun = eventually("the slow one has begun", async || receiver.count("slow") == 1);
    let refusal = async {
        has_begun.await;
        site.jobs.enqueue(Receiver::send("bad".to_owned())).await.unwrap();
    };
    tokio::join!(refusal, site.deliver(&receiver, 2, events("slow ", 1), || receiver.count("bad") == 1));
    site.deliver(&receiver, 1, events("bad ", 9), || receiver.is_open() || receiver.count("bad") == 10).await;
    assert_eq!(receiver.count("bad"), 3);
}

#[tokio::test]
async fn plain_calls_that_share_it_are_not_excused_but_their_successes_excuse_jobs() {
    let (site, receiver) = (Site::open().await, Receiver::behind(one_that_stays_open()));
    for round in 1..=4 {
        site.deliver(&receiver, 1, events("bad ", 1), || receiver.count("bad") == round).await;
        call(&receiver.breaker, async || Ok(())).await.unwrap();
    }
    for round in 1..=3 {
        site.deliver(&receiver, 1, events("good ", 1), || receiver.is_open() || receiver.count("good") == round).await;
        assert!(matches!(call(&receiver.breaker, async || Err(Fault::Busy)).await, Err(Fault::Busy)));
    }
    assert!(receiver.is_open());
}

#[tokio::test]
async fn an_outage_opens_it() {
    let cases = [
        ("after successes alone", "good good good ", "bad ", 3),
        ("after a refusal that a success has followed", "bad good ", "bad ", 1 + 101),
        ("at once if the jobs end in doubt", "bad good ", "lost ", 1 + 3),
        ("even with successes among those", "", "lost good ", 3),
    ];
    for (when, before, during, failures) in cases {
        let (site, receiver) = (Site::open().await, Receiver::behind(one_that_stays_open()));
        let all = events(before, 1).into_iter().chain(events(during, 120)).collect();
        let failed = || receiver.count("bad") + receiver.count("lost");
        site.deliver(&receiver, 1, all, || receiver.is_open() || failed() >= 120).await;
        assert_eq!(failed(), failures, "{when}");
    }
}

#[tokio::test]
async fn so_does_a_service_that_takes_only_a_few_if_its_jobs_can_run_out_of_attempts() {
    for attempts in [3, 9] {
        let (site, receiver) = (Site::open().await, Receiver::with_attempts(attempts, one_that_stays_open()));
        let all = events(&format!("bad good {}", "bad ".repeat(18)), 8);
        site.deliver(&receiver, 1, all, || receiver.is_open() || receiver.count("bad") == 8 * 19).await;
        assert_eq!((receiver.is_open(), receiver.count("good")), (true, 6), "{attempts} attempts");
    }
}

#[tokio::test]
async fn for_patient_jobs_it_takes_a_hundred_failures_since_the_last_success() {
    let (site, receiver) = (Site::open().await, Receiver::with_limits(PATIENT, one_that_stays_open()));
    let all = events(&format!("bad good {}", "bad ".repeat(18)), 8).into_iter().chain(events("other ", 42)).collect();
    site.deliver(&receiver, 1, all, || receiver.is_open() || receiver.count("other") == 42).await;
    assert_eq!((receiver.is_open(), receiver.count("good")), (false, 8));

    // 60 have failed since the last success. Their retries count too, and those of earlier jobs do not.
    site.end_delays().await;
    site.deliver(&receiver, 1, Vec::new(), || receiver.is_open() || receiver.count("other") == 2 * 42).await;
    assert!(receiver.is_open());
    assert!((42 + 23..=42 + 41).contains(&receiver.count("other")), "{}", receiver.count("other"));
}

#[tokio::test]
async fn up_to_ten_first_attempts_probe_in_a_row_if_their_jobs_are_patient() {
    let plain = CircuitBreaker::builder;
    let cases = [
        (PATIENT, plain(), "bad ", 10),
        ((u32::MAX, Some(24 * HOUR)), plain(), "bad ", 10),
        ((9, None), plain(), "bad ", 1),
        ((u32::MAX, Some(HOUR)), plain(), "bad ", 1),
        (PATIENT, plain(), "lost ", 1),
        (PATIENT, plain().failure_rate(0.5).min_calls(3), "bad ", 1),
    ];
    for (limits, breaker, event, probes) in cases {
        let (site, receiver) = (Site::open().await, Receiver::due_to_probe(limits, breaker).await);
        let sent = || receiver.seen.lock().unwrap().len();
        let is_over = || sent() == 12 || (sent() > 0 && receiver.is_open());
        site.deliver(&receiver, 1, events(event, 12), is_over).await;
        assert_eq!((sent(), receiver.is_open()), (probes, true), "{event}with {limits:?}");
    }
}

#[tokio::test]
async fn one_of_those_probes_closes_it_but_a_retry_that_fails_ends_them() {
    let (site, receiver) = (Site::open().await, Receiver::due_to_probe(PATIENT, CircuitBreaker::builder()).await);
    site.deliver(&receiver, 1, events("bad bad bad good ", 1), || receiver.count("good") == 1).await;
    assert_eq!((receiver.count("bad"), receiver.breaker.state()), (3, CircuitState::Closed));

    site.end_delays().await;
    let receiver = Receiver::due_to_probe(PATIENT, CircuitBreaker::builder()).await;
    let is_over = || receiver.count("bad") == 3 || (receiver.count("bad") > 0 && receiver.is_open());
    site.deliver(&receiver, 1, Vec::new(), is_over).await;
    assert_eq!((receiver.count("bad"), receiver.is_open()), (1, true));
}

#[tokio::test]
async fn retries_open_it_if_nothing_has_succeeded_since_their_first_attempts() {
    let (site, receiver) = (Site::open().await, Receiver::behind(one_that_stays_open()));
    site.deliver(&receiver, 1, events("bad ", 1), || receiver.count("bad") == 1).await;
    site.deliver_one_apart(&receiver).await;
    site.deliver(&receiver, 1, events("other ", 10), || receiver.is_open() || receiver.count("other") == 10).await;
    site.end_delays().await;
    site.deliver(&receiver, 1, Vec::new(), || receiver.is_open() || receiver.count("other") == 20).await;
    assert_eq!((receiver.count("bad"), receiver.count("other")), (2, 11));
}

#[tokio::test]
async fn once_a_retry_has_succeeded_only_a_job_with_attempts_to_spare_is_excused() {
    for (attempts, expected) in [(3, (3, true)), (4, (5, false))] {
        let (site, receiver) = (Site::open().await, Receiver::with_attempts(attempts, one_that_stays_open()));
        site.deliver(&receiver, 1, events("flaky good ", 1), || receiver.count("good") == 1).await;
        site.end_delays().await;
        site.deliver(&receiver, 1, Vec::new(), || receiver.count("flaky") == 2).await;
        site.deliver(&receiver, 1, events("bad good ", 5), || receiver.is_open() || receiver.count("good") == 6).await;
        assert_eq!((receiver.count("bad"), receiver.is_open()), expected);
    }
}

#[tokio::test]
async fn under_a_failure_rate_no_job_is_excused_once_a_retry_has_succeeded() {
    for (first, is_open) in [("bad good ", false), ("flaky good ", true)] {
        let breaker = one_that_stays_open().failure_rate(0.7).min_calls(5);
        let (site, receiver) = (Site::open().await, Receiver::with_attempts(9, breaker));
        site.deliver(&receiver, 1, events(first, 1), || receiver.count("good") == 1).await;
        site.end_delays().await;
        site.deliver(&receiver, 1, Vec::new(), || receiver.seen.lock().unwrap().len() == 3).await;
        site.deliver(&receiver, 1, events("other ", 10), || receiver.is_open() || receiver.count("other") == 10).await;
        assert_eq!(receiver.is_open(), is_open, "after {first}");
    }
}

#[tokio::test]
async fn a_job_with_one_attempt_is_never_excused() {
    let (site, receiver) = (Site::open().await, Receiver::with_attempts(1, one_that_stays_open()));
    site.deliver(&receiver, 1, events("bad good ", 5), || receiver.is_open() || receiver.count("good") == 5).await;
    assert_eq!(receiver.count("bad"), 3);
}

#[tokio::test]
async fn nothing_is_excused_once_the_window_after_the_success_is_over() {
    let (site, receiver) = (Site::open().await, Receiver::behind(one_that_stays_open().open_timeout(ms(300))));
    site.deliver(&receiver, 1, events("other good ", 1), || receiver.count("good") == 1).await;
    tokio::time::sleep(ms(400)).await;
    site.deliver(&receiver, 1, events("bad ", 5), || receiver.is_open() || receiver.count("bad") == 5).await;
    assert_eq!(receiver.count("bad"), 3);
}

#[tokio::test]
async fn a_lucky_probe_excuses_no_retry() {
    let site = Site::open().await;
    let earlier = Receiver::behind(one_that_stays_open().failures(100));
    site.deliver(&earlier, 1, events("bad ", 10), || earlier.count("bad") == 10).await;

    let receiver = Receiver::behind(one_that_stays_open().failures(1).reset_timeout(ms(2000)));
    assert!(call(&receiver.breaker, async || Err(Fault::Busy)).await.is_err());
    site.deliver(&receiver, 1, events("good ", 1), || receiver.count("good") == 1).await;
    site.end_delays().await;
    site.deliver(&receiver, 1, Vec::new(), || receiver.is_open() || receiver.count("bad") == 10).await;
    assert!(receiver.is_open() && receiver.count("bad") < 10);
}

#[tokio::test]
async fn a_job_that_has_not_failed_is_the_first_to_probe() {
    let site = Site::open().await;
    let earlier = Receiver::behind(one_that_stays_open().failures(100));
    site.deliver(&earlier, 1, events("bad ", 13), || earlier.count("bad") == 13).await;
    site.end_delays().await;

    // A process that has just started has seen no success.
    let receiver = Receiver::behind(CircuitBreaker::builder().reset_timeout(ms(4000)));
    let is_over = || receiver.count("good") == 1 || receiver.count("bad") > 3;
    site.deliver(&receiver, 1, events("good ", 1), is_over).await;
    assert_eq!(receiver.seen.lock().unwrap()[..4], ["bad", "bad", "bad", "good"]);
}

#[tokio::test]
async fn of_the_others_the_one_with_the_fewest_attempts_is() {
    let (site, receiver) = (Site::open().await, Receiver::with_attempts(30, one_that_stays_open().failures(1)));
    assert!(call(&receiver.breaker, async || Err(Fault::Busy)).await.is_err());
    for job in events("bad ", 3) {
        site.jobs.enqueue(job).await.unwrap();
    }
    let fail = "update river_job set metadata = jsonb_object('retry', jsonb_object('attempts', 13 - 4 * id))";
    sqlx::query(fail).execute(&site.pool).await.unwrap();
    let in_order = "select id from river_job where state = 'scheduled' order by scheduled_at";
    let in_order = async || sqlx::query_scalar::<_, i64>(in_order).fetch_all(&site.pool).await.unwrap();
    let worker = site.jobs.worker().add(Receiver::send_handler(receiver));
    worker.run(eventually("all are put off", async || in_order().await.len() == 3)).await.unwrap();
    assert_eq!(in_order().await, [3, 2, 1]);
}

#[tokio::test]
async fn the_jobs_that_have_waited_all_run_once_the_probe_has_closed_it() {
    for breaker in [CircuitBreaker::builder(), CircuitBreaker::builder().failure_rate(0.7).min_calls(3)] {
        let (site, receiver) =
            (Site::open().await, Receiver::behind(breaker.open_timeout(HOUR).reset_timeout(ms(3000))));
        site.deliver(&receiver, 1, events("bad ", 3), || receiver.is_open()).await;
        site.deliver(&receiver, 1, events("good ", 1), || receiver.count("good") == 1).await;
        // The refusals all come back before the first success does.
        let is_over = || receiver.is_open() || receiver.count("good") == 61;
        site.deliver(&receiver, 50, events("bad good good ", 30), is_over).await;
        assert_eq!((receiver.count("good"), receiver.is_open()), (61, false));
    }
}

#[tokio::test]
async fn a_job_that_meets_a_running_probe_is_not_put_off_until_the_next() {
    #[retryable(durable(name = "behind_probe"), repeatable = true, circuit_breaker = BREAKER)]
    async fn waiting() -> Result<(), Fault> {
        Ok(())
    }
    static BREAKER: LazyLock<CircuitBreaker> =
        LazyLock::new(|| CircuitBreaker::builder().failures(1).reset_timeout(ms(6000)).build().unwrap());
    let site = Site::open().await;
    site.jobs.enqueue(waiting()).await.unwrap();
    let read = "select max(unixepoch(scheduled_at, 'subsec') - unixepoch(attempted_at, 'subsec')) from river_job \
        where metadata ->> 'snoozes' > 0 and state <> 'running' and finalized_at is null";
    let put_off_by = async || sqlx::query_scalar::<_, Option<f64>>(read).fetch_one(&site.pool).await.unwrap();
    // The probe begins once the worker is running, so that it is still young when the job meets it.
    let probe = async {
        eventually("the worker is running", async || site.counts().await[2] == 1).await;
        assert!(call(&BREAKER, async || Err(Fault::Busy)).await.is_err());
        eventually("it is time to probe", async || BREAKER.retry_in() == Some(Duration::ZERO)).await;
        let until_put_off = async || {
            site.jobs.enqueue(waiting()).await.unwrap();
            let is_put_off =
                async || put_off_by().await.inspect(|seconds| assert!(*seconds < 4.0, "{seconds}")).is_some();
            eventually("the job is put off", is_put_off).await;
            Ok(())
        };
        call(&BREAKER, until_put_off).await.unwrap();
    };
    site.jobs.worker().add(waiting_handler()).run(probe).await.unwrap();
}
