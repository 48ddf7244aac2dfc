//! The stored form. `jobs_v1.tsv` has each row's queue, `args` and `metadata`, and is never edited.

use retry_durable::{JobState, RetryError, recover, retryable};
use serde_json::Value;
use sqlx::AssertSqlSafe;

use super::{
    super::{JSON_IN, JSON_OUT},
    Notes, Site,
};
use crate::Fault;

impl Notes {
    #[retryable(
        durable(name = "ship", key = order),
        repeatable = true,
        attempt_timeout = "1m",
        backoff(delay = "1s", multiplier = 2),
        context = ctx,
        recover = Self::return_parcel,
    )]
    async fn ship(&self, order: u64, address: Vec<String>) -> Result<(), Fault> {
        self.add(format!("{order} to {address:?}, attempt {} after {:?}", ctx.attempt(), ctx.last_error()));
        Ok(())
    }

    #[recover]
    fn return_parcel(&self, error: &Fault, order: u64) {
        self.add(format!("{order} is returned: {error}"));
    }
}

fn fixture() -> Vec<[&'static str; 3]> {
    include_str!("../jobs_v1.tsv")
        .lines()
        .map(|line| line.split('\t').collect::<Vec<_>>().try_into().unwrap())
        .collect()
}

#[tokio::test]
async fn stored_jobs_go_on_where_they_were_and_a_later_version_is_kept() {
    let (site, notes) = (Site::open().await, Notes::new());
    let [args, metadata] = ["$2", "$3"].map(|parameter| JSON_IN.replace("{}", parameter));
    let insert = format!(
        "insert into river_job (kind, max_attempts, queue, args, metadata) values ('retry_durable', 99, $1, {args}, {metadata})"
    );
    let later = [fixture()[0][0], r#"{"version":2}"#, "{}"];
    for row in fixture().into_iter().chain([later]) {
        let query = row.into_iter().fold(sqlx::query(AssertSqlSafe(insert.clone())), sqlx::query::Query::bind);
        query.execute(&site.pool).await.unwrap();
        site.run([], Notes::ship_handler(notes.clone())).await;
    }
    let expected = [
        r#"7 to ["1 Main St"], attempt 1 after None"#,
        r#"8 to [], attempt 3 after Some("no answer")"#,
        "9 is returned: gave up after 3 attempts: busy",
    ];
    assert_eq!(notes.take(), expected);
    assert!(site.listed(JobState::Dead).await[0].errors[0].contains("not of version 1"));
}

#[tokio::test]
async fn a_stored_ending_that_is_in_doubt_is_not_taken_for_exhaustion() {
    #[retryable(durable(name = "charge"), in_doubt = [], recover = refund)]
    async fn charge() -> Result<(), Fault> {
        panic!("the attempts are over")
    }
    #[recover(RetryError::Exhausted { .. })]
    fn refund() {
        panic!("it may have charged")
    }
    let site = Site::open().await;
    site.jobs.enqueue(charge()).await.unwrap();
    let ended = JSON_IN.replace("{}", r#"'{"retry":{"attempts":1,"ending":{"in_doubt":true,"cut_off":0}}}'"#);
    sqlx::query(AssertSqlSafe(format!("update river_job set metadata = {ended}"))).execute(&site.pool).await.unwrap();
    site.run([], charge_handler()).await;
    assert_eq!(site.listed(JobState::InDoubt).await[0].errors, [""; 0]);
}

#[tokio::test]
async fn a_job_is_written_as_before() {
    let site = Site::open().await;
    site.jobs.enqueue(Notes::ship(7, vec!["1 Main St".to_owned()])).await.unwrap();
    let read = sqlx::query_as(AssertSqlSafe(format!("select queue, {JSON_OUT}(args) from river_job")));
    let ((queue, args), [expected_queue, expected_args, _]): ((String, String), _) =
        (read.fetch_one(&site.pool).await.unwrap(), fixture()[0]);
    assert_eq!((&*queue, args.parse::<Value>().unwrap()), (expected_queue, expected_args.parse().unwrap()));
}
