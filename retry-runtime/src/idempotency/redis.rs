//! The store on Redis.

use std::{
    fmt,
    sync::{Arc, Condvar, LazyLock, Mutex, PoisonError},
    time::{Duration, Instant},
};

use redis::{Client, Connection, RedisError, Script};

use super::store::{IdempotencyStore, Swap, Swapped};
use crate::{error::StoreError, sync::lock};

const MAX_CONNECTIONS: usize = 16;

/// The swap as one atomic script. Its arguments are the expected record, whether an absent key will do, the
/// replacement, and its lifetime in milliseconds, which is 0 to delete. The `redis` crate loads the script again if
/// the server has lost it.
static SWAP: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "local current = redis.call('GET', KEYS[1])
        if current ~= ARGV[1] and (current or ARGV[2] == '0') then return {0, current} end
        if ARGV[4] == '0' then redis.call('DEL', KEYS[1]) else redis.call('SET', KEYS[1], ARGV[3], 'PX', ARGV[4]) end
        return {1, false}",
    )
});

/// Idempotency records on a Redis server, shared between processes. Clones share their connections.
///
/// The address, password, database and TLS are the `redis` crate's to configure. Connections are
/// made when needed, 16 at most, and made again after a failure. The server must run with
/// `maxmemory-policy noeviction`, or it may drop a record and let a charge repeat.
///
/// ```
/// use retry_runtime::idempotency::RedisStore;
///
/// let store = RedisStore::new(redis::Client::open("redis://127.0.0.1:6379/2")?).with_prefix("shop:");
/// # Ok::<(), redis::RedisError>(())
/// ```
#[derive(Clone)]
pub struct RedisStore {
    prefix: Arc<str>,
    timeout: Duration,
    pool: Arc<Pool>,
}

struct Pool {
    client: Client,
    state: Mutex<PoolState>,
    returned: Condvar,
}

#[derive(Default)]
struct PoolState {
    idle: Vec<Connection>,
    in_use: usize,
}

/// One place in the pool, with its connection if it has one yet. Both go back on drop.
struct PooledConnection<'a> {
    pool: &'a Pool,
    connection: Option<Connection>,
}

impl RedisStore {
    /// A store on `client`'s server. It does not connect yet.
    #[must_use]
    pub fn new(client: Client) -> Self {
        let pool = Pool { client, state: Mutex::default(), returned: Condvar::new() };
        Self { prefix: "retry:".into(), timeout: Duration::from_secs(1), pool: Arc::new(pool) }
    }

    /// What each key starts with, in place of `retry:`.
    #[must_use]
    pub fn with_prefix(self, prefix: &str) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    /// How long one try of an operation may take, connecting included: 1 s by default, 1 ms at least.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    fn exchange(
        &self,
        idle: Option<Connection>,
        swap: &Swap<'_>,
        started: Instant,
    ) -> Result<(Connection, Swapped), RedisError> {
        // A socket takes no timeout of zero.
        let left = || self.timeout.saturating_sub(started.elapsed()).max(Duration::from_millis(1));
        let mut connection = idle.map_or_else(|| self.pool.client.get_connection_with_timeout(left()), Ok)?;
        connection.set_write_timeout(Some(left()))?;
        connection.set_read_timeout(Some(left()))?;
        let (done, current): (bool, Option<Vec<u8>>) = SWAP
            .key(format!("{}{}", self.prefix, swap.key()))
            .arg(swap.expected())
            .arg(swap.accepts(None))
            .arg(swap.replacement().unwrap_or_default())
            .arg(swap.replacement().map_or(0, |_| swap.ttl().as_millis()).to_string())
            .invoke(&mut connection)?;
        Ok((connection, if done { Swapped::Done } else { Swapped::Refused(current) }))
    }
}

/// A server's own words can quote a command, with its password or its key, so only their code is kept.
fn redacted(error: &RedisError) -> StoreError {
    let cause = match error.code() {
        _ if error.is_io_error() => return StoreError::new(format_args!("redis: {error}")),
        Some("OOM") => "the server has reached its `maxmemory`",
        Some("WRONGTYPE") => "the key holds another program's value",
        Some("NOAUTH" | "WRONGPASS") => "the password is missing or wrong",
        Some("NOPERM") => "the user needs EVALSHA, SCRIPT LOAD, GET, SET and DEL on the store's keys",
        _ => error.category(),
    };
    StoreError::new(format_args!("redis: {cause}{}", error.code().map(|code| format!(" ({code})")).unwrap_or_default()))
}

impl IdempotencyStore for RedisStore {
    fn swap(&self, swap: &Swap<'_>) -> Result<Swapped, StoreError> {
        let started = Instant::now();
        let mut pooled = self.pool.borrow(self.timeout)?;
        match self.exchange(pooled.connection.take(), swap, started) {
            Ok((connection, swapped)) => {
                pooled.connection = Some(connection);
                Ok(swapped)
            }
            Err(error) => {
                // After a restart the idle ones are dead too, and each would cost a try.
                lock(&self.pool.state).idle.clear();
                Err(redacted(&error))
            }
        }
    }
}

impl Pool {
    fn borrow(&self, timeout: Duration) -> Result<PooledConnection<'_>, StoreError> {
        let all_in_use = |state: &mut PoolState| state.in_use >= MAX_CONNECTIONS;
        let (mut state, waited) = self
            .returned
            .wait_timeout_while(lock(&self.state), timeout, all_in_use)
            .unwrap_or_else(PoisonError::into_inner);
        if waited.timed_out() {
            return Err(StoreError::new("redis: timed out waiting for a free connection"));
        }
        state.in_use += 1;
        Ok(PooledConnection { pool: self, connection: state.idle.pop() })
    }
}

impl Drop for PooledConnection<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.pool.state);
        state.in_use -= 1;
        state.idle.extend(self.connection.take());
        self.pool.returned.notify_one();
    }
}

impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisStore")
            .field("address", &format_args!("{}", self.pool.client.get_connection_info().addr()))
            .field("prefix", &self.prefix)
            .field("timeout", &self.timeout)
            .finish_non_exhaustive()
    }
}
