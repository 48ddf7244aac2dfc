//! PostgreSQL: isolation, crashes, and a network that fails at the worst moment.

mod bodies;
#[path = "../common/mod.rs"]
mod common;
mod doubt;
mod failover;
#[path = "../../../../../tests/support/listening.rs"]
mod listening;
mod overload;
mod pooler;
mod proxy;
#[path = "../../../../../tests/support/postgres.rs"]
mod server;

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::SeqCst},
};

use retry_runtime::{RetryError, retryable, retrying, test_util::check_store_async};
use retry_sqlx::{Isolation, SqlStore};
use tokio::{sync::Barrier, task::JoinSet};

use self::{
    common::{Bank, book, connect, fleet},
    proxy::Fate,
    server::Database,
};
use crate::{BankError, ms};

type Db = sqlx::Postgres;

/// Its first attempt runs `first` as well. The receipt is the attempt's number.
#[retryable(
    when = retry_sqlx::is_transient,
    attempt_timeout = "3s",
    backoff(delay = 0),
    context = ctx,
    idempotent(key = "a", store = store, name = "pay", transaction = tx, fingerprint = None),
)]
async fn pay(store: &SqlStore<Db>, first: &'static str) -> Result<i64, BankError> {
    let receipt = book(&mut *tx, ctx.attempt().into()).await?;
    if receipt == 1 {
        sqlx::query(first).execute(tx).await?;
    }
    Ok(receipt)
}

#[tokio::test]
async fn whatever_becomes_of_a_commit_the_next_attempt_finds_out() {
    for (fate, receipt) in [(Fate::LoseReply, 1), (Fate::LoseRequest, 2), (Fate::Freeze, 2)] {
        let (bank, mut first) = (Bank::open(1).await, Some(fate));
        let url = proxy::start(bank.database.socket(), ms(2), move || first.take().unwrap_or(Fate::Pass)).await;
        let paid = pay(&SqlStore::new(connect(&url, 2).await), "select 1").await;
        assert_eq!((paid.unwrap(), bank.receipts().await), (receipt, vec![receipt]), "{fate:?}");
    }
}

#[tokio::test]
async fn a_statement_that_is_cut_off_or_a_session_that_is_killed_does_not_keep_the_key() {
    for first in ["select pg_sleep(3600)", "select pg_terminate_backend(pg_backend_pid())"] {
        let bank = Bank::open(1).await;
        assert_eq!((pay(&bank.store, first).await.unwrap(), bank.receipts().await), (2, vec![2]), "{first}");
    }
}

#[tokio::test]
async fn a_record_lasts_its_ttl_from_the_end_of_its_body_and_at_most_a_hundredth_more() {
    let bank = Bank::open(1).await;
    // The first body is quicker than that hundredth, and the second slower.
    for (ttl, sleep, keeps_expiry_of_claim) in [(86_400_000_u64, 0.0, true), (5000, 0.1, false)] {
        let ends_of_claim_and_body = retrying!(
            idempotent(
                key = ttl,
                ttl = ms(ttl),
                fingerprint = None,
                store = bank.store,
                name = "pay",
                transaction = tx
            ),
            async || -> Result<(i64, i64), BankError> {
                sqlx::query("select pg_sleep($1)").bind(sleep).execute(&mut *tx).await?;
                let times = "select (extract(epoch from expires_at) * 1000)::bigint, \
                    (extract(epoch from statement_timestamp()) * 1000)::bigint from retry_records";
                Ok(sqlx::query_as(times).fetch_one(tx).await?)
            }
        );
        let (claim_ends, body_ended) = ends_of_claim_and_body.await.unwrap();
        let ends = bank.numbers("delete from retry_records returning (extract(epoch from expires_at) * 1000)::bigint");
        let ends = ends.await[0];
        let now = bank.numbers("select (extract(epoch from statement_timestamp()) * 1000)::bigint").await[0];
        let ttl = i64::try_from(ttl).unwrap();
        assert!((body_ended + ttl..=now + ttl + ttl / 100).contains(&ends), "{ttl}");
        assert_eq!(ends == claim_ends, keeps_expiry_of_claim, "{ttl}");
    }
}

