//! Workers that are killed or frozen. A rescue takes 20 s of real time, so the cases run side by side.

use std::{future::pending, sync::Arc};

use retry_durable::{JobState, recover, retryable};
use tokio::time::sleep;

use super::{
    Connection,
    process::{Notebook, Workshop, now, run_if_worker},
};
use crate::{Fault, eventually, ms};

struct Desk {
    notebook: Arc<Notebook>,
    is_first: bool,
}

impl Desk {
    #[retryable(durable(name = "soon"), in_doubt = [], backoff(delay = "3s"), context = ctx)]
    async fn soon(&self) -> Result<(), Fault> {
        self.fail_once("soon", ctx.attempt())
    }

    #[retryable(durable(name = "later"), in_doubt = [], backoff(delay = "25s"), context = ctx)]
    async fn later(&self) -> Result<(), Fault> {
        self.fail_once("later", ctx.attempt())
    }

    fn fail_once(&self, name: &str, attempt: u32) -> Result<(), Fault> {
        self.notebook.add(&format!("{name} {attempt}"));
        if attempt == 1 { Err(Fault::Busy) } else { Ok(()) }
    }

    /// The first worker never ends it.
    async fn hang(&self, note: &str) -> Result<(), Fault> {
        self.notebook.add(note);
        if self.is_first { pending().await } else { Ok(()) }
    }

    #[retryable(durable(name = "repeated"), repeatable = true, attempt_timeout = "5s", context = ctx)]
    async fn repeated(&self) -> Result<(), Fault> {
        self.hang(&format!("repeated {}", ctx.attempt())).await
    }

    #[retryable(durable(name = "doubted"), in_doubt = [], attempt_timeout = "5s", recover = Self::alert)]
    async fn doubted(&self) -> Result<(), Fault> {
        self.hang("doubted").await
    }

    #[retryable(durable(name = "last"), repeatable = true, max_attempts = 1, attempt_timeout = "5s", recover = Self::report)]
    async fn last(&self) -> Result<(), Fault> {
        self.hang("last").await
    }

    #[retryable(durable(name = "failed"), repeatable = true, max_attempts = 1, attempt_timeout = "5s", recover = Self::alert)]
    async fn failed(&self) -> Result<(), Fault> {
        self.fail_once("failed", 1)
    }

    #[recover]
    async fn alert(&self, error: Fault) -> Result<(), Fault> {
        self.hang(&format!("alert: {error}")).await
    }

    #[recover]
    fn report(&self, error: &Fault) {
        self.notebook.add(&format!("report: {error}"));
    }

    /// The second worker is still running it when the first wakes, and fails.
    #[retryable(durable(name = "frozen"), repeatable = true, attempt_timeout = "5s", backoff(delay = 0), context = ctx)]
    async fn frozen(&self) -> Result<(), Fault> {
        self.notebook.add(&format!("frozen {}", ctx.attempt()));
        sleep(ms(3000)).await;
        if self.is_first { Err(Fault::Busy) } else { Ok(()) }
    }

    #[retryable(durable(name = "booked", transaction = tx), attempt_timeout = "5s", backoff(delay = 0))]
    async fn booked(&self, tx: &mut Connection) -> Result<(), Fault> {
        sqlx::query("insert into ledger values (1)").execute(tx).await?;
        self.notebook.add("booked");
        sleep(ms(3000)).await;
        Ok(())
    }
}

fn texts(workshop: &Workshop, prefix: &str) -> Vec<String> {
    workshop.notes(prefix).into_iter().map(|(_, note)| note).collect()
}

async fn a_restart_during_a_delay(workshop: Workshop) {
    let (jobs, worker) = (&workshop.site.jobs, workshop.start("first"));
    for job in [Desk::soon(), Desk::later()] {
        jobs.enqueue(job).await.unwrap();
    }
    let have_failed =
        async || workshop.site.listed(JobState::Waiting).await.iter().filter(|job| job.attempts == 1).count() == 2;
    eventually("both have failed", have_failed).await;
    drop(worker);
    // The second worker is the leader when it is killed in its turn, shortly before the later job is due.
    let worker = workshop.start("second");
    sleep((workshop.notes("later")[0].0 + ms(22_000)).saturating_sub(now())).await;
    drop(worker);
    let _worker = workshop.start("second");
    eventually("both are done", async || workshop.site.counts().await[2] == 2).await;
    for (name, delay) in [("soon", 3000), ("later", 25_000)] {
        let [(first, _), (second, note)] = &workshop.notes(name)[..] else { panic!("{:?}", workshop.notes(name)) };
        println!("{name} was {:?} late", second.saturating_sub(*first + ms(delay)));
        // Waiting for a leader would take 8 s more.
        assert!(
            (ms(delay)..ms(delay + 4000)).contains(&second.saturating_sub(*first)) && note.ends_with('2'),
            "{name}"
        );
    }
}

