//! A payment whose key commits with its writes, so that neither a failure nor a double click moves money twice.

use retry_runtime::retryable;
use retry_sqlx::SqlStore;
use sqlx::{Sqlite, SqlitePool, sqlite::SqliteConnectOptions};

struct Bank {
    store: SqlStore<Sqlite>,
}

impl Bank {
    #[retryable(
        when = retry_sqlx::is_transient,
        backoff(delay = "20ms", multiplier = 2, random = true),
        idempotent(key = order, fingerprint = cents, store = self.store, name = "payment", wait = "5s", transaction = tx),
    )]
    async fn pay(&self, order: u32, cents: i64) -> anyhow::Result<String> {
        let add = "update accounts set cents = cents + $1 where name = $2 returning cents";
        sqlx::query(add).bind(cents).bind("shop").execute(&mut *tx).await?;
        let left: i64 = sqlx::query_scalar(add).bind(-cents).bind("alice").fetch_one(&mut *tx).await?;
        anyhow::ensure!(left >= 0, "too little money");
        Ok(format!("order {order} is paid, and {left} cents are left"))
    }
}

async fn run() -> anyhow::Result<Vec<i64>> {
    let folder = tempfile::tempdir()?;
    let file = SqliteConnectOptions::new().filename(folder.path().join("bank.db")).create_if_missing(true);
    let pool = SqlitePool::connect_with(file).await?;
    let accounts = "create table accounts (name, cents); insert into accounts values ('alice', 100), ('shop', 0)";
    sqlx::raw_sql(accounts).execute(&pool).await?;
    let bank = Bank { store: SqlStore::new(pool.clone()) };
    bank.store.migrate().await?;

    println!("a double click: {:?}", tokio::try_join!(bank.pay(1, 30), bank.pay(1, 30))?);
    println!("an order that fails half way: {}", bank.pay(2, 500).await.unwrap_err());
    println!("its key is free again: {}", bank.pay(2, 50).await?);

    let balances = sqlx::query_scalar("select cents from accounts order by name").fetch_all(&pool).await?;
    println!("balances: {balances:?}");
    Ok(balances)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    run().await.map(drop)
}

#[tokio::test]
async fn each_order_moves_its_money_once() {
    assert_eq!(run().await.unwrap(), [20, 80]);
}