#[tokio::test]
async fn an_empty_record_that_the_last_release_has_left_keeps_no_call_from_its_key() {
    #[retryable(idempotent(key = key, store = store, name = "pay", fingerprint = None), repeatable = true)]
    async fn with_lease(store: &SqlStore<Db>, key: &str, receipt: i64) -> Result<i64, BankError> {
        Ok(receipt)
    }
    let bank = Bank::open(1).await;
    bank.run(
        "insert into retry_records select key::bytea, '', now() + '1 day' from unnest(array['3:pay:a', '3:pay:b']) key",
    )
    .await;
    for receipt in [1, 2] {
        assert_eq!(pay(&bank.store, "select 1").await.unwrap(), 1);
        assert_eq!(with_lease(&bank.store, "b", receipt).await.unwrap(), 1);
    }
    assert_eq!((bank.receipts().await, bank.numbers("select count(*) from retry_records").await), (vec![1], vec![2]));
}

/// Without the cache, sqlx loses a statement if it has to look up one of its types.
#[tokio::test]
async fn a_connection_needs_no_cache_of_statements() {
    for (first, receipt) in [("select 1", 1), ("select pg_sleep(3600)", 2)] {
        let bank = Bank::open(1).await;
        let store = SqlStore::new(connect(&(bank.database.url() + "&statement-cache-capacity=0"), 1).await);
        assert_eq!((pay(&store, first).await.unwrap(), bank.receipts().await), (receipt, vec![receipt]), "{first}");
    }
}

#[tokio::test]
async fn another_process_learns_at_once_that_the_key_is_held() {
    let bank = Bank::open(2).await;
    let other = bank.other_store().await;
    let outer = retrying!(
        idempotent(key = "a", fingerprint = None, store = bank.store, name = "pay", transaction = tx),
        async || -> Result<_, BankError> {
            assert_eq!(pay(&other, "select 1").await.unwrap_err().refusal(), RetryError::InProgress);
            Ok(book(tx, 7).await?)
        }
    );
    assert_eq!([outer.await.unwrap(), pay(&other, "select 1").await.unwrap()], [7, 7]);
}

#[tokio::test]
async fn an_error_that_the_body_ignores_commits_nothing() {
    let bank = Bank::open(1).await;
    let careless = retrying!(
        max_attempts = 1,
        idempotent(key = "a", store = bank.store, fingerprint = None, name = "pay", transaction = tx),
        async || -> Result<_, BankError> {
            sqlx::query("select 1 / 0").execute(tx).await.unwrap_err();
            Ok(7_i64)
        }
    );
    assert!(careless.await.unwrap_err().to_string().contains("transaction is aborted"));
    assert_eq!(pay(&bank.store, "select 1").await.unwrap(), 1);
}

#[tokio::test]
async fn the_store_sets_the_isolation_level() {
    let bank = Bank::open(1).await;
    bank.run("set default_transaction_isolation = 'repeatable read'").await;
    let levels = [
        (None, "repeatable read"),
        (Some(Isolation::ReadCommitted), "read committed"),
        (Some(Isolation::RepeatableRead), "repeatable read"),
        (Some(Isolation::Serializable), "serializable"),
    ];
    for (key, (level, expected)) in levels.into_iter().enumerate() {
        let store = level.into_iter().fold(bank.store.clone(), SqlStore::with_isolation);
        let shown = retrying!(
            idempotent(key = key, store = store, fingerprint = None, name = "show", transaction = tx),
            async || -> anyhow::Result<String> {
                Ok(sqlx::query_scalar("show transaction_isolation").fetch_one(tx).await?)
            }
        );
        assert_eq!(shown.await.unwrap(), expected);
    }
}

/// Gives how many attempts each of these calls took, all of which are open at once in their first.
async fn attempts_at_serializable(bank: &Bank, calls: usize, read: &'static str) -> Vec<u32> {
    #[retryable(when = retry_sqlx::is_transient, backoff(delay = 50), context = ctx, idempotent(key = key, store = store, name = read, transaction = tx, fingerprint = None))]
    async fn run(store: SqlStore<Db>, key: usize, read: &'static str, all_open: Arc<Barrier>) -> anyhow::Result<u32> {
        sqlx::query(read).execute(&mut *tx).await?;
        book(tx, 0).await?;
        if ctx.attempt() == 1 {
            all_open.wait().await;
        }
        Ok(ctx.attempt())
    }
    let (store, all_open) = (bank.store.clone().with_isolation(Isolation::Serializable), Arc::new(Barrier::new(calls)));
    let running: JoinSet<_> = (0..calls).map(|key| run(store.clone(), key, read, Arc::clone(&all_open))).collect();
    running.join_all().await.into_iter().map(Result::unwrap).collect()
}

