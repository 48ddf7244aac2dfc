//! The suite that every store must pass.

use std::{
    fmt::Display,
    sync::Arc,
    time::{Duration, Instant},
};

use rand::{TryRng, rngs::SysRng};
use retry_options::MAX_NAME_BYTES;

use super::{
    adapter::{AsyncDriver, BlockingDriver, Driver, UsersStore},
    backend::{AsyncIdempotencyStore, IdempotencyStore},
    codec::MAX_RESULT_BYTES,
    dispatch::{Link, OpenLink, Operation, Reply, Urgency},
    key::{self, MAX_KEY_BYTES},
    swap::{Answer, LONGEST_TIME, Swap, Swapped},
    tries::holder_starts_by,
};
use crate::{
    error::{StoreError, StoreErrorKind},
    time::{Clock, block_on},
};

/// The lifetime of a record that must outlast the suite.
const LONG: Duration = Duration::from_secs(10 * 60);
/// The lifetime of a record whose end the suite waits for.
const SHORT: Duration = Duration::from_secs(1);
/// How much longer such a record may live, for a store whose clock has whole seconds.
const SLACK: Duration = Duration::from_secs(1);

const RACERS: u8 = 16;
const RACES: u8 = 20;

/// Checks that `store` keeps the contract of [`IdempotencyStore::swap`]: its conditions, its answers, keys and records
/// of every size and content, expiry, and atomicity when callers race.
///
/// It takes a few seconds of real time, so do not call it under a virtual or paused clock. It writes under a random
/// name, and what it leaves expires within ten minutes.
///
/// ```
/// use retry_runtime::{idempotency::MemoryStore, test_util::check_store};
///
/// check_store(MemoryStore::new())?;
/// # Ok::<(), retry_runtime::StoreError>(())
/// ```
///
/// # Errors
///
/// At the first rule that the store breaks, which the message names, or if the store fails.
pub fn check_store(store: impl IdempotencyStore) -> Result<(), StoreError> {
    block_on(start(BlockingDriver(store)))
}

/// As [`check_store`], for a store whose driver is async.
///
/// ```
/// use retry_runtime::{idempotency::MemoryStore, test_util::check_store_async};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), retry_runtime::StoreError> {
/// check_store_async(MemoryStore::new()).await?;
/// # Ok(())
/// # }
/// ```
///
/// # Errors
///
/// At the first rule that the store breaks, which the message names, or if the store fails.
pub async fn check_store_async(store: impl AsyncIdempotencyStore) -> Result<(), StoreError> {
    start(AsyncDriver(store)).await
}

/// Even our own stores are reached as a user's would be, so that it is their `swap` that is tested.
fn start<D: Driver>(driver: D) -> Reply<()> {
    let link = UsersStore::new(driver).open();
    Arc::clone(&link).dispatcher().run(Urgency::Holder, async move {
        let name = format!("check_store {:016x}", SysRng.try_next_u64().map_err(StoreError::new)?);
        let suite = Suite { link, name };
        suite.conditions().await?;
        suite.keys().await?;
        suite.records().await?;
        suite.races().await?;
        suite.expiry().await
    })
}

/// One swap: what it accepts, and what it writes.
#[derive(Clone, Copy)]
struct Step<'a> {
    expected: &'a [u8],
    accepts_absent: bool,
    replacement: Option<&'a [u8]>,
    ttl: Duration,
}

/// A swap that takes a free key, as a claim does.
fn create(record: &[u8], ttl: Duration) -> Step<'_> {
    Step { expected: record, accepts_absent: true, replacement: Some(record), ttl }
}

/// A swap that needs the key to hold `expected`, as a renewal does.
fn replace<'a>(expected: &'a [u8], replacement: Option<&'a [u8]>, ttl: Duration) -> Step<'a> {
    Step { expected, accepts_absent: false, replacement, ttl }
}

