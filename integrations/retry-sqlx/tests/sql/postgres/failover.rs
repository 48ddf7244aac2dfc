//! A primary and its standby.

use retry_runtime::{RetryError, retryable};
use retry_sqlx::SqlStore;
use sqlx::PgPool;
use tokio::{task::JoinSet, time::sleep};

use super::{
    Db,
    common::{Bank, book, connect},
    listening::listen,
    proxy::{self, Fate},
};
use crate::{BankError, ms};

#[retryable(
    when = retry_sqlx::is_transient,
    attempt_timeout = "1s",
    max_attempts = 2,
    backoff(delay = 0),
    idempotent(key = order, store = store, name = "pay", transaction = tx),
)]
async fn pay(store: &SqlStore<Db>, order: i64) -> Result<i64, BankError> {
    Ok(book(tx, order).await?)
}

async fn until(bank: &Bank, count: &'static str, expected: i64) {
    let waiting = async {
        while bank.numbers(count).await != [expected] {
            sleep(ms(10)).await;
        }
    };
    tokio::time::timeout(ms(60_000), waiting).await.unwrap_or_else(|_| panic!("{count} is not {expected}"));
}

#[tokio::test(flavor = "multi_thread")]
async fn no_caller_gets_ok_for_a_commit_that_the_standby_lacks() {
    const WAITING: &str = "select count(*) from pg_stat_activity where wait_event = 'SyncRep'";
    let bank = Bank::open(10).await;
    let standby = bank.database.standby().await;
    bank.run("alter system set synchronous_standby_names = '*'").await;
    bank.run("select pg_reload_conf()").await;
    until(&bank, "select count(*) from pg_stat_replication where sync_state = 'sync'", 1).await;
    assert_eq!([pay(&bank.store, 1).await.unwrap(), pay(&bank.store, 1).await.unwrap()], [1, 1]);

    standby.crash();
    assert_eq!(pay(&bank.store, 2).await.unwrap_err().refusal(), RetryError::InProgress);
    assert_eq!((bank.numbers(WAITING).await, bank.receipts().await), (vec![1], vec![1]));

    // An operator ends the wait, and the commit can be seen from then on.
    bank.run("select pg_terminate_backend(pid) from pg_stat_activity where wait_event = 'SyncRep'").await;
    until(&bank, "select count(*) from ledger", 2).await;
    assert_eq!(pay(&bank.store, 2).await.unwrap_err().refusal(), RetryError::AttemptTimedOut);

    bank.database.crash();
    standby.restart().await;
    let pool = connect(&standby.url(), 2).await;
    sqlx::query("select pg_promote()").execute(&pool).await.unwrap();
    for order in [1, 2] {
        pay(&SqlStore::new(pool.clone()), order).await.unwrap();
    }
    let receipts: Vec<i64> =
        sqlx::query_scalar("select receipt from ledger order by 1").fetch_all(&pool).await.unwrap();
    assert_eq!(receipts, [1, 2]);
}

async fn fill(pool: &PgPool) {
    let taken: JoinSet<_> = (0..5).map(|_| pool.acquire()).collect();
    drop(taken.join_all().await);
}

#[tokio::test(flavor = "multi_thread")]
async fn sessions_that_are_left_on_a_standby_are_dropped() {
    #[retryable(idempotent(key = order, store = store, name = "pay"), in_doubt = [])]
    async fn under_lease(store: &SqlStore<Db>, order: i64) -> Result<i64, BankError> {
        Ok(order)
    }
    let bank = Bank::open(1).await;
    let (standby, name) = (bank.database.standby().await, bank.database.folder().join("name"));
    std::os::unix::fs::symlink(standby.socket(), &name).unwrap();
    let url = proxy::start(name.clone(), ms(0), || Fate::Pass).await;
    let pools = [connect(&url, 5).await, connect(&url, 5).await];
    let [transactional, leased] = pools.clone().map(SqlStore::new);
    assert!(retry_sqlx::is_transient(&pay(&transactional, 1).await.unwrap_err()));
    under_lease(&leased, 2).await.unwrap_err();
    tokio::join!(fill(&pools[0]), fill(&pools[1]));

    std::fs::remove_file(&name).and_then(|()| std::os::unix::fs::symlink(bank.database.socket(), &name)).unwrap();
    assert_eq!(pay(&transactional, 1).await.unwrap(), 1);
    assert_eq!(under_lease(&leased, 2).await.unwrap(), 2);
    leased.flush_async().await.unwrap();
    assert_eq!(under_lease(&bank.store, 2).await.unwrap(), 2);
}

#[tokio::test]
async fn a_session_that_cannot_be_ended_is_logged_and_tried_again() {
    const OPEN: &str = "select count(*) from pg_stat_activity where state = 'idle in transaction'";
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt().with_writer(log.reopen().unwrap()).finish();
    let (_listening, bank) = (listen(subscriber), Bank::open(1).await);
    let name = bank.database.folder().join("name");
    std::os::unix::fs::symlink(bank.database.socket(), &name).unwrap();
    let mut for_proxy = Some(name.clone());
    let url = proxy::start(name.clone(), ms(0), move || {
        for_proxy.take().map(std::fs::remove_file).map_or(Fate::Pass, |_| Fate::LoseRequest)
    });
    let store = SqlStore::new(connect(&url.await, 1).await);

    pay(&store, 1).await.unwrap_err();
    assert_eq!(bank.numbers(OPEN).await, [1]);
    assert!(std::fs::read_to_string(&log).unwrap().contains("cannot end a session"));
    std::os::unix::fs::symlink(bank.database.socket(), &name).unwrap();
    until(&bank, OPEN, 0).await;
}
