//! `transaction = tx` on PostgreSQL, beside the same transaction with a table of keys that is written by hand.

#[path = "../../tests/support/postgres.rs"]
mod server;

use std::{
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    time::Instant,
};

use retry_benches::{
    harness::{median, sized},
    runtime,
};
use retry_runtime::retryable;
use retry_sqlx::SqlStore;
use sqlx::{PgConnection, PgPool, Postgres, postgres::PgPoolOptions};
use tokio::task::JoinSet;

type Receipt = Result<i64, Box<dyn std::error::Error + Send + Sync>>;

/// The keys expire as ours do, so they have the index that purging them needs.
const TABLES: &str = "
    create table accounts (id bigint primary key, balance bigint not null);
    insert into accounts select id, 0 from generate_series(0, 999) as id;
    create table payment_keys (key text primary key, receipt bigint, expires_at timestamptz not null);
    create index on payment_keys (expires_at)";

async fn charge(connection: &mut PgConnection, order: u32) -> sqlx::Result<i64> {
    let charge = "update accounts set balance = balance - 1 where id = $1 returning balance";
    sqlx::query_scalar(charge).bind(i64::from(order % 1000)).fetch_one(connection).await
}

#[retryable(idempotent(key = order, store = store, name = "pay", transaction = tx))]
async fn pay(store: &SqlStore<Postgres>, order: u32) -> Receipt {
    Ok(charge(tx, order).await?)
}

async fn pay_by_hand(pool: &PgPool, order: u32) -> Receipt {
    let (mut tx, key) = (pool.begin().await?, format!("pay:{order}"));
    let claim = "insert into payment_keys values ($1, null, now() + interval '1 day') on conflict do nothing";
    if sqlx::query(claim).bind(&key).execute(&mut *tx).await?.rows_affected() == 0 {
        let replay = "select receipt from payment_keys where key = $1";
        return Ok(sqlx::query_scalar(replay).bind(&key).fetch_one(&mut *tx).await?);
    }
    let receipt = charge(&mut tx, order).await?;
    let save = "update payment_keys set receipt = $2 where key = $1";
    sqlx::query(save).bind(&key).bind(receipt).execute(&mut *tx).await?;
    tx.commit().await?;
    Ok(receipt)
}

/// The payments each second, from `callers` tasks that each have a new key for each.
async fn rate<F>(callers: u32, pay: impl Fn(u32) -> F + Clone + Send + 'static) -> f64
where
    F: Future<Output = Receipt> + Send,
{
    static ORDERS: AtomicU32 = AtomicU32::new(0);
    let (each, started) = (sized(200, 8) / callers, Instant::now());
    let caller = |_| {
        let pay = pay.clone();
        async move {
            for _ in 0..each {
                assert!(pay(ORDERS.fetch_add(1, Relaxed)).await.unwrap() < 0);
            }
        }
    };
    (0..callers).map(caller).collect::<JoinSet<_>>().join_all().await;
    f64::from(each * callers) / started.elapsed().as_secs_f64()
}

async fn compare() {
    let database = server::Database::start().await;
    let pool = PgPoolOptions::new().max_connections(8).connect(&database.url()).await.unwrap();
    sqlx::raw_sql(TABLES).execute(&pool).await.unwrap();
    let store = SqlStore::new(pool.clone());
    store.migrate().await.unwrap();

    println!("| Callers | Transactions each second | By hand | Share |\n|--:|--:|--:|--:|");
    for callers in [1, 8] {
        let mut turns = Vec::new();
        for _ in 0..sized(61, 1) {
            let (store, pool) = (store.clone(), pool.clone());
            let ours = rate(callers, move |order| {
                let store = store.clone();
                async move { pay(&store, order).await }
            })
            .await;
            let by_hand = rate(callers, move |order| {
                let pool = pool.clone();
                async move { pay_by_hand(&pool, order).await }
            })
            .await;
            turns.push([ours, by_hand, 100.0 * ours / by_hand]);
        }
        let [ours, by_hand, share] =
            std::array::from_fn(|column| median(turns.iter().map(|turn| turn[column]).collect()));
        println!("| {callers} | {ours:.0} | {by_hand:.0} | {share:.0}% |");
    }
}

fn main() {
    runtime().block_on(compare());
}
