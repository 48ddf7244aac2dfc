//! A transaction that is retried while another connection holds SQLite's write lock.

use std::{sync::mpsc, thread, time::Duration};

use retry_examples::Narrator;
use retry_runtime::retryable;
use rusqlite::{Connection, ErrorCode};

#[retryable(
    when = |error| error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy),
    max_attempts = unlimited,
    timeout = "30s",
    backoff(delay = "20ms", multiplier = 2, jitter = equal),
    listeners = [Narrator],
    context = ctx,
)]
fn transfer(db: &mut Connection, cents: i64, attempts: &mpsc::Sender<u32>) -> rusqlite::Result<()> {
    // Only so that the other connection can let go at the third attempt.
    attempts.send(ctx.attempt()).ok();
    let transaction = db.transaction()?;
    transaction.execute("UPDATE accounts SET cents = cents - ?1 WHERE name = 'current'", [cents])?;
    transaction.execute("UPDATE accounts SET cents = cents + ?1 WHERE name = 'savings'", [cents])?;
    transaction.commit()
}

fn run() -> anyhow::Result<Vec<i64>> {
    let folder = tempfile::tempdir()?;
    let [mut db, other] =
        [Connection::open(folder.path().join("bank.db"))?, Connection::open(folder.path().join("bank.db"))?];
    db.busy_timeout(Duration::ZERO)?;
    db.execute_batch(
        "CREATE TABLE accounts (name, cents); INSERT INTO accounts VALUES ('current', 100), ('savings', 0)",
    )?;

    other.execute_batch("BEGIN IMMEDIATE; UPDATE accounts SET cents = cents + 1000 WHERE name = 'current'")?;
    let (attempts, heard) = mpsc::channel();
    let writer = thread::spawn(move || {
        heard.iter().find(|attempt| *attempt == 3);
        other.execute_batch("COMMIT")
    });
    println!("moving 30 cents while another connection writes");
    transfer(&mut db, 30, &attempts)?;
    writer.join().expect("the writer does not panic")?;

    let balances = db
        .prepare("SELECT cents FROM accounts ORDER BY name")?
        .query_map([], |row| row.get(0))?
        .collect::<Result<_, _>>()?;
    println!("balances: {balances:?}");
    Ok(balances)
}

fn main() -> anyhow::Result<()> {
    run().map(drop)
}

#[test]
fn both_writes_land_once() {
    assert_eq!(run().unwrap(), [1070, 30]);
}
