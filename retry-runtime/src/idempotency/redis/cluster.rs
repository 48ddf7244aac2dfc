//! Finding the primary that has a key's slot in a cluster.

use std::{
    collections::BTreeMap,
    net::IpAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use redis::{ConnectionInfo, ServerError, Value, from_redis_value_ref};

use super::{
    errors::{self, redis_error},
    node::Node,
    script::{Commands, command},
    topology::{Directory, Nodes, host_of},
};
use crate::{
    error::{ConfigError, StoreError, StoreErrorKind},
    idempotency::dispatch::Dispatcher,
};

const SLOTS: u16 = 16384;
/// How many nodes are asked in each round. They take turns.
const INFORMANTS: usize = 3;

/// What the user has said of a cluster.
#[derive(Clone)]
pub(super) struct ClusterSettings {
    /// The first seed, whose password and TLS settings go for the nodes that are found.
    pub(super) first: ConnectionInfo,
    seeds: Vec<ConnectionInfo>,
}

impl ClusterSettings {
    pub(super) fn new(seeds: Vec<ConnectionInfo>) -> Result<Self, ConfigError> {
        if seeds.iter().any(|seed| host_of(seed).is_none()) {
            return Err(ConfigError::new(
                "a cluster cannot be reached by a Unix socket; give each node's host and port",
            ));
        }
        if seeds.iter().any(|seed| seed.redis_settings().db() != 0) {
            return Err(ConfigError::new("a cluster has only database 0; leave the number out, and use `with_prefix`"));
        }
        let first = seeds.first().cloned();
        let first = first.ok_or_else(|| ConfigError::new("there is no node to ask; give a client for one at least"))?;
        Ok(Self { first, seeds })
    }
}

pub(super) struct Cluster {
    seeds: Vec<Arc<Node>>,
    /// The hosts of the seeds that are names.
    seed_names: Arc<[String]>,
    nodes: Nodes,
    next_informant: AtomicUsize,
}

/// Each range of slots under its first, with its last and its primary.
pub(super) struct SlotMap(BTreeMap<u16, (u16, Arc<Node>)>);

impl SlotMap {
    pub(super) fn primary_of(&self, key: &str) -> Result<Arc<Node>, StoreError> {
        let slot = slot_of(key);
        let range = self.0.range(..=slot).next_back().filter(|(_, (last, _))| slot <= *last);
        range
            .map(|(_, (_, primary))| Arc::clone(primary))
            .ok_or_else(|| redis_error(StoreErrorKind::Unavailable, "no node of the cluster serves the key's slot"))
    }

    /// It fails if a slot has none, since a listing would then miss that one's keys.
    pub(super) fn primaries(&self) -> Result<Vec<Arc<Node>>, StoreError> {
        let served: u32 = self.0.iter().map(|(first, (last, _))| u32::from(last.saturating_sub(*first)) + 1).sum();
        if served < SLOTS.into() {
            return Err(redis_error(StoreErrorKind::Unavailable, "no node of the cluster serves some of its slots"));
        }
        let by_address: BTreeMap<_, _> =
            self.0.values().map(|(_, primary)| (primary.info().addr().to_string(), Arc::clone(primary))).collect();
        Ok(by_address.into_values().collect())
    }
}

/// The slot as the server computes it: from what stands in the key's first braces, unless that is nothing.
fn slot_of(key: &str) -> u16 {
    let tag = key.split_once('{').and_then(|(_, rest)| rest.split_once('}')).map(|(tag, _)| tag);
    crc16::State::<crc16::XMODEM>::calculate(tag.filter(|tag| !tag.is_empty()).unwrap_or(key).as_bytes()) % SLOTS
}

impl Cluster {
    pub(super) fn new(settings: &ClusterSettings, dispatcher: &Arc<Dispatcher>) -> Self {
        Self {
            seeds: settings.seeds.iter().map(|seed| Node::new(seed.clone(), dispatcher)).collect(),
            seed_names: settings
                .seeds
                .iter()
                .filter_map(host_of)
                .filter(|host| host.parse::<IpAddr>().is_err())
                .map(str::to_owned)
                .collect(),
            nodes: Nodes::new(settings.first.clone(), dispatcher),
            next_informant: AtomicUsize::new(0),
        }
    }

    /// The node that a `MOVED` or an `ASK` from `sender` points to.
    pub(super) fn redirected_to(&self, sender: &Node, error: &ServerError) -> Option<Arc<Node>> {
        let (_slot, address) = error.details().filter(|_| matches!(error.code(), "MOVED" | "ASK"))?.split_once(' ')?;
        let (host, port) = address.rsplit_once(':')?;
        self.named_by(sender, host, port.parse().ok()?, None)
    }

    /// An empty host is the informant's own, and `?` is one that it does not know.
    fn named_by(&self, informant: &Node, host: &str, port: u16, name: Option<String>) -> Option<Arc<Node>> {
        let host = if host.is_empty() { host_of(informant.info())? } else { host };
        let node = (host != "?").then(|| self.nodes.at((host.to_owned(), port)))?;
        node.tls_names.learn(name, &self.seed_names);
        Some(node)
    }

    fn read_range(&self, informant: &Node, range: &Value) -> Option<(u16, (u16, Arc<Node>))> {
        let [first, last, primary, ..] = range.as_sequence()? else { return None };
        let [host, port, rest @ ..] = primary.as_sequence()? else { return None };
        // Since Redis 7, the node's id is followed by a map that may have its name.
        let details = rest.get(1).and_then(|map| from_redis_value_ref::<BTreeMap<String, String>>(map).ok());
        let name = details.and_then(|mut details| details.remove("hostname")).filter(|name| !name.is_empty());
        let number = |value| from_redis_value_ref::<u16>(value).ok();
        let host = from_redis_value_ref::<Option<String>>(host).ok()?.unwrap_or_default();
        Some((number(first)?, (number(last)?, self.named_by(informant, &host, number(port)?, name)?)))
    }
}

impl Directory for Cluster {
    type Map = SlotMap;
    /// A node says so itself when a slot has left it, so this is only a backstop.
    const REFRESH_INTERVAL: Duration = Duration::from_secs(60);

    fn informants(&self, known: Option<&SlotMap>) -> Vec<Arc<Node>> {
        let mut all = self.seeds.clone();
        for (_, primary) in known.into_iter().flat_map(|map| map.0.values()) {
            if !all.iter().any(|node| node.info().addr() == primary.info().addr()) {
                all.push(Arc::clone(primary));
            }
        }
        let first = self.next_informant.fetch_add(INFORMANTS, Relaxed) % all.len();
        all.rotate_left(first);
        all.truncate(INFORMANTS);
        all
    }

    fn question(&self) -> Commands {
        Commands::of([command("CLUSTER", "SLOTS")])
    }

    /// Maps have no order, since a node that is given a key of another's corrects it.
    fn read(&self, informant: &Node, mut replies: Vec<Value>) -> Result<(SlotMap, u64), StoreError> {
        match replies.pop() {
            Some(Value::Array(ranges)) if ranges.is_empty() => {
                Err(redis_error(StoreErrorKind::Unavailable, "the cluster has no slots assigned"))
            }
            Some(Value::Array(ranges)) => {
                Ok((SlotMap(ranges.iter().filter_map(|range| self.read_range(informant, range)).collect()), 0))
            }
            Some(Value::ServerError(error)) => Err(errors::of_command("CLUSTER SLOTS", &error)),
            _ => Err(errors::unexpected_reply("CLUSTER SLOTS")),
        }
    }
}
