//! Asking the sentinels which server is the primary.

use std::{collections::HashMap, sync::Arc, time::Duration};

use redis::{ConnectionInfo, Value, from_redis_value};

use super::{
    errors::{self, redis_error},
    node::Node,
    script::{Commands, command},
    topology::{Address, Directory, Nodes, host_of},
};
use crate::{
    error::{ConfigError, StoreError, StoreErrorKind},
    idempotency::dispatch::Dispatcher,
};

/// What the user has said of a deployment with Sentinel.
#[derive(Clone)]
pub(super) struct SentinelSettings {
    /// The name under which the sentinels watch the primary.
    pub(super) service: String,
    primary: ConnectionInfo,
    sentinels: Vec<ConnectionInfo>,
}

impl SentinelSettings {
    pub(super) fn new(primary: ConnectionInfo, sentinels: Vec<ConnectionInfo>) -> Result<Self, ConfigError> {
        let service = host_of(&primary).map(str::to_owned).ok_or_else(|| {
            ConfigError::new("the primary's URL needs its name in Sentinel for a host; write `redis://mymaster`")
        })?;
        if sentinels.is_empty() {
            return Err(ConfigError::new("there is no sentinel to ask; give a client for each of them"));
        }
        Ok(Self { service, primary, sentinels })
    }
}

pub(super) struct Sentinels {
    service: String,
    informants: Vec<Arc<Node>>,
    servers: Nodes,
}

impl Sentinels {
    pub(super) fn new(settings: &SentinelSettings, dispatcher: &Arc<Dispatcher>) -> Self {
        Self {
            service: settings.service.clone(),
            informants: settings.sentinels.iter().map(|info| Node::new(info.clone(), dispatcher)).collect(),
            servers: Nodes::new(settings.primary.clone(), dispatcher),
        }
    }
}

impl Directory for Sentinels {
    type Map = Arc<Node>;
    /// After a planned failover the old primary takes writes for some seconds more, and all of those are lost.
    const REFRESH_INTERVAL: Duration = Duration::from_millis(500);

    fn informants(&self, _: Option<&Arc<Node>>) -> Vec<Arc<Node>> {
        self.informants.clone()
    }

    /// The first reply has the epoch. It has an address too, but the second changes sooner in a failover.
    fn question(&self) -> Commands {
        Commands::of(["MASTER", "GET-MASTER-ADDR-BY-NAME"].map(|asked| command("SENTINEL", (asked, &self.service))))
    }

    fn read(&self, _: &Node, mut replies: Vec<Value>) -> Result<(Arc<Node>, u64), StoreError> {
        let misconfigured = |cause: String| Err(redis_error(StoreErrorKind::Misconfigured, cause));
        let address: Address = match replies.pop() {
            Some(Value::Nil) => return misconfigured(format!("the sentinel has no primary named {:?}", self.service)),
            Some(Value::ServerError(error))
                if error.details().is_some_and(|text| text.starts_with("unknown command")) =>
            {
                return misconfigured("a server that was given as a sentinel is not one".to_owned());
            }
            Some(Value::ServerError(error)) => {
                return Err(errors::of_command("SENTINEL GET-MASTER-ADDR-BY-NAME", &error));
            }
            reply => reply
                .and_then(|reply| from_redis_value(reply).ok())
                .ok_or_else(|| errors::unexpected_reply("SENTINEL"))?,
        };
        let fields: Option<HashMap<String, String>> = match replies.pop() {
            Some(Value::ServerError(error)) => return Err(errors::of_command("SENTINEL MASTER", &error)),
            reply => reply.and_then(|reply| from_redis_value(reply).ok()),
        };
        let epoch = fields.and_then(|fields| fields.get("config-epoch")?.parse().ok());
        Ok((self.servers.at(address), epoch.ok_or_else(|| errors::unexpected_reply("SENTINEL"))?))
    }
}
