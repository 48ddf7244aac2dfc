//! What users hold.

use std::{
    fmt,
    ops::Deref,
    panic::{RefUnwindSafe, UnwindSafe},
    sync::Arc,
    time::{Duration, Instant},
};

use redis::{Client, ConnectionInfo};

#[cfg(feature = "redis-cluster")]
use super::cluster::ClusterSettings;
#[cfg(feature = "redis-sentinel")]
use super::sentinel::SentinelSettings;
use super::{
    errors,
    link::{Connections, RedisLink, Settings},
    retention::Retention,
    router::Deployment,
};
#[cfg(any(feature = "redis-cluster", feature = "redis-sentinel"))]
use crate::error::ConfigError;
use crate::{
    error::StoreError,
    idempotency::{
        backend::{AsyncIdempotencyStore, IdempotencyStore},
        dispatch::{Link, OpenLink, Operation, PerProcess, Reply, Urgency},
        page::Page,
        store::{Backend, Store},
        swap::{LONGEST_TIME, Priority, Swap, Swapped},
    },
    time::{Clock, block_on, poll_once},
};

/// Idempotency records on Redis, shared between processes. It serves sync and async calls, and needs no async runtime.
///
/// It needs the feature `redis`, or `redis-sentinel` or `redis-cluster` for those constructors.
///
/// Make one and clone it: clones share their threads and connections, which are made when needed, and made again
/// after a failure or a `fork`. The address, password, database and TLS are the `redis` crate's to configure. A
/// server that may evict keys is refused, since it could drop a record and let a charge repeat. So is one without `appendonly`,
/// for a call with `in_doubt`.
///
/// ```
/// use retry_runtime::{idempotency::RedisStore, redis};
///
/// let store = RedisStore::new(redis::Client::open("redis://127.0.0.1:6379/2")?).with_prefix("shop:");
/// # Ok::<(), redis::RedisError>(())
/// ```
#[derive(Clone)]
pub struct RedisStore {
    server: Server,
    store: Store,
}

/// What the `Store` inside a `RedisStore` reaches.
#[derive(Clone)]
struct Server {
    settings: Settings,
    shared: Arc<Shared>,
}

struct Shared {
    deployment: Deployment,
    connections: PerProcess<Arc<Connections>>,
}

// A panic in a caller cannot leave a connection half used, since only the store's own threads touch them.
impl UnwindSafe for RedisStore {}
impl RefUnwindSafe for RedisStore {}

impl RedisStore {
    /// A store on `client`'s server. It does not connect yet.
    #[must_use]
    pub fn new(client: Client) -> Self {
        Self::on(Deployment::Single(info(client)))
    }

    /// A store on the primary that `sentinels` watch, which it follows through failovers. It does not connect yet.
    ///
    /// The host in `primary`'s URL is the primary's name in Sentinel. Its password, database and TLS settings go for
    /// whichever server that is.
    ///
    /// ```
    /// use retry_runtime::{idempotency::RedisStore, redis::Client};
    ///
    /// let sentinels = [Client::open("redis://10.0.0.1:26379")?, Client::open("redis://10.0.0.2:26379")?];
    /// let store = RedisStore::sentinel(Client::open("redis://:password@mymaster/2")?, sentinels)?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If there is no sentinel, or `primary` has no host.
    #[cfg(feature = "redis-sentinel")]
    pub fn sentinel(primary: Client, sentinels: impl IntoIterator<Item = Client>) -> Result<Self, ConfigError> {
        SentinelSettings::new(info(primary), sentinels.into_iter().map(info).collect())
            .map(Deployment::Sentinel)
            .map(Self::on)
    }

    /// A store on the cluster that `nodes` are part of, which it follows through reshardings and failovers. It does
    /// not connect yet. The first one's password and TLS settings go for the nodes that it finds.
    ///
    /// ```
    /// use retry_runtime::{idempotency::RedisStore, redis::Client};
    ///
    /// let store = RedisStore::cluster([Client::open("redis://10.0.0.1")?, Client::open("redis://10.0.0.2")?])?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If there is no node, or one has a Unix socket or a database other than 0.
    #[cfg(feature = "redis-cluster")]
    pub fn cluster(nodes: impl IntoIterator<Item = Client>) -> Result<Self, ConfigError> {
        ClusterSettings::new(nodes.into_iter().map(info).collect()).map(Deployment::Cluster).map(Self::on)
    }

