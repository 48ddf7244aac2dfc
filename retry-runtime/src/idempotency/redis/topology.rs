//! Knowing which server is the primary for a key, when that can change. Sentinel and Cluster both work this way: some
//! servers are asked, and asked again after a failure.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use redis::{ConnectionAddr, ConnectionInfo, Value};

use super::{
    batch::{Request, TimeLimit},
    errors,
    node::Node,
    retention::Retention,
    script::Commands,
};
use crate::{
    error::StoreError,
    idempotency::dispatch::{Dispatcher, Urgency},
    sync::lock,
    time::StopSignal,
};

/// However many operations fail, a round of questions starts no sooner than this after the last.
const MIN_INTERVAL: Duration = Duration::from_millis(20);
/// What was learned this many refresh intervals ago is not used before the servers have had [`BRIEF_WAIT`] to answer.
const INTERVALS_UNTIL_STALE: u32 = 6;
const BRIEF_WAIT: Duration = Duration::from_millis(250);

/// A server's host and port.
pub(super) type Address = (String, u16);

/// How one kind of deployment is asked for its primaries.
pub(super) trait Directory: Send + Sync + 'static {
    /// Which server has which keys.
    type Map: Send + Sync;
    /// How often to ask again while nothing fails.
    const REFRESH_INTERVAL: Duration;

    /// The servers to ask in this round.
    fn informants(&self, known: Option<&Self::Map>) -> Vec<Arc<Node>>;
    fn question(&self) -> Commands;
    /// The informant's map, and its epoch, which is higher in a later map.
    fn read(&self, informant: &Node, replies: Vec<Value>) -> Result<(Self::Map, u64), StoreError>;
}

pub(super) struct Topology<D: Directory> {
    pub(super) directory: D,
    dispatcher: Arc<Dispatcher>,
    state: Mutex<State<D::Map>>,
}

struct State<Map> {
    known: Option<(Arc<Map>, u64)>,
    last_error: Option<StoreError>,
    round: Option<Round<Map>>,
    last_round_ended: Option<Instant>,
}

/// One question to several servers at once, so that one which hangs holds up nothing.
struct Round<Map> {
    unanswered: usize,
    best: Option<(Arc<Map>, u64)>,
    /// Whether an operation has failed on the known map.
    is_suspicious: bool,
    /// It is given at the first map, or the last failure.
    has_news: StopSignal,
}

impl<D: Directory> Topology<D> {
    pub(super) fn new(directory: D, dispatcher: &Arc<Dispatcher>) -> Arc<Self> {
        let state = State { known: None, last_error: None, round: None, last_round_ended: None };
        Arc::new(Self { directory, dispatcher: Arc::clone(dispatcher), state: Mutex::new(state) })
    }

    /// For the dispatcher's tasks: the latest map. The last one stays in use while no informant answers.
    pub(super) async fn map(self: &Arc<Self>, limit: TimeLimit) -> Result<Arc<D::Map>, StoreError> {
        let awaited = {
            let mut state = lock(&self.state);
            let (is_known, age) = (state.known.is_some(), state.age());
            if !is_known || age >= D::REFRESH_INTERVAL {
                self.start_round(&mut state, limit.timeout);
            }
            let patience = if is_known { BRIEF_WAIT.min(limit.left() / 2) } else { limit.left() };
            let is_in_doubt = !is_known || age >= D::REFRESH_INTERVAL * INTERVALS_UNTIL_STALE;
            state.round.as_ref().filter(|_| is_in_doubt).map(|round| (round.has_news.stopped(), patience))
        };
        if let Some((news, patience)) = awaited {
            self.dispatcher.until(Instant::now() + patience, news).await;
        }
        let state = lock(&self.state);
        let map = state.known.as_ref().map(|(map, _)| Arc::clone(map));
        map.ok_or_else(|| state.last_error.clone().unwrap_or_else(|| errors::timed_out(limit.timeout)))
    }

    /// Notes that an operation has failed in a way that a change of primary would explain.
    pub(super) fn suspect(self: &Arc<Self>, timeout: Duration) {
        let mut state = lock(&self.state);
        self.start_round(&mut state, timeout);
        if let Some(round) = &mut state.round {
            round.is_suspicious = true;
        }
    }

