//! The options of a job mean what they do for any call.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use retry_durable::{
    CircuitBreaker, CircuitChange, CircuitState, JobError, JobState, RetryBudget, RetryContext, RetryListener,
    RetryTemplate, Throttle, enable_retry, matcher, recover, retryable,
};

use super::{Connection, Notes, Site};
use crate::{Fault, ms};

impl RetryListener for Notes {
    fn on_wait(&self, _: &RetryContext, wait: Duration) {
        self.add(format!("{wait:?}"));
    }

    fn on_circuit_change(&self, change: &CircuitChange<'_>) {
        self.add(change.breaker());
    }
}

fn play(script: &str, attempt: u32) -> Result<(), Fault> {
    match script.split(' ').nth(attempt as usize - 1).unwrap_or("busy") {
        "ok" => Ok(()),
        "slow" => Err(Fault::SlowDown),
        "refused" => Err(Fault::Refused),
        "silent" => Err(Fault::NoAnswer),
        "panic" => panic!("the secret"),
        _ => Err(Fault::Busy),
    }
}

#[enable_retry]
impl Notes {
    #[retryable(
        durable(name = "sign"),
        include = [Fault::Busy, Fault::SlowDown],
        in_doubt = Fault::NoAnswer,
        retry_after = |error| matches!(error, Fault::SlowDown).then_some(ms(30_000)),
        backoff(delays = ["5s", "5m", "2h"]),
        listeners = [*self],
        context = ctx,
    )]
    async fn sign(&self, script: String) -> Result<(), Fault> {
        self.add(format!("{} after {} errors", ctx.attempt(), ctx.errors().len()));
        play(&script, ctx.attempt())
    }

    #[recover]
    async fn alert(&self, error: Fault, script: String) -> Result<(), Fault> {
        self.add(format!("alert: {error}"));
        if script.ends_with("unmended") { Err(Fault::SlowDown) } else { Ok(()) }
    }
}

#[tokio::test]
async fn it_is_retried_by_its_matchers_and_its_backoff_and_then_has_its_fallback() {
    let (site, notes) = (Site::open().await, Notes::new());
    let cases: [(_, &[_], _); 5] = [
        ("ok", &["1 after 0 errors"], [0, 0, 1, 0, 0]),
        ("slow ok", &["1 after 0 errors", "30s", "2 after 1 errors"], [0, 0, 2, 0, 0]),
        (
            "busy",
            &[
                "1 after 0 errors",
                "5s",
                "2 after 1 errors",
                "300s",
                "3 after 2 errors",
                "7200s",
                "4 after 3 errors",
                "alert: busy",
            ],
            [0, 0, 3, 0, 0],
        ),
        ("silent", &["1 after 0 errors"], [0, 0, 3, 0, 1]),
        ("panic", &["1 after 0 errors"], [0, 0, 3, 0, 2]),
    ];
    for (script, expected, counts) in cases {
        site.run([Notes::sign(script.to_owned())], Notes::sign_handler(Arc::clone(&notes))).await;
        assert_eq!((notes.take(), site.counts().await), (expected.iter().map(ToString::to_string).collect(), counts));
    }
    assert_eq!(site.listed(JobState::Done).await.iter().map(|job| job.attempts).collect::<Vec<_>>(), [1, 2, 4]);
    assert_eq!(site.listed(JobState::InDoubt).await[1].errors, ["the attempt panicked", "the attempt timed out"]);
}

#[tokio::test]
async fn a_dead_job_keeps_its_errors_as_a_log_has_them_until_it_is_retried_or_discarded() {
    let (site, notes) = (Site::open().await, Notes::new());
    site.run([Notes::sign("busy refused unmended".to_owned())], Notes::sign_handler(Arc::clone(&notes))).await;
    let [dead] = &site.listed(JobState::Dead).await[..] else { panic!("{:?}", site.counts().await) };
    assert_eq!(
        (&*dead.name, dead.attempts, dead.argument("script")),
        ("sign", 2, Some("busy refused unmended".to_owned()))
    );
    assert!(dead.errors.len() == 3 && dead.errors[2] == "slow down", "{dead:?}");
    assert!(!format!("{dead:?}").contains("secret") && !format!("{dead:?}").contains("unmended"), "{dead:?}");

    let first = notes.take();
    site.jobs.retry(dead.id).await.unwrap();
    assert!(matches!(site.jobs.discard(dead.id).await, Err(JobError::NotParked(_))));
    site.run([], Notes::sign_handler(Arc::clone(&notes))).await;
    assert_eq!(notes.take(), first);
    site.jobs.discard(dead.id).await.unwrap();
    assert!(matches!(site.jobs.retry(dead.id).await, Err(JobError::NotParked(_))) && site.counts().await == [0; 5]);
}