#[tokio::test]
async fn at_serializable_only_the_bodies_conflict_and_that_is_retried_after_they_have_ended() {
    let bank = Bank::open(20).await;
    assert_eq!(attempts_at_serializable(&bank, 20, "select 1").await, [1; 20]);
    assert_eq!(attempts_at_serializable(&bank, 2, "select count(*) from ledger").await, [1, 2]);
    assert_eq!(bank.receipts().await.len(), 22);
}

#[tokio::test(flavor = "multi_thread")]
async fn it_passes_the_suite_for_stores_where_serializable_is_the_default_and_the_server_is_distant() {
    let bank = Bank::open(1).await;
    bank.run("alter database postgres set default_transaction_isolation = serializable").await;
    let url = proxy::start(bank.database.socket(), ms(2), || Fate::Pass).await;
    check_store_async(SqlStore::new(connect(&url, 8).await)).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn two_thousand_calls_at_once_through_a_slow_network_that_loses_commits() {
    #[retryable(when = retry_sqlx::is_transient, max_attempts = 20, backoff(delay = 5), idempotent(key = key, store = store, name = "pay", wait = "5m", transaction = tx))]
    async fn pay(store: SqlStore<Db>, key: i64) -> anyhow::Result<i64> {
        Ok(book(tx, key).await?)
    }
    let bank = Bank::open(1).await;
    let mut fates = [Fate::LoseReply, Fate::LoseRequest].into_iter().chain([Fate::Pass; 18]).cycle();
    let url = proxy::start(bank.database.socket(), ms(5), move || fates.next().unwrap()).await;
    let store = SqlStore::new(connect(&url, 50).await);
    let calls: JoinSet<_> = (0..2000).map(|call| pay(store.clone(), call / 2)).collect();
    assert_eq!(calls.join_all().await.into_iter().map(Result::unwrap).sum::<i64>(), 999 * 1000);
    assert_eq!(bank.receipts().await, (0..1000).collect::<Vec<_>>());
}

#[tokio::test]
async fn money_moves_exactly_once_at_serializable_through_kills_crashes_and_lost_replies() {
    if fleet::ran_as_child(|store| store.with_isolation(Isolation::Serializable)).await {
        return;
    }
    let (bank, commits, mut crashes) = (Bank::open(1).await, Arc::new(AtomicU32::new(0)), 0);
    let counter = Arc::clone(&commits);
    let every_tenth =
        move || if counter.fetch_add(1, SeqCst).is_multiple_of(10) { Fate::LoseReply } else { Fate::Pass };
    let url = proxy::start(bank.database.socket(), ms(0), every_tenth).await;
    let crash_now_and_then = async |done| {
        if done > 250 * (crashes + 1) {
            bank.database.restart().await;
            crashes += 1;
        }
    };
    fleet::run(&bank, &url, crash_now_and_then).await;
    println!("{crashes} crashes; {} replies lost", commits.load(SeqCst) / 10);
    assert!(crashes >= 2 && commits.load(SeqCst) >= 1000);
}

#[tokio::test]
async fn an_expired_key_that_is_being_purged_is_free_at_serializable() {
    let bank = Bank::open(3).await;
    pay(&bank.store, "select 1").await.unwrap();
    bank.run("update retry_records set expires_at = now()").await;
    let mut purge = bank.pool.begin().await.unwrap();
    sqlx::query("delete from retry_records").execute(&mut *purge).await.unwrap();
    let store = bank.store.clone().with_isolation(Isolation::Serializable);
    let (paid, ()) = tokio::join!(pay(&store, "select 1"), async {
        while bank.numbers("select count(*) from pg_locks where not granted").await == [0] {}
        purge.commit().await.unwrap();
    });
    assert_eq!((paid.unwrap(), bank.receipts().await), (1, vec![1, 1]));
}

#[tokio::test]
async fn a_server_whose_socket_has_gone_is_transient() {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("postgres:///postgres?host={}", folder.path().display());
    assert!(retry_sqlx::is_transient(&<sqlx::PgConnection as sqlx::Connection>::connect(&url).await.unwrap_err()));
}

#[tokio::test]
async fn the_key_of_a_call_that_is_cancelled_in_a_long_statement_is_free_for_the_very_next() {
    let bank = Bank::open(2).await;
    let asleep = "select count(*) from pg_stat_activity where wait_event = 'PgSleep'";
    tokio::select! {
        _ = pay(&bank.store, "select pg_sleep(3600)") => panic!("the statement has ended"),
        () = async { while bank.numbers(asleep).await == [0] {} } => {}
    }
    assert_eq!((pay(&bank.store, "select 1").await.unwrap(), bank.receipts().await), (1, vec![1]));
}