    fn start_round(self: &Arc<Self>, state: &mut State<D::Map>, timeout: Duration) {
        if state.round.is_some() || state.age() < MIN_INTERVAL {
            return;
        }
        let mut unanswered = 0;
        for informant in self.directory.informants(state.known.as_ref().map(|(map, _)| &**map)) {
            let topology = Arc::clone(self);
            let asking = async move { topology.learn(topology.ask(&informant, timeout).await) };
            unanswered += usize::from(self.dispatcher.spawn(Urgency::Holder, asking).is_ok());
        }
        let round = Round { unanswered, best: None, is_suspicious: false, has_news: StopSignal::new() };
        state.round = (unanswered > 0).then_some(round);
    }

    async fn ask(&self, informant: &Arc<Node>, timeout: Duration) -> Result<(D::Map, u64), StoreError> {
        let (commands, limit) = (self.directory.question(), TimeLimit::starting_now(timeout));
        let replies = informant
            .send(Request { commands, min_replicas: 0, retention: Retention::Unknown, operation: None, limit })
            .await?;
        self.directory.read(informant, replies)
    }

    fn learn(&self, answer: Result<(D::Map, u64), StoreError>) {
        let mut guard = lock(&self.state);
        let state = &mut *guard;
        let Some(round) = &mut state.round else { return };
        round.unanswered -= 1;
        match answer {
            Ok((map, epoch)) => {
                let map = Arc::new(map);
                for slot in [&mut round.best, &mut state.known] {
                    if slot.as_ref().is_none_or(|(_, earlier)| epoch >= *earlier) {
                        *slot = Some((Arc::clone(&map), epoch));
                    }
                }
            }
            Err(error) => state.last_error = Some(error),
        }
        if round.best.is_some() || round.unanswered == 0 {
            round.has_news.stop();
        }
        if round.unanswered == 0 {
            // Epochs start again when a deployment is set up anew, so a lower one beats a map that is failing.
            if round.is_suspicious && round.best.is_some() {
                state.known = round.best.take();
            }
            (state.round, state.last_round_ended) = (None, Some(Instant::now()));
        }
    }
}

impl<Map> State<Map> {
    fn age(&self) -> Duration {
        self.last_round_ended.map_or(Duration::MAX, |ended| ended.elapsed())
    }
}

/// The servers that have been named to us, so that each keeps its connections from one map to the next.
pub(super) struct Nodes {
    /// The password, database and TLS settings of them all.
    settings: ConnectionInfo,
    dispatcher: Arc<Dispatcher>,
    /// With each is when it was last named.
    by_address: Mutex<Vec<(Address, Arc<Node>, Instant)>>,
}

impl Nodes {
    /// A server that is in no map is forgotten when nobody has named it for this long.
    const MEMORY: Duration = Duration::from_secs(60);

    pub(super) fn new(settings: ConnectionInfo, dispatcher: &Arc<Dispatcher>) -> Self {
        Self { settings, dispatcher: Arc::clone(dispatcher), by_address: Mutex::default() }
    }

    pub(super) fn at(&self, address: Address) -> Arc<Node> {
        let mut nodes = lock(&self.by_address);
        if let Some((_, node, named)) = nodes.iter_mut().find(|(known, ..)| *known == address) {
            *named = Instant::now();
            return Arc::clone(node);
        }
        nodes.retain(|(_, node, named)| Arc::strong_count(node) > 1 || named.elapsed() < Self::MEMORY);
        let mut target = self.settings.addr().clone();
        if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } = &mut target {
            (*host, *port) = address.clone();
        }
        let node = Node::new(self.settings.clone().set_addr(target), &self.dispatcher);
        nodes.push((address, Arc::clone(&node), Instant::now()));
        node
    }
}

/// The host of a server, unless it is on a Unix socket.
pub(super) fn host_of(info: &ConnectionInfo) -> Option<&str> {
    match info.addr() {
        ConnectionAddr::Tcp(host, _) | ConnectionAddr::TcpTls { host, .. } => Some(host),
        _ => None,
    }
}