#[tokio::test]
async fn timeout_counts_from_the_enqueue_and_the_first_attempt_always_runs() {
    #[retryable(durable(name = "day"), repeatable = true, max_attempts = unlimited, timeout = "1d", backoff(delay = "5h"))]
    async fn for_a_day() -> Result<(), Fault> {
        Err(Fault::Busy)
    }
    #[retryable(durable(name = "late"), repeatable = true, timeout = "1ms")]
    async fn late() -> Result<(), Fault> {
        tokio::time::sleep(ms(20)).await;
        Ok(())
    }
    #[retryable(durable(name = "hung"), repeatable = true, attempt_timeout = "20ms", recover = hang)]
    async fn hung() -> Result<(), Fault> {
        std::future::pending().await
    }
    #[recover]
    async fn hang() -> Result<(), Fault> {
        std::future::pending().await
    }
    let site = Site::open().await;
    site.run([for_a_day(), late(), hung()], for_a_day_handler()).await;
    site.run([], late_handler()).await;
    site.run([], hung_handler()).await;
    let dead = site.listed(JobState::Dead).await;
    assert_eq!(
        (dead.iter().map(|job| job.attempts).collect::<Vec<_>>(), site.counts().await),
        (vec![5, 3], [0, 0, 1, 2, 0])
    );
    assert!(dead[1].errors[3].contains("the fallback has run past"), "{dead:?}");
}

#[tokio::test]
async fn an_open_breaker_and_a_throttle_postpone_a_job_and_use_no_attempt() {
    static BREAKER: LazyLock<CircuitBreaker> =
        LazyLock::new(|| CircuitBreaker::builder().failures(1).reset_timeout(ms(1500)).build().unwrap());
    static THROTTLE: LazyLock<Throttle> = LazyLock::new(|| Throttle::builder().max_concurrent(1).build().unwrap());
    #[retryable(durable(name = "broken"), repeatable = true, max_attempts = 2, circuit_breaker = BREAKER, context = ctx)]
    async fn broken() -> Result<(), Fault> {
        play("busy ok", ctx.attempt())
    }
    #[retryable(durable(name = "crowded"), repeatable = true, max_attempts = 1, throttle = THROTTLE)]
    async fn crowded() -> Result<(), Fault> {
        tokio::time::sleep(ms(1200)).await;
        Ok(())
    }
    let site = Site::open().await;
    tokio::join!(site.run([broken()], broken_handler()), site.run([crowded(), crowded()], crowded_handler()));
    let postponed = "select count(*) from river_job where cast(metadata ->> 'snoozes' as integer) > 0";
    assert_eq!(
        (site.counts().await, sqlx::query_scalar(postponed).fetch_one(&site.pool).await.unwrap()),
        ([0, 0, 3, 0, 0], 2_i64)
    );
}

impl Notes {
    #[retryable(
        durable(name = "guarded"),
        repeatable = true,
        max_attempts = 1,
        circuit_breaker(failures = 1, per = ()),
        listeners = [*self],
    )]
    async fn deliver(&self) -> Result<(), Fault> {
        Err(Fault::Busy)
    }
}

#[tokio::test]
async fn a_jobs_own_breaker_has_the_jobs_name() {
    let (site, notes) = (Site::open().await, Notes::new());
    site.run([Notes::deliver()], Notes::deliver_handler(Arc::clone(&notes))).await;
    assert_eq!(notes.take(), ["guarded"]);
}

