//! Four processes that each move money for the same thousand keys, and are killed at random. A test runs itself again as
//! its children.

use std::process::{Child, Command, Stdio};

use futures_util::{StreamExt, stream};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use retry_runtime::{RetryError, retryable};
use retry_sqlx::SqlStore;
use sqlx::pool::PoolOptions;
use tokio::time::{sleep, timeout};

use super::{Bank, Db};
use crate::{BankError, ms};

const KEYS: i64 = 1000;
const CHILD: &str = "RETRY_TEST_CHILD";

/// The accounts that a key's cent moves from and to. Both orders occur, so PostgreSQL meets deadlocks too.
fn accounts_of(key: i64) -> [i64; 2] {
    [key % 10, (key + 1 + key / 10 % 3 * 4) % 10]
}

/// The receipt is new for each attempt, so a caller can tell that it has got the one that was committed.
#[retryable(
    when = retry_sqlx::is_transient,
    max_attempts = unlimited,
    backoff(delay = 2, multiplier = 2, max_delay = 100, random = true),
    idempotent(key = key, store = store, name = "transfer", wait = "1s", transaction = tx),
)]
async fn transfer(store: &SqlStore<Db>, key: i64) -> Result<i64, BankError> {
    let receipt = rand::random();
    for (account, cents) in accounts_of(key).into_iter().zip([-1_i64, 1]) {
        sqlx::query("update accounts set cents = cents + $1 where id = $2")
            .bind(cents)
            .bind(account)
            .execute(&mut *tx)
            .await?;
        sleep(ms(1)).await;
    }
    sqlx::query("insert into ledger values ($1, $2)").bind(key).bind(receipt).execute(&mut *tx).await?;
    Ok(receipt)
}

#[retryable(when = retry_sqlx::is_transient, max_attempts = unlimited, backoff(delay = 20))]
async fn ledger(pool: &sqlx::Pool<Db>) -> sqlx::Result<Vec<(i64, i64)>> {
    sqlx::query_as("select id, receipt from ledger order by id").fetch_all(pool).await
}

/// If this process is a child: sends every key, from where the others are, and checks its receipts against the ledger.
pub async fn ran_as_child(adapt: impl FnOnce(SqlStore<Db>) -> SqlStore<Db>) -> bool {
    let Ok(settings) = std::env::var(CHILD) else { return false };
    let (first, url) = settings.split_once(' ').unwrap();
    let pool = PoolOptions::new().max_connections(3).connect_lazy(url).unwrap();
    let (store, first) = (adapt(SqlStore::new(pool.clone())), first.parse().unwrap());
    let send = async |key| loop {
        match transfer(&store, key).await {
            Err(BankError::Retry(RetryError::InProgress)) => {}
            receipt => return (key, receipt.unwrap()),
        }
    };
    let mut receipts: Vec<_> =
        stream::iter((first..KEYS).chain(0..first)).map(send).buffer_unordered(3).collect().await;
    receipts.sort_unstable();
    assert_eq!(receipts, ledger(&pool).await.unwrap());
    true
}

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _has_exited = self.0.kill();
        self.0.wait().unwrap();
    }
}

/// Runs the children on `url`, and calls `between_kills` with the number of keys that are done.
pub async fn run(bank: &Bank, url: &str, mut between_kills: impl AsyncFnMut(usize)) {
    let test = std::thread::current().name().unwrap().to_owned();
    let start = |first: usize| {
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.args(["--exact", &test, "--nocapture"]).env(CHILD, format!("{first} {url}"));
        Process(child.stdout(Stdio::null()).spawn().unwrap())
    };
    let (mut children, mut rng, mut kills) = ([0; 4].map(start), StdRng::seed_from_u64(1), 0);
    let killing = async {
        while let done @ ..950 = ledger(&bank.pool).await.unwrap().len() {
            let victim = &mut children[rng.random_range(0..4)];
            assert!(victim.0.try_wait().unwrap().is_none_or(|status| status.success()), "a child has failed");
            *victim = start(done);
            kills += 1;
            between_kills(done).await;
            sleep(ms(rng.random_range(20..200))).await;
        }
        for child in &mut children {
            while child.0.try_wait().unwrap().is_none() {
                sleep(ms(20)).await;
            }
            assert!(child.0.wait().unwrap().success());
        }
    };
    timeout(ms(600_000), killing).await.expect("the children have not finished");
    println!("{kills} kills");
    assert!(kills >= 10);

    let mut balances = [1000; 10];
    for (account, cents) in (0..KEYS).flat_map(|key| accounts_of(key).into_iter().zip([-1, 1])) {
        balances[usize::try_from(account).unwrap()] += cents;
    }
    assert_eq!(bank.numbers("select id from ledger order by id").await, (0..KEYS).collect::<Vec<_>>());
    assert_eq!(bank.numbers("select cents from accounts order by id").await, balances);
}

#[tokio::test]
async fn killed_processes_move_each_keys_money_exactly_once() {
    if !ran_as_child(|store| store).await {
        let bank = Bank::open(1).await;
        run(&bank, &bank.database.url(), async |_| {}).await;
    }
}