/// A swap that no record is right for, so that its refusal shows what the key holds.
const READ: Step<'static> =
    Step { expected: b"nothing", accepts_absent: false, replacement: Some(b"wrong"), ttl: LONG };

fn holds(record: &[u8]) -> Swapped {
    Swapped::Refused(Some(record.to_vec()))
}

const ABSENT: Swapped = Swapped::Refused(None);

#[derive(Clone)]
struct Suite {
    link: Arc<dyn Link>,
    name: String,
}

impl Suite {
    async fn swap(&self, key: &str, Step { expected, accepts_absent, replacement, ttl }: Step<'_>) -> Answer {
        // The name is as long as a name can be.
        let key = key::scoped(&format!("{:-<MAX_NAME_BYTES$}", self.name), key)?;
        let swap =
            Swap { expected, accepts_absent, replacement, ttl, ..Swap::reading(&key, Clock::new(None, true).now()) };
        self.link.try_swap(&Operation::new(&swap), holder_starts_by()).await
    }

    /// Makes the swaps in turn. `rule` is broken unless each gets the answer beside it.
    async fn expect(&self, rule: &str, key: &str, steps: &[(Step<'_>, Swapped)]) -> Result<(), StoreError> {
        for (step, expected) in steps {
            let answer = self.swap(key, *step).await.map_err(|error| {
                StoreError::of(error.kind(), format_args!("the store failed ({error}) on the rule that {rule}"))
            })?;
            if answer != *expected {
                return Err(broken(rule));
            }
        }
        Ok(())
    }

    async fn conditions(&self) -> Result<(), StoreError> {
        use Swapped::Done;
        let (first, second) = (&b"first"[..], &b"second"[..]);
        let save = |expected, replacement| Step { accepts_absent: true, ..replace(expected, replacement, LONG) };
        let rules: [(_, &[_]); 8] = [
            ("a swap that does not accept an absent key leaves it absent", &[(READ, ABSENT), (READ, ABSENT)]),
            ("a swap that accepts an absent key is made", &[(create(first, LONG), Done)]),
            (
                "a refusal has the key's record, and changes nothing",
                &[(create(second, LONG), holds(first)), (READ, holds(first))],
            ),
            (
                "only the whole expected record is accepted",
                &[
                    (replace(b"firs", Some(second), LONG), holds(first)),
                    (replace(b"first ", Some(second), LONG), holds(first)),
                    (replace(b"FIRST", Some(second), LONG), holds(first)),
                ],
            ),
            (
                "a deletion has the same condition as a write",
                &[(save(second, None), holds(first)), (READ, holds(first))],
            ),
            (
                "the expected record is replaced",
                &[(save(first, Some(second)), Done), (replace(second, Some(first), LONG), Done), (READ, holds(first))],
            ),
            ("a swap with no replacement deletes the key", &[(save(first, None), Done), (READ, ABSENT)]),
            (
                "an absent key can be deleted, and written again",
                &[(save(first, None), Done), (save(first, Some(second)), Done), (READ, holds(second))],
            ),
        ];
        for (rule, steps) in rules {
            self.expect(rule, "conditions", steps).await?;
        }
        Ok(())
    }

    async fn keys(&self) -> Result<(), StoreError> {
        let longest = |last| format!("{}{last}", "k".repeat(MAX_KEY_BYTES - 1));
        let odd =
            ["key", "KEY", "key ", "key\0", "key\r\n", "ke_", "k%", "k*", "{key}", "'key\"\\", "é", "e\u{301}", "🔑"];
        for key in odd.map(str::to_owned).into_iter().chain([longest('a'), longest('b')]) {
            let steps = [(create(key.as_bytes(), LONG), Swapped::Done), (READ, holds(key.as_bytes()))];
            self.expect("keys that differ in any byte are kept apart", &key, &steps).await?;
        }
        Ok(())
    }

    async fn records(&self) -> Result<(), StoreError> {
        // A record is its result and a header of less than 64 bytes.
        for length in [256, MAX_RESULT_BYTES + 64] {
            let record: Vec<u8> = (0..=u8::MAX).cycle().take(length).collect();
            let steps = [
                (create(&record, LONG), Swapped::Done),
                (READ, holds(&record)),
                (replace(&record, None, LONG), Swapped::Done),
            ];
            self.expect("a record of any bytes, up to just over 1 MiB, comes back whole", "records", &steps).await?;
        }
        let steps = [
            (create(b"lasting", LONGEST_TIME), Swapped::Done),
            (READ, holds(b"lasting")),
            (replace(b"lasting", None, LONG), Swapped::Done),
        ];
        self.expect("a record can live for 100 years", "records", &steps).await
    }

    /// In each race, all take one free key at once, and then all replace the winner's record at once.
    async fn races(&self) -> Result<(), StoreError> {
        for race in 0..RACES {
            let key = format!("race {race}");
            let winner = self.race(&key, 0, None).await?;
            self.race(&key, 1, Some(winner)).await?;
        }
        Ok(())
    }

    async fn race(&self, key: &str, lap: u8, expected: Option<[u8; 2]>) -> Result<[u8; 2], StoreError> {
        const RULE: &str = "of the swaps that race for one key, one is made and the others see its record";
        let start = |racer| {
            let (suite, key, record) = (self.clone(), key.to_owned(), [lap, racer]);
            let answer = self.link.dispatcher().run(Urgency::Holder, async move {
                let step = expected.as_ref().map_or(create(&record, LONG), |held| replace(held, Some(&record), LONG));
                suite.swap(&key, step).await
            });
            (record, answer)
        };
        let (mut winners, mut refusals) = (Vec::new(), Vec::new());
        for (record, answer) in (0..RACERS).map(start).collect::<Vec<_>>() {
            match answer.await? {
                Swapped::Done => winners.push(record),
                refusal @ Swapped::Refused(_) => refusals.push(refusal),
            }
        }
        match winners[..] {
            [winner] if refusals.iter().all(|refusal| *refusal == holds(&winner)) => Ok(winner),
            _ => Err(broken(RULE)),
        }
    }

    async fn expiry(&self) -> Result<(), StoreError> {
        use Swapped::Done;
        const LIVES: &str = "a record lives for its `ttl`";
        let record = &b"record"[..];
        // A slow store may let a short record expire between two steps, which proves nothing.
        let started = Instant::now();
        let in_time = |checked: Result<(), _>| {
            checked.or_else(|error| if started.elapsed() < SHORT { Err(error) } else { Ok(()) })
        };

        self.expect(LIVES, "shortened", &[(create(record, LONG), Done), (replace(record, Some(record), SHORT), Done)])
            .await?;
        self.expect(LIVES, "extended", &[(create(record, SHORT), Done), (create(record, LONG), Done)]).await?;
        self.expect(LIVES, "expires", &[(create(record, SHORT), Done)]).await?;
        self.expect(LIVES, "refuses", &[(create(record, SHORT), Done)]).await?;
        let written = Instant::now();
        self.link.dispatcher().sleep_until(started + SHORT / 2).await;
        in_time(self.expect(LIVES, "refuses", &[(READ, holds(record))]).await)?;

        self.link.dispatcher().sleep_until(written + SHORT + SLACK).await;
        let expired =
            [(replace(record, Some(record), LONG), ABSENT), (create(b"next", LONG), Done), (READ, holds(b"next"))];
        self.expect("an expired record counts as absent", "expires", &expired).await?;
        self.expect("a refusal leaves the record's `ttl` as it was", "refuses", &[(READ, ABSENT)]).await?;
        self.expect("each write sets the `ttl` anew", "shortened", &[(READ, ABSENT)]).await?;
        self.expect("each write sets the `ttl` anew", "extended", &[(READ, holds(record))]).await
    }
}

fn broken(rule: impl Display) -> StoreError {
    StoreError::of(StoreErrorKind::Other, format_args!("the store breaks the rule that {rule}"))
}
