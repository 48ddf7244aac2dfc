//! Jobs that are turned away: when they ask again, which goes first, and what is logged.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use retry_durable::{CircuitBreaker, Throttle, retryable};

use super::Site;
use crate::{Fault, eventually, ms};

const DAY: Duration = Duration::from_hours(24);

struct Service {
    breaker: CircuitBreaker,
    throttle: Throttle,
    timeout: Duration,
    attempts_seen: Mutex<Vec<u32>>,
}

impl Service {
    /// Its breaker is held open, and once reset it opens again at the first failure.
    fn with_timeout(timeout: Duration) -> Arc<Self> {
        let breaker = CircuitBreaker::builder().failures(1).reset_timeout(ms(10_000)).build().unwrap();
        breaker.force_open();
        Self::behind(breaker, timeout)
    }

    fn behind(breaker: CircuitBreaker, timeout: Duration) -> Arc<Self> {
        let throttle = Throttle::builder().max_concurrent(1).build().unwrap();
        Arc::new(Self { breaker, throttle, timeout, attempts_seen: Mutex::default() })
    }

    #[retryable(
        durable(name = "send"),
        repeatable = true,
        max_attempts = unlimited,
        timeout = self.timeout,
        backoff(delay = 0),
        circuit_breaker = self.breaker,
    )]
    async fn send(&self) -> Result<(), Fault> {
        self.attempts_seen.lock().unwrap().push(0);
        Err(Fault::Busy)
    }

    #[retryable(durable(name = "queue"), repeatable = true, timeout = self.timeout, throttle = self.throttle, context = ctx)]
    async fn queue_up(&self) -> Result<(), Fault> {
        self.attempts_seen.lock().unwrap().push(ctx.attempt());
        tokio::time::sleep(ms(10)).await;
        Ok(())
    }

    fn attempts_seen(&self) -> Vec<u32> {
        self.attempts_seen.lock().unwrap().clone()
    }
}

impl Site {
    async fn with_one_job() -> Self {
        let site = Self::open().await;
        site.jobs.enqueue(Service::send()).await.unwrap();
        site
    }

    /// Makes 2,000 of the one job. At 20 a second, they take 100 s to come back.
    async fn make_crowd(&self) {
        let copy = "with recursive copies (n) as (select 2 union all select n + 1 from copies where n < 2000) \
            insert into river_job (kind, max_attempts, queue, args, metadata) \
            select kind, max_attempts, queue, args, metadata from river_job, copies";
        sqlx::query(copy).execute(&self.pool).await.unwrap();
    }

    /// Has each job run at least this many more times, without its waits. Gives the longest of their last waits, in seconds.
    async fn ask(&self, service: &Arc<Service>, times: i64) -> f64 {
        const RUNS: &str = "select min(coalesce(metadata ->> 'snoozes', 0)) from river_job";
        const END_WAITS: &str = "update river_job set state = 'available', scheduled_at = '2020-01-01 00:00:00.000' \
            where state <> 'running' and scheduled_at > '2021' and coalesce(metadata ->> 'snoozes', 0) < $1";
        const LONGEST: &str =
            "select max(unixepoch(scheduled_at, 'subsec') - unixepoch(attempted_at, 'subsec')) from river_job";
        let runs = async || sqlx::query_scalar::<_, i64>(RUNS).fetch_one(&self.pool).await.unwrap();
        let goal = runs().await + times;
        let have_asked = async || {
            sqlx::query(END_WAITS).bind(goal).execute(&self.pool).await.unwrap();
            runs().await >= goal
        };
        let worker = self.jobs.worker().concurrency(500).add(Service::send_handler(Arc::clone(service)));
        worker.run(eventually("the jobs have asked", have_asked)).await.unwrap();
        sqlx::query_scalar(LONGEST).fetch_one(&self.pool).await.unwrap()
    }
}

