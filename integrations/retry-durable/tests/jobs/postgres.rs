//! PostgreSQL.

#[path = "common/mod.rs"]
mod common;
#[path = "../../../../tests/support/postgres.rs"]
mod server;

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use retry_durable::{JobState, retryable};
use sqlx::PgConnection;

use self::{common::Site, server::Database};
use crate::{Fault, eventually, ms};

type Db = sqlx::Postgres;

const JSON_IN: &str = "cast({} as jsonb)";
const JSON_OUT: &str = "text";
const MINUTES_AGO: &str = "now() - interval '{} minutes'";

#[tokio::test]
async fn a_body_may_set_its_role_and_an_error_that_it_ignores_commits_nothing() {
    #[retryable(durable(name = "book", transaction = tx), context = ctx, include = Fault::Busy)]
    async fn book(tx: &mut PgConnection) -> Result<(), Fault> {
        sqlx::raw_sql("insert into ledger values (1); set local role clerk; set local search_path = ''")
            .execute(&mut *tx)
            .await?;
        if ctx.attempt() == 1 {
            sqlx::query("select 1 / 0").execute(tx).await.unwrap_err();
        }
        Ok(())
    }
    let site = Site::open().await;
    sqlx::query("create role clerk").execute(&site.pool).await.unwrap();
    site.run([book()], book_handler()).await;
    assert_eq!((site.counts().await, site.ledger().await), ([0, 0, 1, 0, 0], vec![1]));
}

#[tokio::test]
async fn a_body_that_has_left_its_transaction_is_not_run_again() {
    #[retryable(durable(name = "book", transaction = tx))]
    async fn book(tx: &mut PgConnection, order: i64, commits: bool, fails: bool) -> Result<(), Fault> {
        let _may_be_refused = sqlx::query(if commits { "commit" } else { "rollback" }).execute(&mut *tx).await;
        sqlx::query("insert into ledger values ($1)").bind(order).execute(tx).await?;
        if fails { Err(Fault::Busy) } else { Ok(()) }
    }
    let site = Site::open().await;
    site.run((0..4).map(|order| book(order, order < 2, order % 2 == 0)), book_handler()).await;
    assert_eq!((site.counts().await, site.ledger().await), ([0, 0, 0, 0, 4], vec![0, 1, 2, 3]));
    for job in site.listed(JobState::InDoubt).await {
        assert!(job.errors[0].contains("has ended its transaction"), "{job:?}");
    }
}

#[tokio::test]
async fn transactions_take_half_of_the_pool() {
    static RUNNING: AtomicU32 = AtomicU32::new(0);
    static MOST: AtomicU32 = AtomicU32::new(0);
    #[retryable(durable(name = "book", transaction = _tx))]
    async fn book(_tx: &mut PgConnection) -> Result<(), Fault> {
        MOST.fetch_max(RUNNING.fetch_add(1, SeqCst) + 1, SeqCst);
        eventually("five have run at once", async || MOST.load(SeqCst) >= 5).await;
        tokio::time::sleep(ms(200)).await;
        RUNNING.fetch_sub(1, SeqCst);
        Ok(())
    }
    let site = Site::open().await;
    site.run((0..20).map(|_| book()), book_handler()).await;
    assert_eq!((site.pool.options().get_max_connections(), MOST.load(SeqCst)), (10, 5));
}
