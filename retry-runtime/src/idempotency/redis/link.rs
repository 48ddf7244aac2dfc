//! One try of a swap on Redis: finding the server, queueing for it, and following where it points.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    batch::{Request, TimeLimit},
    errors::{self, redis_error},
    node::{self, Node},
    retention::Retention,
    router::{Deployment, Router},
    scan,
    script::{self, Delivery, Preamble, Verdict},
};
use crate::{
    error::StoreErrorKind,
    idempotency::{
        dispatch::{Dispatcher, Link, Operation, Try},
        page::Page,
        record,
        swap::{Answer, Swap},
    },
};

/// A try can need the script and a redirection on each of several nodes. More than this is a loop.
const MAX_SENDS: usize = 10;

/// The threads and connections of a store and its clones in one process.
pub(super) struct Connections {
    dispatcher: Arc<Dispatcher>,
    router: Router,
}

impl Connections {
    pub(super) fn new(deployment: &Deployment) -> Arc<Self> {
        let dispatcher = Arc::new(Dispatcher::new());
        Arc::new(Self { router: Router::new(deployment, &dispatcher), dispatcher })
    }
}

/// What each clone of a store can set for itself.
#[derive(Clone)]
pub(super) struct Settings {
    pub(super) prefix: Arc<str>,
    pub(super) timeout: Duration,
    pub(super) min_replicas: u32,
    /// The most that it asks of a server.
    pub(super) retention: Retention,
}

pub(super) struct RedisLink {
    pub(super) connections: Arc<Connections>,
    pub(super) settings: Settings,
}

impl Link for RedisLink {
    fn dispatcher(&self) -> &Dispatcher {
        &self.connections.dispatcher
    }

    fn try_swap<'a>(&'a self, operation: &'a Arc<Operation>, start_by: Instant) -> Try<'a> {
        Box::pin(async move {
            let answer = self.send(operation, start_by).await;
            if answer.as_ref().is_err_and(|error| error.kind() != StoreErrorKind::Overloaded) {
                self.connections.router.suspect(self.settings.timeout);
            }
            answer
        })
    }

    fn try_scan<'a>(&'a self, prefix: &'a str, cursor: Option<&'a str>, _: Instant) -> Try<'a, Page> {
        Box::pin(async move {
            let (router, limit) = (&self.connections.router, TimeLimit::starting_now(self.settings.timeout));
            let page = scan::page(&router.primaries(limit).await?, &self.settings.prefix, prefix, cursor, limit).await;
            page.inspect_err(|_| router.suspect(self.settings.timeout))
        })
    }
}

impl RedisLink {
    async fn send(&self, operation: &Arc<Operation>, start_by: Instant) -> Answer {
        let swap = operation.swap();
        let key = [&self.settings.prefix, swap.key()].concat();
        let mut limit = TimeLimit::starting_now(self.settings.timeout);
        let node = self.connections.router.primary_of(&key, limit).await?;

        // The queue has `start_by` for its deadline, so that a save which has had to wait still gets a whole try.
        let queued = Instant::now();
        let pass = self.dispatcher().queue(&node.gate, operation, node::weight(swap.replacement()), start_by).await?;
        let started = Instant::now();
        limit.deadline += started - queued;

        let answer = self.follow(node, &key, operation, limit).await;
        match &answer {
            Err(error) if error.kind() == StoreErrorKind::TimedOut => pass.narrow_gate(started),
            // Twice as much would still be answered in time.
            Ok(_) if started.elapsed() < limit.timeout * 2 / 5 => pass.widen_gate(),
            _ => {}
        }
        answer
    }

    /// Sends the swap to `node`, and on to wherever that points.
    async fn follow(&self, mut node: Arc<Node>, key: &str, operation: &Arc<Operation>, limit: TimeLimit) -> Answer {
        let (router, swap) = (&self.connections.router, operation.swap());
        // A release that is lost only keeps its key blocked for a lease, so it waits for no replica.
        let min_replicas = swap.replacement().map_or(0, |_| self.settings.min_replicas);
        let retention = needed_for(&swap).min(self.settings.retention);
        let mut preamble = Preamble::default();
        for _ in 0..MAX_SENDS {
            let commands = script::commands(key, &swap, preamble);
            let request = Request { commands, min_replicas, retention, operation: Some(Arc::clone(operation)), limit };
            let error = match script::read(node.send(request).await?, preamble)? {
                Verdict::Answered(swapped) => return Ok(swapped),
                Verdict::Failed(error) => error,
            };
            match (error.code(), preamble.script) {
                ("NOSCRIPT", _) => preamble.script = Delivery::Inline,
                ("NOPERM", Delivery::Inline) => preamble.script = Delivery::Loaded,
                (code, _) => {
                    node = router.redirected_to(&node, &error).ok_or_else(|| errors::of_reply(&error))?;
                    preamble = Preamble { script: Delivery::Cached, asking: code == "ASK" };
                    if !preamble.asking {
                        router.suspect(self.settings.timeout);
                    }
                }
            }
        }
        Err(redis_error(StoreErrorKind::Unavailable, "the servers keep redirecting the key, or losing the script"))
    }
}

fn needed_for(swap: &Swap<'_>) -> Retention {
    if swap.renews_lease() || swap.ends_lease() {
        // A call that holds its key may still renew and save.
        Retention::Unknown
    } else if swap.replacement().is_some_and(record::may_be_doubt) {
        // This is a claim with `in_doubt`, for which a second run does harm.
        Retention::ThroughRestarts
    } else {
        Retention::WhileRunning
    }
}
