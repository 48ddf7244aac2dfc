//! Workers that stop, or that have other functions than the jobs were made for.

use std::sync::{Arc, LazyLock};

use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use retry_durable::{JobState, Throttle, recover, retryable};
use tokio::{
    runtime::Handle,
    sync::{Notify, Semaphore},
    task::block_in_place,
};

use super::{Notes, Site};
use crate::{Fault, eventually, ms};

struct Slow {
    notes: Notes,
    started: Notify,
    go_on: Semaphore,
}

impl Slow {
    #[retryable(durable(name = "slow"), in_doubt = [], backoff(delay = 0), recover = Self::alert)]
    async fn work(&self, fails: bool) -> Result<(), Fault> {
        self.notes.add("body");
        self.started.notify_one();
        drop(self.go_on.acquire().await);
        if fails { Err(Fault::Busy) } else { Ok(()) }
    }

    #[recover]
    fn alert(&self) {
        self.notes.add("alert");
    }
}

#[tokio::test]
async fn at_shutdown_a_running_attempt_finishes_and_nothing_else_starts() {
    for (fails, counts) in [(false, [1, 0, 1, 0, 0]), (true, [2, 0, 0, 0, 0])] {
        let slow = Arc::new(Slow { notes: Notes::default(), started: Notify::new(), go_on: Semaphore::new(0) });
        let site = Site::open().await;
        for _ in 0..2 {
            site.jobs.enqueue(Slow::work(fails)).await.unwrap();
        }
        let worker = site.jobs.worker().concurrency(1).add(Slow::work_handler(Arc::clone(&slow)));
        let shutdown = async {
            slow.started.notified().await;
            let slow = Arc::clone(&slow);
            tokio::spawn(async move {
                tokio::time::sleep(ms(200)).await;
                slow.go_on.add_permits(1);
            });
        };
        worker.run(shutdown).await.unwrap();
        assert_eq!((slow.notes.take(), site.counts().await), (vec!["body".to_owned()], counts));
    }
}

impl Slow {
    #[retryable(durable(name = "in_line"), in_doubt = [], max_attempts = 1, throttle = ONE_AT_A_TIME, recover = Self::alert)]
    async fn in_line(&self) -> Result<(), Fault> {
        self.notes.add("body");
        self.started.notify_one();
        drop(self.go_on.acquire().await);
        Err(Fault::Busy)
    }
}

static ONE_AT_A_TIME: LazyLock<Throttle> = LazyLock::new(|| Throttle::builder().max_concurrent(1).build().unwrap());

#[tokio::test]
async fn a_job_that_was_fetched_starts_no_body_once_its_worker_is_dropped_and_a_stale_run_no_fallback() {
    let slow = Arc::new(Slow { notes: Notes::default(), started: Notify::new(), go_on: Semaphore::new(0) });
    let site = Site::open().await;
    for _ in 0..2 {
        site.jobs.enqueue(Slow::in_line()).await.unwrap();
    }
    tokio::select! {
        _ = site.jobs.worker().add(Slow::in_line_handler(Arc::clone(&slow))).run(std::future::pending::<()>()) => unreachable!(),
        () = slow.started.notified() => {}
    }
    // As if another worker had been given both jobs.
    sqlx::query("update river_job set attempt = attempt + 1").execute(&site.pool).await.unwrap();
    slow.go_on.add_permits(2);
    eventually("both runs have ended", async || Arc::strong_count(&slow) == 1).await;
    assert_eq!(slow.notes.take(), ["body"]);
}

impl Slow {
    #[retryable(durable(name = "frozen"), repeatable = true, attempt_timeout = "1m", max_attempts = self.freeze())]
    async fn frozen(&self) -> Result<(), Fault> {
        self.notes.add("body");
        Ok(())
    }

