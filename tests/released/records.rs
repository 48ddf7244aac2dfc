//! Writes one idempotency record of each kind to Redis, or checks that each is replayed.
//!
//! `run` builds this against the last release and against today's crates, so it uses only what both have.

use std::{collections::BTreeMap, io, time::Duration};

use retry_runtime::{RetryError, idempotency::RedisStore, redis, retryable};
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Receipt {
    text: String,
    lines: BTreeMap<String, f64>,
    refund: Option<u64>,
}

fn receipt() -> Receipt {
    Receipt { text: "reçu: 1".to_owned(), lines: [("tea".to_owned(), 2.5)].into(), refund: None }
}

type Body = fn() -> io::Result<Receipt>;

#[retryable(
    idempotent(key = (account, order), fingerprint = cents, store = store, name = name),
    in_doubt = io::ErrorKind::TimedOut,
)]
fn pay(store: &RedisStore, name: &str, account: u32, order: &str, cents: u32, body: Body) -> io::Result<Receipt> {
    body()
}

fn refusal(result: io::Result<Receipt>) -> RetryError {
    result.unwrap_err().downcast().unwrap()
}

fn main() {
    let [_, step, url, name] = std::env::args().collect::<Vec<_>>().try_into().unwrap();
    let store = RedisStore::new(redis::Client::open(url).unwrap()).with_timeout(Duration::from_secs(10));
    // `name` is that of the version which writes.
    let pay = |order, cents, body| pay(&store, &name, 7, order, cents, body);
    let paid = r"a:key\with escapes";
    if step == "write" {
        assert_eq!(pay(paid, 250, || Ok(receipt())).unwrap(), receipt());
        assert!(pay("in doubt", 250, || Err(io::ErrorKind::TimedOut.into())).is_err());
        // The process ends while it holds this key.
        drop(pay("running", 250, || std::process::exit(0)));
        unreachable!("the last body has not run");
    }
    let must_not_run = || panic!("the body has run again");
    assert_eq!(pay(paid, 250, must_not_run).unwrap(), receipt());
    assert_eq!(refusal(pay(paid, 999, must_not_run)), RetryError::KeyReused);
    for (order, expected) in [("in doubt", RetryError::InDoubt), ("running", RetryError::InProgress)] {
        match refusal(pay(order, 250, must_not_run)) {
            // The last release cannot read a claim that outlasts its lease, or a doubt. All that counts is that it runs neither.
            RetryError::Store(error) if name == "new" => assert!(error.to_string().contains("unknown version 3")),
            other => assert_eq!(other, expected),
        }
    }
}
