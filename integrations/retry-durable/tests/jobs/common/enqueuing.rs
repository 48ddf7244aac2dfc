//! Keys, transactions and arguments at the enqueue.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, OnceLock},
};

use retry_durable::{JobError, JobId, JobState, Jobs, retryable};
use sqlx::Pool;
use tokio::task::JoinSet;

use super::{Database, Db, Notes, Site};
use crate::Fault;

#[retryable(durable(name = "pay", key = (account, &order)), repeatable = true)]
async fn pay(account: u64, order: String, _items: HashMap<u32, u32>) -> Result<(), Fault> {
    if account == 0 || order.is_empty() { Err(Fault::Refused) } else { Ok(()) }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_key_gives_one_job_for_as_long_as_that_is_kept() {
    let site = Site::open().await;
    let job = |account, items| pay(account, "a'\0".to_owned(), (0..items).map(|item| (item, 1)).collect());
    let enqueuing = (0..40)
        .map(|_| (site.jobs.clone(), job(1, 9)))
        .map(|(jobs, job)| async move { jobs.enqueue(job).await.unwrap() });
    let ids: HashSet<_> = enqueuing.collect::<JoinSet<_>>().join_all().await.into_iter().collect();
    site.run([job(0, 9)], pay_handler()).await;
    let [done, dead] = [site.jobs.enqueue(job(1, 9)).await.unwrap(), site.jobs.enqueue(job(0, 9)).await.unwrap()];
    assert_eq!((ids, site.counts().await), (HashSet::from([done]), [0, 0, 1, 1, 0]));
    assert!(matches!(site.jobs.enqueue(job(1, 8)).await, Err(JobError::KeyReused(id)) if id == done));
    site.jobs.discard(dead).await.unwrap();
    assert_ne!(site.jobs.enqueue(job(0, 8)).await.unwrap(), dead);
}

#[retryable(durable(name = "charge", key = order), in_doubt = Fault::NoAnswer)]
async fn charge(order: u64) -> Result<(), Fault> {
    Err(Fault::NoAnswer)
}

#[tokio::test]
async fn a_second_click_runs_nothing_after_a_doubt_has_been_discarded() {
    #[retryable(durable(name = "notify"), in_doubt = Fault::NoAnswer)]
    async fn notify() -> Result<(), Fault> {
        Err(Fault::NoAnswer)
    }
    let site = Site::open().await;
    site.run([charge(7)], charge_handler()).await;
    site.run([notify()], notify_handler()).await;
    let doubts = site.listed(JobState::InDoubt).await;
    for doubt in &doubts {
        assert!(!doubt.age.is_zero());
        site.jobs.discard(doubt.id).await.unwrap();
        assert!(matches!(site.jobs.discard(doubt.id).await, Err(JobError::NotParked(_))));
    }
    assert_eq!((site.jobs.enqueue(charge(7)).await.unwrap(), site.counts().await), (doubts[0].id, [0, 0, 1, 0, 0]));
}

#[tokio::test]
async fn a_listed_id_settles_only_the_doubt_that_was_listed() {
    let site = Site::open().await;
    site.run([charge(7)], charge_handler()).await;
    let stale = site.listed(JobState::InDoubt).await[0].id;
    site.jobs.retry(stale).await.unwrap();
    site.run([], charge_handler()).await;
    assert!(matches!(site.jobs.retry(stale).await, Err(JobError::NotParked(_))));
    assert!(matches!(site.jobs.discard(stale).await, Err(JobError::NotParked(_))));
    assert_eq!((site.listed(JobState::InDoubt).await[0].id, site.counts().await), (stale, [0, 0, 0, 0, 1]));

    let typed_in = stale.to_string().parse().unwrap();
    site.jobs.retry(typed_in).await.unwrap();
    assert_eq!(serde_json::to_value(stale).unwrap(), i64::from(typed_in));
}

#[tokio::test]
async fn an_id_that_was_listed_as_running_does_not_settle_that_runs_doubt() {
    struct Watcher(Jobs, OnceLock<JobId>);

    impl Watcher {
        #[retryable(durable(name = "watched"), in_doubt = Fault::NoAnswer)]
        async fn charge(&self) -> Result<(), Fault> {
            self.1.set(self.0.list(JobState::Running, None).await.unwrap()[0].id).unwrap();
            Err(Fault::NoAnswer)
        }
    }
    let site = Site::open().await;
    let watcher = Arc::new(Watcher(site.jobs.clone(), OnceLock::new()));
    site.run([Watcher::charge()], Watcher::charge_handler(Arc::clone(&watcher))).await;
    assert!(matches!(site.jobs.retry(*watcher.1.get().unwrap()).await, Err(JobError::NotParked(_))));
    assert_eq!(site.counts().await, [0, 0, 0, 0, 1]);
}

#[tokio::test]
async fn a_job_exists_only_if_its_transaction_commits_and_a_listing_pages_through_all() {
    let site = Site::open().await;
    for commits in [false, true] {
        let mut transaction = site.pool.begin().await.unwrap();
        for account in 1..=250 {
            site.jobs.enqueue_in(&mut transaction, pay(account, commits.to_string(), HashMap::new())).await.unwrap();
        }
        if commits { transaction.commit().await } else { transaction.rollback().await }.unwrap();
    }
    let keys: Vec<_> = site.listed(JobState::Waiting).await.into_iter().map(|job| job.key.unwrap()).collect();
    assert_eq!(keys, (1..=250).map(|account| format!("{account}:true")).collect::<Vec<_>>());
}

impl Notes {
    #[retryable(durable(name = "odd"), repeatable = true)]
    #[allow(clippy::option_option, reason = "JSON cannot tell its two `None`s apart")]
    async fn odd(&self, text: String, wide: u128, ratio: f64, twice: Option<Option<u8>>) -> Result<(), Fault> {
        self.add(format!("{text:?} {wide} {ratio:?} {twice:?}"));
        Ok(())
    }
}

#[tokio::test]
async fn arguments_come_back_as_they_were_or_are_refused_by_name() {
    let (site, notes) = (Site::open().await, Notes::new());
    site.run([Notes::odd("\0'\"é".to_owned(), u128::MAX, -0.0, Some(Some(1)))], Notes::odd_handler(notes.clone()))
        .await;
    assert_eq!(notes.take(), [format!(r#""\0'\"é" {} -0.0 Some(Some(1))"#, u128::MAX)]);
    let refused = [
        (Notes::odd("secret".repeat(200_000), 0, 0.0, None), "`text` is over 1048576 bytes"),
        (Notes::odd(String::new(), 0, f64::NAN, None), "`ratio`"),
        (Notes::odd(String::new(), 0, 0.0, Some(None)), "`twice`"),
        (pay(1, String::new(), HashMap::new()), "part 2 of the key is missing"),
    ];
    for (job, cause) in refused {
        let error = site.jobs.enqueue(job).await.unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains("secret"), "{error}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn without_tables_it_says_what_to_do_and_many_may_make_them_at_once() {
    let database = Database::start().await;
    let connect = async || Jobs::new(Pool::<Db>::connect(&database.url()).await.unwrap());
    let (jobs, job) = (connect().await, || pay(1, "a".to_owned(), HashMap::new()));
    for error in
        [jobs.enqueue(job()).await.unwrap_err(), jobs.worker().add(pay_handler()).run(async {}).await.unwrap_err()]
    {
        assert!(error.to_string().ends_with("call `migrate` first"), "{error}");
    }
    let mut migrating = JoinSet::new();
    for jobs in [connect().await, connect().await, connect().await, connect().await] {
        migrating.spawn(async move { jobs.migrate().await.unwrap() });
    }
    migrating.join_all().await;
    jobs.enqueue(job()).await.unwrap();
}