#[tokio::test]
async fn a_wait_in_the_queue_ages_a_breakers_window_only_up_to_a_success() {
    struct Receiver(CircuitBreaker);

    impl Receiver {
        #[retryable(durable(name = "queued"), repeatable = true, max_attempts = 1, circuit_breaker = self.0)]
        async fn send(&self, script: String) -> Result<(), Fault> {
            play(&script, 1)
        }
    }
    for (between, expected) in [(None, CircuitState::Open), (Some("ok"), CircuitState::Closed)] {
        let (site, breaker) = (Site::open().await, CircuitBreaker::builder().failures(2).open_timeout(ms(200)));
        let receiver = Arc::new(Receiver(breaker.build().unwrap()));
        site.run([Receiver::send("busy".to_owned())], Receiver::send_handler(Arc::clone(&receiver))).await;
        for script in between.into_iter().chain(["busy"]) {
            site.jobs.enqueue(Receiver::send(script.to_owned())).await.unwrap();
        }
        let queue_since_the_first = "update river_job set created_at = (select min(created_at) from river_job)";
        sqlx::query(queue_since_the_first).execute(&site.pool).await.unwrap();
        tokio::time::sleep(ms(500)).await;
        site.jobs
            .worker()
            .concurrency(1)
            .add(Receiver::send_handler(Arc::clone(&receiver)))
            .run_to_end()
            .await
            .unwrap();
        assert_eq!(receiver.0.state(), expected);
    }
}

#[tokio::test]
async fn a_job_obeys_a_hint_of_up_to_a_day() {
    #[retryable(durable(name = "told"), repeatable = true, retry_after = |_| Some(ms(hours * 3_600_000)), context = ctx)]
    async fn told(hours: u64) -> Result<(), Fault> {
        play("slow ok", ctx.attempt())
    }
    let site = Site::open().await;
    site.run([told(1), told(25)], told_handler()).await;
    assert_eq!(site.counts().await, [0, 0, 1, 1, 0]);
}

struct Configured(RetryTemplate<Fault>);

impl Configured {
    #[retryable(durable(name = "configured"), template = self.0, context = ctx)]
    async fn send(&self, script: String) -> Result<(), Fault> {
        play(&script, ctx.attempt())
    }
}

#[tokio::test]
async fn a_template_gives_the_options_and_one_that_a_job_cannot_have_leaves_it_dead() {
    let (site, base) = (Site::open().await, RetryTemplate::for_errors::<Fault>);
    let cases = [
        (base().max_attempts(5).attempt_timeout(ms(60_000)).in_doubt(matcher!(Fault => Fault::NoAnswer)), 5, "busy"),
        (base(), 0, "`durable` must know what to do"),
        (base().repeatable(true).budget(RetryBudget::default()), 0, "`budget` cannot be combined with `durable`"),
    ];
    for (template, attempts, error) in cases {
        let handler = Configured::send_handler(Arc::new(Configured(template.build().unwrap())));
        site.run([Configured::send("busy".to_owned())], handler).await;
        let dead = site.listed(JobState::Dead).await.pop().unwrap();
        assert!(dead.attempts == attempts && dead.errors[0].contains(error), "{dead:?}");
    }
}

#[tokio::test]
async fn with_a_transaction_only_the_attempt_that_completes_the_job_writes() {
    #[retryable(durable(name = "book", transaction = tx), max_attempts = 5, context = ctx)]
    async fn book(tx: &mut Connection, order: i64) -> Result<(), Fault> {
        sqlx::query("insert into ledger values ($1)").bind(order).execute(&mut *tx).await?;
        play("busy busy panic busy ok", ctx.attempt())
    }
    let site = Site::open().await;
    site.run((0..20).map(book), book_handler()).await;
    assert_eq!((site.counts().await, site.ledger().await), ([0, 0, 20, 0, 0], (0..20).collect()));
    assert!(site.listed(JobState::Done).await.iter().all(|job| job.attempts >= 4));
}

#[retryable(in_doubt = Fault::NoAnswer)]
async fn charge() -> Result<(), Fault> {
    Err(Fault::NoAnswer)
}

impl Notes {
    #[retryable(durable(name = "order", transaction = _tx), recover = [Self::of_any, Self::of_silence])]
    async fn order(&self, _tx: &mut Connection) -> Result<(), Fault> {
        charge().await
    }
    #[recover]
    fn of_any(&self, _: &Fault) {
        self.add("any");
    }
    #[recover(Fault::NoAnswer)]
    fn of_silence(&self) {
        self.add("silence");
    }
}

