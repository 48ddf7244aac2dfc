//! PostgreSQL.

#[path = "common/mod.rs"]
mod common;
#[path = "../../../../tests/support/postgres.rs"]
mod server;

use retry_durable::retryable;
use sqlx::PgConnection;

use self::{common::Site, server::Database};
use crate::Fault;

type Db = sqlx::Postgres;

const JSON_IN: &str = "cast({} as jsonb)";
const JSON_OUT: &str = "text";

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
