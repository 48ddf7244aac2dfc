//! Stateful retry: each failure rolls back and goes back to the queue, and a poison message is
//! dead-lettered with its cause.

use std::collections::VecDeque;

use retry_runtime::{RetryError, enable_retry, recover, retryable};
use rusqlite::Connection;

struct Message {
    id: u32,
    item: &'static str,
    count: i32,
}

#[derive(Debug, thiserror::Error)]
enum ConsumeError {
    #[error("{0}")]
    Database(#[from] rusqlite::Error),
    #[error("{0}")]
    Retry(#[from] RetryError),
}

struct Consumer {
    db: Connection,
}

#[enable_retry]
impl Consumer {
    #[retryable(stateful(key = message.id, per = ()), max_attempts = 3, backoff(delay = "20ms", multiplier = 2))]
    fn consume(&mut self, message: &Message) -> Result<(), ConsumeError> {
        let transaction = self.db.transaction()?;
        transaction.execute("INSERT INTO shipments VALUES (?1)", [message.id])?;
        transaction.execute("UPDATE stock SET count = count - ?1 WHERE item = ?2", (message.count, message.item))?;
        Ok(transaction.commit()?)
    }

    #[recover(RetryError::Exhausted)]
    fn dead_letter(&mut self, cause: &RetryError, message: &Message) -> Result<(), ConsumeError> {
        self.db.execute("INSERT INTO dead_letters VALUES (?1, ?2)", (message.id, cause.to_string()))?;
        Ok(())
    }
}

fn run() -> anyhow::Result<(String, String)> {
    let mut consumer = Consumer { db: Connection::open_in_memory()? };
    consumer.db.execute_batch(
        "CREATE TABLE stock (item, count CHECK (count >= 0));
        CREATE TABLE shipments (message);
        CREATE TABLE dead_letters (message, cause);
        INSERT INTO stock VALUES ('tea', 1), ('cake', 1);",
    )?;
    // The first needs the delivery that comes after it. The second can never be filled.
    let mut queue = VecDeque::from([
        Message { id: 1, item: "tea", count: 3 },
        Message { id: 2, item: "cake", count: 99 },
        Message { id: 3, item: "tea", count: -5 },
    ]);
    while let Some(message) = queue.pop_front() {
        match consumer.consume(&message) {
            Ok(()) => println!("message {}: acknowledged", message.id),
            Err(error) => {
                println!("message {}: rolled back and requeued ({error})", message.id);
                queue.push_back(message);
            }
        }
    }
    let text = |query| consumer.db.query_row(query, [], |row| row.get::<_, String>(0));
    let (shipped, dead) = (
        text("SELECT group_concat(message) FROM shipments")?,
        text("SELECT group_concat(message || ': ' || cause) FROM dead_letters")?,
    );
    println!("shipped: {shipped}\ndead letters: {dead}");
    Ok((shipped, dead))
}

fn main() -> anyhow::Result<()> {
    run().map(drop)
}

#[test]
fn nothing_of_a_failed_attempt_is_kept() {
    let (shipped, dead) = retry_runtime::test_util::VirtualClock::new().run(run).unwrap();
    assert_eq!(
        (shipped.as_str(), dead.as_str()),
        ("3,1", "2: gave up after 3 attempts: CHECK constraint failed: count >= 0")
    );
}
