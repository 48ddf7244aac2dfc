//! What holds on both databases. The module above has the `Db` type, and a `Database` that starts empty.

mod doubt;
pub mod fleet;
mod leases;
mod tables;
pub mod transactions;

use retry_sqlx::SqlStore;
use sqlx::{Pool, pool::PoolOptions};

use super::{Database, Db};

pub type Connection = <Db as sqlx::Database>::Connection;

/// Ten accounts of 1,000 cents, and a ledger with no constraint that would stop a repeat.
pub struct Bank {
    pub store: SqlStore<Db>,
    pub pool: Pool<Db>,
    pub database: Database,
}

pub async fn connect(url: &str, connections: u32) -> Pool<Db> {
    PoolOptions::new().max_connections(connections).connect(url).await.unwrap()
}

impl Bank {
    pub async fn open(connections: u32) -> Self {
        let database = Database::start().await;
        let pool = connect(&database.url(), connections).await;
        let bank = Self { store: SqlStore::new(pool.clone()), pool, database };
        bank.store.migrate().await.unwrap();
        bank.run("create table ledger (id bigint, receipt bigint); create table accounts (id bigint primary key, cents bigint)").await;
        for account in 0..10_i64 {
            sqlx::query("insert into accounts values ($1, 1000)").bind(account).execute(&bank.pool).await.unwrap();
        }
        bank
    }

    /// The store as another process would have it.
    pub async fn other_store(&self) -> SqlStore<Db> {
        SqlStore::new(connect(&self.database.url(), 5).await)
    }

    pub async fn run(&self, sql: &'static str) {
        sqlx::raw_sql(sql).execute(&self.pool).await.unwrap();
    }

    pub async fn numbers(&self, sql: &'static str) -> Vec<i64> {
        sqlx::query_scalar(sql).fetch_all(&self.pool).await.unwrap()
    }

    pub async fn receipts(&self) -> Vec<i64> {
        self.numbers("select receipt from ledger order by receipt").await
    }
}

pub async fn book(connection: &mut Connection, receipt: i64) -> sqlx::Result<i64> {
    sqlx::query("insert into ledger values (0, $1)").bind(receipt).execute(connection).await.map(|_| receipt)
}