async fn a_death_in_an_attempt_or_a_fallback(workshop: Workshop) {
    for job in [Desk::repeated(), Desk::doubted(), Desk::last(), Desk::failed()] {
        workshop.site.jobs.enqueue(job).await.unwrap();
    }
    let worker = workshop.start("first");
    eventually("all hang", async || workshop.notes("").len() == 5).await;
    drop(worker);
    // The leader that rescues them has none of their handlers.
    let leader = workshop.start("idle");
    eventually("all are rescued", async || workshop.site.counts().await[1] == 0).await;
    let _workers = (leader, workshop.start("second"));
    eventually("all have ended", async || workshop.site.counts().await == [0, 0, 3, 0, 1]).await;

    assert_eq!(texts(&workshop, "repeated"), ["repeated 1", "repeated 2"]);
    assert_eq!(
        [texts(&workshop, "doubted"), texts(&workshop, "last"), texts(&workshop, "failed")],
        [["doubted"], ["last"], ["failed 1"]]
    );
    assert_eq!(texts(&workshop, "report"), ["report: the attempt timed out"]);
    assert_eq!(texts(&workshop, "alert"), ["alert: busy", "alert: gave up after 1 attempt: busy"]);
    let noticed = workshop.notes("report")[0].0.saturating_sub(workshop.notes("last")[0].0);
    println!("a death was noticed after {noticed:?}");
    assert!((ms(5000)..ms(35_000)).contains(&noticed), "{noticed:?}");
}

async fn a_worker_that_wakes_after_its_rescue(workshop: Workshop) {
    workshop.site.jobs.enqueue(Desk::frozen()).await.unwrap();
    let first = workshop.start("first");
    eventually("it has begun", async || !workshop.notes("frozen").is_empty()).await;
    freeze_between_writes(&workshop, &first).await;
    let _second = workshop.start("second");
    eventually("the second has begun", async || workshop.notes("frozen").len() == 2).await;
    first.signal("CONT");
    eventually("it is done", async || workshop.site.counts().await[2] == 1).await;
    assert_eq!(texts(&workshop, "frozen"), ["frozen 1", "frozen 2"]);
}

/// A worker that froze with SQLite's one lock would hold up all others until it woke.
async fn freeze_between_writes(workshop: &Workshop, worker: &super::process::Process) {
    let mut writer = workshop.site.pool.begin().await.unwrap();
    sqlx::query("insert into ledger values (0)").execute(&mut *writer).await.unwrap();
    worker.signal("STOP");
    writer.rollback().await.unwrap();
}

async fn a_worker_that_freezes_in_its_transaction(workshop: Workshop) {
    workshop.site.jobs.enqueue(Desk::booked()).await.unwrap();
    let first = workshop.start("first");
    eventually("it has begun", async || !workshop.notes("booked").is_empty()).await;
    first.signal("STOP");
    let _second = workshop.start("second");
    // On SQLite nothing can be rescued meanwhile.
    let _either = tokio::time::timeout(
        ms(28_000),
        eventually("the second has begun", async || workshop.notes("booked").len() == 2),
    )
    .await;
    first.signal("CONT");
    eventually("it is done", async || workshop.site.counts().await[2] == 1).await;
    sleep(ms(1000)).await;
    assert_eq!(workshop.site.ledger().await, [1]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_outlives_its_worker() {
    run_if_worker(|worker, role, notebook| {
        let desk = Arc::new(Desk { notebook, is_first: role == "first" });
        let handlers = [
            Desk::soon_handler,
            Desk::later_handler,
            Desk::repeated_handler,
            Desk::doubted_handler,
            Desk::last_handler,
            Desk::failed_handler,
            Desk::frozen_handler,
            Desk::booked_handler,
        ];
        let known = &handlers[..if role == "idle" { 1 } else { handlers.len() }];
        known.iter().fold(worker, |worker, handler| worker.add(handler(Arc::clone(&desk))))
    })
    .await;
    let [a, b, c, d] = [Workshop::open().await, Workshop::open().await, Workshop::open().await, Workshop::open().await];
    Box::pin(async {
        tokio::join!(
            a_restart_during_a_delay(a),
            a_death_in_an_attempt_or_a_fallback(b),
            a_worker_that_wakes_after_its_rescue(c),
            a_worker_that_freezes_in_its_transaction(d),
        )
    })
    .await;
}