#[tokio::test]
async fn only_a_crowd_that_has_been_turned_away_often_is_spaced_out() {
    let service = Service::with_timeout(DAY);
    let site = Site::with_one_job().await;
    site.make_crowd().await;
    let for_new_crowd = site.ask(&service, 1).await;

    let site = Site::with_one_job().await;
    let for_one_job = site.ask(&service, 30).await;
    // If an attempt were to shorten its waits, the job that has probed would be the first to probe again.
    service.breaker.reset();
    site.ask(&service, 2).await;
    assert_eq!(service.attempts_seen().len(), 1);
    service.breaker.force_open();
    site.make_crowd().await;
    let for_old_crowd = site.ask(&service, 1).await;
    assert!(for_new_crowd < 30.0 && for_one_job < 30.0, "{for_new_crowd} and {for_one_job}");
    assert!((60.0..130.0).contains(&for_old_crowd), "{for_old_crowd}");
}

#[tokio::test]
async fn that_takes_no_more_than_a_tenth_of_what_is_left_of_a_timeout() {
    // A first attempt runs however late it is, so a `timeout` that has passed shortens no wait.
    for (timeout, expected) in [(300_000, 15.0..45.0), (1, 60.0..130.0)] {
        let (site, service) = (Site::with_one_job().await, Service::with_timeout(ms(timeout)));
        let postpone_often = r#"update river_job set metadata = jsonb('{"retry":{"postponements":4000000000}}')"#;
        sqlx::query(postpone_often).execute(&site.pool).await.unwrap();
        site.make_crowd().await;
        let longest = site.ask(&service, 1).await;
        assert!(expected.contains(&longest), "{longest} with {timeout} ms");
    }
}

#[tokio::test]
async fn at_a_throttle_a_retry_gives_way_for_ten_times_as_long_as_it_took_to_fail() {
    let soon = Duration::from_mins(30);
    for (timeout, minutes_due, gives_way) in [(DAY, 0, true), (DAY, 11, false), (soon, 0, false)] {
        let (site, service) = (Site::open().await, Service::with_timeout(timeout));
        for _ in 0..40 {
            site.jobs.enqueue(Service::queue_up()).await.unwrap();
        }
        let hang_once = "update river_job set metadata = jsonb_object('retry', \
            jsonb_object('attempts', 1, 'run_ms', 60000, 'due_ms', (unixepoch() - 60 * $1) * 1000)) where id <= 20";
        sqlx::query(hang_once).bind(minutes_due).execute(&site.pool).await.unwrap();
        site.run([], Service::queue_up_handler(Arc::clone(&service))).await;
        let seen = service.attempts_seen();
        let early_retries = seen[..20].iter().filter(|attempt| **attempt == 2).count();
        assert_eq!((seen.len(), early_retries < 10), (40, gives_way), "{seen:?}");
    }
}

#[tokio::test]
async fn how_long_it_took_is_stored() {
    #[retryable(durable(name = "hang"), repeatable = true, attempt_timeout = "300ms", max_attempts = 2)]
    async fn hang() -> Result<(), Fault> {
        std::future::pending().await
    }
    let site = Site::open().await;
    site.run([hang()], hang_handler()).await;
    let took = sqlx::query_scalar::<_, i64>("select metadata ->> '$.retry.run_ms' from river_job");
    assert!((300..60_000).contains(&took.fetch_one(&site.pool).await.unwrap()));
}

#[tokio::test]
async fn one_that_is_put_off_for_long_is_logged() {
    let (site, log) = (Site::with_one_job().await, tempfile::NamedTempFile::new().unwrap());
    let _listening = crate::listening::listen(tracing_subscriber::fmt().with_writer(log.reopen().unwrap()).finish());
    let is_logged = async || std::fs::read_to_string(&log).unwrap().contains("a job is held up");
    let breaker = CircuitBreaker::builder().failures(1).reset_timeout(DAY).build().unwrap();
    let service = Service::behind(breaker, 2 * DAY);
    site.jobs
        .worker()
        .add(Service::send_handler(Arc::clone(&service)))
        .run(eventually("it is logged", is_logged))
        .await
        .unwrap();
    assert_eq!(service.attempts_seen().len(), 1);
}
