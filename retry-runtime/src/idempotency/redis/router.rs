//! The three kinds of deployment, and the server that a key goes to in each.

use std::{fmt, sync::Arc, time::Duration};

use redis::{ConnectionInfo, ServerError};

#[cfg(feature = "redis-cluster")]
use super::cluster::{Cluster, ClusterSettings};
#[cfg(feature = "redis-sentinel")]
use super::sentinel::{SentinelSettings, Sentinels};
#[cfg(any(feature = "redis-cluster", feature = "redis-sentinel"))]
use super::topology::Topology;
use super::{batch::TimeLimit, node::Node};
use crate::{error::StoreError, idempotency::dispatch::Dispatcher};

/// Where the user has said that the servers are.
pub(super) enum Deployment {
    Single(ConnectionInfo),
    #[cfg(feature = "redis-sentinel")]
    Sentinel(SentinelSettings),
    #[cfg(feature = "redis-cluster")]
    Cluster(ClusterSettings),
}

/// Leaves out the passwords.
impl fmt::Display for Deployment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Single(server) => server.addr().fmt(f),
            #[cfg(feature = "redis-sentinel")]
            Self::Sentinel(settings) => write!(f, "{} in Sentinel", settings.service),
            #[cfg(feature = "redis-cluster")]
            Self::Cluster(settings) => write!(f, "the cluster of {}", settings.first.addr()),
        }
    }
}

/// A deployment's servers, as one process knows them.
pub(super) enum Router {
    Single(Arc<Node>),
    #[cfg(feature = "redis-sentinel")]
    Sentinel(Arc<Topology<Sentinels>>),
    #[cfg(feature = "redis-cluster")]
    Cluster(Arc<Topology<Cluster>>),
}

#[cfg_attr(not(feature = "redis-cluster"), allow(unused_variables, clippy::unused_async))]
impl Router {
    pub(super) fn new(deployment: &Deployment, dispatcher: &Arc<Dispatcher>) -> Self {
        match deployment {
            Deployment::Single(server) => Self::Single(Node::new(server.clone(), dispatcher)),
            #[cfg(feature = "redis-sentinel")]
            Deployment::Sentinel(settings) => {
                Self::Sentinel(Topology::new(Sentinels::new(settings, dispatcher), dispatcher))
            }
            #[cfg(feature = "redis-cluster")]
            Deployment::Cluster(settings) => {
                Self::Cluster(Topology::new(Cluster::new(settings, dispatcher), dispatcher))
            }
        }
    }

    pub(super) async fn primary_of(&self, key: &str, limit: TimeLimit) -> Result<Arc<Node>, StoreError> {
        match self {
            Self::Single(node) => Ok(Arc::clone(node)),
            #[cfg(feature = "redis-sentinel")]
            Self::Sentinel(topology) => Ok(Arc::clone(&*topology.map(limit).await?)),
            #[cfg(feature = "redis-cluster")]
            Self::Cluster(topology) => topology.map(limit).await?.primary_of(key),
        }
    }

    /// Every server that has keys, in the order of their addresses.
    pub(super) async fn primaries(&self, limit: TimeLimit) -> Result<Vec<Arc<Node>>, StoreError> {
        #[cfg(feature = "redis-cluster")]
        if let Self::Cluster(topology) = self {
            return topology.map(limit).await?.primaries();
        }
        Ok(vec![self.primary_of("", limit).await?])
    }

    /// The node to send a swap to next, if `sender` has answered with a redirection.
    pub(super) fn redirected_to(&self, sender: &Node, error: &ServerError) -> Option<Arc<Node>> {
        #[cfg(feature = "redis-cluster")]
        if let Self::Cluster(topology) = self {
            return topology.directory.redirected_to(sender, error);
        }
        None
    }

    /// Has the primaries looked up again, in the background.
    pub(super) fn suspect(&self, timeout: Duration) {
        match self {
            Self::Single(_) => {}
            #[cfg(feature = "redis-sentinel")]
            Self::Sentinel(topology) => topology.suspect(timeout),
            #[cfg(feature = "redis-cluster")]
            Self::Cluster(topology) => topology.suspect(timeout),
        }
    }
}
