//! The limits that hold when no option is set.

use std::sync::Arc;

use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use retry_durable::{JobState, recover, retryable};
use sqlx::AssertSqlSafe;
use tokio::{sync::Semaphore, time::sleep};

use super::{
    super::{JSON_IN, MINUTES_AGO},
    Notes, Site,
};
use crate::{Fault, eventually, ms};

#[retryable(durable(name = "end"), in_doubt = Fault::NoAnswer, max_attempts = 1)]
async fn end(how: u8) -> Result<(), Fault> {
    [Ok(()), Err(Fault::Busy), Err(Fault::NoAnswer)].into_iter().nth(how.into()).unwrap()
}

async fn execute(site: &Site, statement: String) {
    sqlx::query(AssertSqlSafe(statement)).execute(&site.pool).await.unwrap();
}

#[tokio::test]
async fn parked_jobs_are_counted_and_kept_and_done_ones_go_after_a_day() {
    let (site, recorder) = (Site::open().await, DebuggingRecorder::new());
    let _recording = metrics::set_default_local_recorder(&recorder);
    site.run([0, 1, 2].map(end), end_handler()).await;
    let figures = recorder.snapshotter().snapshot().into_vec();
    let parked = figures.iter().filter(|(key, ..)| key.key().name() == "retry_parked_jobs_total");
    assert_eq!(parked.map(|(.., count)| count).collect::<Vec<_>>(), [&DebugValue::Counter(1); 2]);
    let limit = "select max(cast(metadata -> 'retry' ->> 'attempt_timeout_ms' as bigint)) from river_job";
    assert_eq!(sqlx::query_scalar::<_, i64>(limit).fetch_one(&site.pool).await.unwrap(), 5 * 60_000);

    site.run([end(0)], end_handler()).await;
    let (older, younger) = (MINUTES_AGO.replace("{}", "1450"), MINUTES_AGO.replace("{}", "1430"));
    execute(&site, format!("update river_job set finalized_at = case id when 4 then {younger} else {older} end")).await;
    let has_cleaned = eventually("the old one is gone", async || site.counts().await[2] < 2);
    site.jobs.worker().add(end_handler()).run(has_cleaned).await.unwrap();
    assert_eq!(site.counts().await, [0, 0, 1, 1, 1]);
}

impl Notes {
    #[retryable(durable(name = "late"), repeatable = true, timeout = "1h", recover = Self::give_up)]
    async fn late(&self) -> Result<(), Fault> {
        self.add("body");
        Ok(())
    }

    #[recover]
    fn give_up(&self, error: &Fault) {
        self.add(error.to_string());
    }
}

#[tokio::test]
async fn no_attempt_follows_the_timeout_and_no_fallback_its_third_death() {
    let (site, notes) = (Site::open().await, Notes::new());
    let ending = |cut_off| format!(r#""ending":{{"in_doubt":false,"cut_off":{cut_off}}}"#);
    let after_a_death = |cut_off| format!(r#"{},"was_cut_off":true"#, ending(cut_off));
    let is_late = r#""began_ms":0"#.to_owned();
    for (progress, runs) in [(is_late, 1), (ending(2), 1), (ending(3), 0), (after_a_death(1), 1), (after_a_death(2), 0)]
    {
        let id = site.jobs.enqueue(Notes::late()).await.unwrap();
        let metadata =
            JSON_IN.replace("{}", &format!(r#"'{{"retry":{{"attempts":1,"errors":["busy"],{progress}}}}}'"#));
        execute(&site, format!("update river_job set metadata = {metadata} where id = {id}")).await;
        site.run([], Notes::late_handler(notes.clone())).await;
        assert_eq!(notes.take(), ["gave up after 1 attempt: busy"].repeat(runs), "{progress}");
    }
    assert!(site.listed(JobState::Dead).await[0].errors[1].contains("keeps dying"));
}

struct Gate(Semaphore);

impl Gate {
    #[retryable(durable(name = "pass"), repeatable = true)]
    async fn pass(&self) -> Result<(), Fault> {
        drop(self.0.acquire().await);
        Ok(())
    }
}

#[tokio::test]
async fn fifty_jobs_run_at_once() {
    let (site, gate) = (Site::open().await, Arc::new(Gate(Semaphore::new(0))));
    let watching = async {
        eventually("fifty run", async || site.counts().await[1] >= 50).await;
        sleep(ms(600)).await;
        let counts = site.counts().await;
        gate.0.add_permits(1);
        counts
    };
    let ((), counts) =
        tokio::join!(site.run((0..60).map(|_| Gate::pass()), Gate::pass_handler(gate.clone())), watching);
    assert_eq!(counts, [10, 50, 0, 0, 0]);
}