    /// An option is read after the job has been fetched, and before its body.
    fn freeze(&self) -> u32 {
        self.started.notify_one();
        block_in_place(|| drop(Handle::current().block_on(self.go_on.acquire())));
        3
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_that_was_frozen_starts_a_body_only_if_it_still_has_the_job() {
    for (later_runs, bodies) in [(0, 1), (1, 0)] {
        let slow = Arc::new(Slow { notes: Notes::default(), started: Notify::new(), go_on: Semaphore::new(0) });
        let site = Site::open().await;
        site.jobs.enqueue(Slow::frozen()).await.unwrap();
        let worker = site.jobs.worker().add(Slow::frozen_handler(Arc::clone(&slow)));
        let thawing = async {
            slow.started.notified().await;
            let rescue = sqlx::query("update river_job set attempt = attempt + $1").bind(later_runs);
            rescue.execute(&site.pool).await.unwrap();
            tokio::time::sleep(ms(3100)).await;
            slow.go_on.add_permits(1);
            // The test and the handler hold it, and so does a run.
            eventually("the run has ended", async || Arc::strong_count(&slow) == 2).await;
        };
        worker.run(thawing).await.unwrap();
        assert_eq!(slow.notes.take().len(), bodies);
    }
}

mod first {
    #[retry_durable::retryable(durable(name = "mail"), repeatable = true)]
    pub async fn mail(_to: String, _copy: Option<u32>) -> std::io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn arguments_can_change_between_deployments_and_a_job_that_no_longer_fits_is_dead_with_the_cause() {
    macro_rules! deployed {
        ($($parameter:tt)*) => {{
            #[allow(dead_code, reason = "only its handler is used")]
            mod next {
                #[retry_durable::retryable(durable(name = "mail"), repeatable = true)]
                pub async fn mail($($parameter)*) -> std::io::Result<()> {
                    Ok(())
                }
            }
            next::mail_handler()
        }};
    }
    let site = Site::open().await;
    let cases = [
        (deployed!(_subject: Option<String>, _to: String), None),
        (deployed!(_to: String, _subject: String), Some("the job has no argument `subject`")),
        (deployed!(_to: u32), Some("`to` cannot be read as a `u32`")),
        (deployed!(), Some("the function has no argument `to`")),
    ];
    for (handler, cause) in cases {
        site.run([first::mail("secret".to_owned(), None)], handler).await;
        let dead = site.listed(JobState::Dead).await.pop();
        assert_eq!(dead.is_some(), cause.is_some());
        if let Some((dead, cause)) = dead.zip(cause) {
            assert!(dead.errors[0].contains(cause) && !dead.errors[0].contains("secret"), "{dead:?}");
            site.jobs.retry(dead.id).await.unwrap();
            site.run([], first::mail_handler()).await;
        }
    }
    assert_eq!(site.counts().await, [0, 0, 4, 0, 0]);
}

#[tokio::test]
async fn a_job_with_no_handler_is_left_for_another_worker_and_its_age_is_reported() {
    let (site, recorder) = (Site::open().await, DebuggingRecorder::new());
    let (slow, _recording) = (
        Slow { notes: Notes::default(), started: Notify::new(), go_on: Semaphore::new(0) },
        metrics::set_default_local_recorder(&recorder),
    );
    site.jobs.enqueue(first::mail("ann".to_owned(), Some(1))).await.unwrap();
    tokio::time::sleep(ms(300)).await;
    let is_reported = async || {
        let all = recorder.snapshotter().snapshot().into_vec();
        all.iter().any(|(key, _, _, age)| {
            key.key().name() == "retry_oldest_due_job_seconds" && matches!(age, DebugValue::Gauge(age) if age.0 >= 0.25)
        })
    };
    let worker = site.jobs.worker().add(Slow::work_handler(slow.into()));
    worker.run(eventually("its age is reported", is_reported)).await.unwrap();
    assert_eq!(site.counts().await, [1, 0, 0, 0, 0]);

    let twice = site.jobs.worker().add(first::mail_handler()).add(first::mail_handler());
    assert!(twice.run_to_end().await.unwrap_err().to_string().contains("two handlers have the name `mail`"));
    site.run([], first::mail_handler()).await;
    assert_eq!(site.counts().await, [0, 0, 1, 0, 0]);
}

#[tokio::test]
async fn a_job_that_is_long_overdue_is_logged() {
    #[retryable(durable(name = "other"), repeatable = true)]
    async fn other() -> Result<(), Fault> {
        Ok(())
    }
    let (site, log) = (Site::open().await, tempfile::NamedTempFile::new().unwrap());
    let _listening = crate::listening::listen(tracing_subscriber::fmt().with_writer(log.reopen().unwrap()).finish());
    site.jobs.enqueue(first::mail("ann".to_owned(), None)).await.unwrap();
    sqlx::query("update river_job set scheduled_at = '2020-01-01 00:00:00.000'").execute(&site.pool).await.unwrap();
    let is_logged = async || std::fs::read_to_string(&log).unwrap().contains("a job is overdue");
    site.jobs.worker().add(other_handler()).run(eventually("it is logged", is_logged)).await.unwrap();
    assert_eq!(site.counts().await, [1, 0, 0, 0, 0]);
}
