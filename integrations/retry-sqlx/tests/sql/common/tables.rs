//! Making the tables, and purging them.

use retry_runtime::retrying;
use retry_sqlx::SqlStore;
use tokio::task::JoinSet;

use super::{
    Bank, Database, Db, connect,
    transactions::{holder, pay},
};
use crate::{BankError, ms};

#[tokio::test(flavor = "multi_thread")]
async fn many_may_migrate_at_once() {
    let database = Database::start().await;
    let pool = connect(&database.url(), 1).await;
    let mut stores = Vec::new();
    for _ in 0..8 {
        stores.push(SqlStore::new(connect(&database.url(), 1).await));
    }
    for _ in 0..5 {
        let migrating = stores.iter().cloned().map(|store| async move { store.migrate().await.unwrap() });
        migrating.collect::<JoinSet<_>>().join_all().await;
        let versions: Vec<i32> = sqlx::query_scalar("select version from retry_schema").fetch_all(&pool).await.unwrap();
        assert_eq!(versions, [1]);
        sqlx::raw_sql("drop table retry_records; drop table retry_schema").execute(&pool).await.unwrap();
    }
}

#[tokio::test]
async fn tables_from_the_users_own_migration_serve_and_later_ones_are_refused() {
    let bank = Bank::open(3).await;
    bank.run("drop table retry_records; drop table retry_schema").await;
    bank.run(SqlStore::<Db>::SCHEMA_V1).await;
    // A migration with nothing to do does not wait for open transactions.
    let (holder, go_on) = holder(&bank.store).await;
    bank.other_store().await.migrate().await.unwrap();
    go_on.notify_one();
    holder.await.unwrap().unwrap();

    bank.run("insert into retry_schema values (2)").await;
    assert!(bank.store.migrate().await.unwrap_err().to_string().contains("has version 2"));
}

#[tokio::test]
async fn a_purge_deletes_all_that_has_expired_and_nothing_else() {
    let bank = Bank::open(2).await;
    pay(&bank.store, "kept", 1, 0).await.unwrap();
    for key in 0..2100 {
        let brief = retrying!(
            idempotent(
                key = key,
                ttl = "1ms",
                store = bank.store,
                fingerprint = None,
                name = "brief",
                transaction = _tx
            ),
            async || -> Result<_, BankError> { Ok(()) }
        );
        brief.await.unwrap();
    }
    tokio::time::sleep(ms(20)).await;
    assert_eq!([bank.store.purge_expired().await.unwrap(), bank.store.purge_expired().await.unwrap()], [2100, 0]);
    assert_eq!(pay(&bank.store, "kept", 2, 0).await.unwrap(), 1);
}

#[tokio::test]
async fn new_keys_purge_what_expired_long_ago() {
    let bank = Bank::open(2).await;
    let long_ago = if <Db as sqlx::Database>::NAME == "SQLite" { "0" } else { "'epoch'" };
    let expire = format!("update retry_records set expires_at = {long_ago}");
    for key in 1..=250 {
        pay(&bank.store, &key.to_string(), 1, 0).await.unwrap();
    }
    sqlx::query(sqlx::AssertSqlSafe(expire)).execute(&bank.pool).await.unwrap();
    // These expire at once, and stay for the hour.
    for key in 251..=500 {
        let with_lease = retrying!(
            idempotent(key = key, ttl = "1ms", store = bank.store, fingerprint = None, name = "pay"),
            repeatable = true,
            async || { Ok::<_, BankError>(()) }
        );
        with_lease.await.unwrap();
    }
    let purged = async {
        while bank.numbers("select count(*) from retry_records").await != [250] {
            tokio::time::sleep(ms(5)).await;
        }
    };
    tokio::time::timeout(ms(30_000), purged).await.unwrap();
}