    fn on(deployment: Deployment) -> Self {
        Self::of(Server {
            settings: Settings {
                prefix: "retry:".into(),
                timeout: Duration::from_secs(1),
                min_replicas: 0,
                retention: Retention::ThroughRestarts,
            },
            shared: Arc::new(Shared { deployment, connections: PerProcess::new() }),
        })
    }

    fn of(server: Server) -> Self {
        Self { store: Store(Backend::Remote(Arc::new(server.clone()))), server }
    }

    /// What each key starts with, in place of `retry:`.
    #[must_use]
    pub fn with_prefix(mut self, prefix: &str) -> Self {
        self.server.settings.prefix = prefix.into();
        Self::of(self.server)
    }

    /// How long one try of an operation may take, with DNS, TCP, TLS and the handshake: 1 s by default, 1 ms at least.
    #[must_use]
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.server.settings.timeout = timeout.clamp(Duration::from_millis(1), LONGEST_TIME);
        Self::of(self.server)
    }

    /// How many replicas must confirm each claim, renewal and save, by Redis's `WAIT`: none by default.
    ///
    /// Give the number of replicas that could be promoted, and a failover loses none of them. While fewer answer,
    /// calls end with `RetryError::Store` before their body.
    #[must_use]
    pub fn with_min_replicas(mut self, count: u32) -> Self {
        self.server.settings.min_replicas = count;
        Self::of(self.server)
    }

    /// Accepts any server: one that may evict keys, has no `appendonly`, or does not answer `INFO`. A key whose record is lost
    /// runs again.
    #[must_use]
    pub fn allow_eviction(mut self) -> Self {
        self.server.settings.retention = Retention::Unknown;
        Self::of(self.server)
    }

    /// Accepts a server without `appendonly`, such as a managed one that has replicas in its place. A key whose record is
    /// lost in a crash runs again.
    #[must_use]
    pub fn allow_loss_on_restart(mut self) -> Self {
        self.server.settings.retention = self.server.settings.retention.min(Retention::WhileRunning);
        Self::of(self.server)
    }
}

impl Server {
    fn link(&self) -> RedisLink {
        let connections = self.shared.connections.get(|| Connections::new(&self.shared.deployment));
        RedisLink { connections: Arc::clone(connections), settings: self.settings.clone() }
    }

    /// One try for a caller outside the dispatcher, such as a user's store around this one. The timeout covers the queue.
    fn try_once(&self, swap: &Swap<'_>) -> Reply<Swapped> {
        let (link, operation, timeout) = (self.link(), Operation::new(swap), self.settings.timeout);
        let deadline = Instant::now() + timeout;
        let urgency = if swap.priority == Priority::Newcomer { Urgency::Newcomer } else { Urgency::Holder };
        self.link().dispatcher().run(urgency, async move {
            let answer = link.dispatcher().until(deadline, link.try_swap(&operation, deadline)).await;
            answer.unwrap_or_else(|| Err(errors::timed_out(timeout)))
        })
    }
}

#[allow(clippy::needless_pass_by_value, reason = "it is mapped over clients")]
fn info(client: Client) -> ConnectionInfo {
    client.get_connection_info().clone()
}

impl Deref for RedisStore {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}

impl From<RedisStore> for Store {
    fn from(redis: RedisStore) -> Self {
        redis.store
    }
}

impl OpenLink for Server {
    fn open(self: Arc<Self>) -> Arc<dyn Link> {
        Arc::new(self.link())
    }
}

impl IdempotencyStore for RedisStore {
    fn swap(&self, swap: &Swap<'_>) -> Result<Swapped, StoreError> {
        block_on(self.server.try_once(swap))
    }

    fn scan(&self, prefix: &str, cursor: Option<&str>) -> Result<Page, StoreError> {
        poll_once(self.store.try_scan(prefix, cursor, &Clock::new(None, true)))
    }
}

impl AsyncIdempotencyStore for RedisStore {
    async fn swap_async(&self, swap: &Swap<'_>) -> Result<Swapped, StoreError> {
        self.server.try_once(swap).await
    }

    async fn scan_async(&self, prefix: &str, cursor: Option<&str>) -> Result<Page, StoreError> {
        self.store.try_scan(prefix, cursor, &Clock::new(None, false)).await
    }
}

impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisStore")
            .field("address", &format_args!("{}", self.server.shared.deployment))
            .field("prefix", &self.server.settings.prefix)
            .field("timeout", &self.server.settings.timeout)
            .field("min_replicas", &self.server.settings.min_replicas)
            .finish_non_exhaustive()
    }
}
