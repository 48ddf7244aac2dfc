//! A job that is turned away again and again asks less and less often, since each time writes to the database.

use std::{sync::Arc, time::Duration};

use retry_durable::{CircuitBreaker, JobState, retryable};

use super::Site;
use crate::{Fault, eventually};

/// It fails, and then turns all jobs away.
struct Service {
    breaker: CircuitBreaker,
    timeout: Duration,
}

impl Service {
    fn with_timeout(timeout: Duration) -> Arc<Self> {
        Arc::new(Self { breaker: CircuitBreaker::default(), timeout })
    }

    #[retryable(
        durable(name = "event"),
        repeatable = true,
        max_attempts = unlimited,
        timeout = self.timeout,
        backoff(delay = 0),
        circuit_breaker = self.breaker,
    )]
    async fn send(&self) -> Result<(), Fault> {
        self.breaker.force_open();
        Err(Fault::Busy)
    }
}

impl Site {
    /// Has each job run at least this many more times, without its waits. Gives the shortest and the longest of the last, in seconds.
    async fn ask(&self, service: &Arc<Service>, times: i64) -> (f64, f64) {
        const RUNS: &str = "select min(coalesce(metadata ->> 'snoozes', 0)) from river_job";
        const END_WAITS: &str = "update river_job set state = 'available', scheduled_at = created_at \
            where state <> 'running' and coalesce(metadata ->> 'snoozes', 0) < $1";
        const WAITS: &str = "select min(wait), max(wait) from \
            (select unixepoch(scheduled_at, 'subsec') - unixepoch(attempted_at, 'subsec') as wait from river_job)";
        let runs = async || sqlx::query_scalar::<_, i64>(RUNS).fetch_one(&self.pool).await.unwrap();
        let goal = runs().await + times;
        let have_asked = async || {
            sqlx::query(END_WAITS).bind(goal).execute(&self.pool).await.unwrap();
            runs().await >= goal
        };
        let worker = self.jobs.worker().add(Service::send_handler(Arc::clone(service)));
        worker.run(eventually("the jobs have asked", have_asked)).await.unwrap();
        sqlx::query_as(WAITS).fetch_one(&self.pool).await.unwrap()
    }
}

#[tokio::test]
async fn the_waits_grow_up_to_a_limit_and_spread_the_jobs_out() {
    // A first attempt runs however late it is, so `timeout` shortens none of these.
    let (site, service) = (Site::open().await, Service::with_timeout(Duration::from_millis(1)));
    service.breaker.force_open();
    for _ in 0..20 {
        site.jobs.enqueue(Service::send()).await.unwrap();
    }
    let (shortest, longest) = site.ask(&service, 1).await;
    assert!(shortest > 0.99 && longest < 60.0, "{shortest} to {longest}");
    let (shortest, longest) = site.ask(&service, 35).await;
    assert!(shortest > 240.0 && longest < 600.0 && longest - shortest > 60.0, "{shortest} to {longest}");
}

#[tokio::test]
async fn an_attempt_starts_them_afresh() {
    let (site, service) = (Site::open().await, Service::with_timeout(Duration::from_hours(24)));
    service.breaker.force_open();
    site.jobs.enqueue(Service::send()).await.unwrap();
    assert!(site.ask(&service, 30).await.0 > 240.0);
    service.breaker.reset();
    let (wait, _) = site.ask(&service, 2).await;
    assert_eq!((site.listed(JobState::Waiting).await[0].attempts, wait < 60.0), (1, true), "{wait}");
}

#[tokio::test]
async fn a_job_that_has_failed_asks_again_before_its_timeout() {
    let (site, service) = (Site::open().await, Service::with_timeout(Duration::from_mins(5)));
    site.jobs.enqueue(Service::send()).await.unwrap();
    let (wait, _) = site.ask(&service, 31).await;
    assert!((20.0..200.0).contains(&wait), "{wait}");
}