#[tokio::test]
async fn a_call_inside_that_ends_in_doubt_parks_the_job_and_reaches_only_a_fallback_that_names_it() {
    let (site, notes) = (Site::open().await, Notes::new());
    site.run([Notes::order()], Notes::order_handler(Arc::clone(&notes))).await;
    assert_eq!((notes.take(), site.counts().await), (vec!["silence".to_owned()], [0, 0, 0, 0, 1]));
}

#[tokio::test]
async fn a_panic_after_such_a_call_parks_it_too() {
    #[retryable(durable(name = "order", transaction = _tx))]
    async fn order(_tx: &mut Connection) -> Result<(), Fault> {
        charge().await.expect("the gateway answers");
        Ok(())
    }
    let site = Site::open().await;
    site.run([order()], order_handler()).await;
    assert_eq!((site.listed(JobState::InDoubt).await[0].errors.len(), site.counts().await), (1, [0, 0, 0, 0, 1]));
}

#[tokio::test]
async fn a_job_that_is_retried_by_hand_has_its_whole_timeout_again() {
    #[retryable(durable(name = "day"), repeatable = true, max_attempts = unlimited, timeout = "1d", backoff(delay = "10h"))]
    async fn for_a_day() -> Result<(), Fault> {
        Err(Fault::Busy)
    }
    let site = Site::open().await;
    site.run([for_a_day()], for_a_day_handler()).await;
    site.jobs.retry(site.listed(JobState::Dead).await[0].id).await.unwrap();
    site.run([], for_a_day_handler()).await;
    assert_eq!(site.listed(JobState::Dead).await[0].attempts, 3);
}

impl Notes {
    #[retryable(durable(name = "unkeyed"), repeatable = true, max_attempts = 2, context = ctx)]
    async fn unkeyed(&self) -> Result<(), Fault> {
        self.add(ctx.idempotency_key().unwrap());
        Err(Fault::Busy)
    }

    #[retryable(durable(name = "placed", key = order), repeatable = true, context = ctx)]
    async fn placed(&self, order: u64) -> Result<(), Fault> {
        self.add(ctx.idempotency_key().unwrap());
        Ok(())
    }

    /// It fails while the test has its row locked.
    #[retryable(durable(name = "held_up"), repeatable = true, max_attempts = 1, recover = Self::note_busy)]
    async fn held_up(&self) -> Result<(), Fault> {
        self.add("began");
        tokio::time::sleep(ms(1000)).await;
        Err(Fault::Busy)
    }

    #[recover(Fault::Busy)]
    fn note_busy(&self) {
        self.add("busy");
    }
}

#[tokio::test]
async fn the_key_that_a_body_passes_on_has_the_name_in_it() {
    let (site, notes) = (Site::open().await, Notes::new());
    site.run([Notes::placed(7)], Notes::placed_handler(notes.clone())).await;
    assert_eq!(notes.take(), ["placed:7"]);
}

#[tokio::test]
async fn with_no_key_it_is_the_same_in_each_attempt_and_differs_between_databases() {
    let notes = Notes::new();
    for site in [Site::open().await, Site::open().await] {
        site.run([Notes::unkeyed()], Notes::unkeyed_handler(notes.clone())).await;
    }
    let keys = notes.take();
    assert!(keys[0] == keys[1] && keys[1] != keys[2] && keys[2].starts_with("unkeyed-1-"), "{keys:?}");
}

#[tokio::test]
async fn a_fallback_gets_its_own_error_after_a_slow_write() {
    let (site, notes) = (Site::open().await, Notes::new());
    let holding_up = async {
        crate::eventually("it has begun", async || notes.take() == ["began"]).await;
        let mut transaction = site.pool.begin().await.unwrap();
        sqlx::query("update river_job set priority = 2").execute(&mut *transaction).await.unwrap();
        tokio::time::sleep(ms(5000)).await;
    };
    tokio::join!(site.run([Notes::held_up()], Notes::held_up_handler(notes.clone())), holding_up);
    assert_eq!((notes.take(), site.counts().await), (vec!["busy".to_owned()], [0, 0, 1, 0, 0]));
}
