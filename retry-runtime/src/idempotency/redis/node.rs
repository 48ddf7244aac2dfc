//! One server: its queue of requests, and the connections that carry them in batches.
//!
//! The `redis` crate's sync driver is used, since it needs no runtime and its async one fails with the sync TLS
//! features. It has no deadline for DNS or for a native TLS handshake, so no caller waits on its threads: each has a
//! timer of the dispatcher's.

use std::{
    collections::VecDeque,
    mem,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use futures_channel::oneshot;
use redis::{Client, Connection, ConnectionInfo, RedisResult, io::tcp::socket2::TcpKeepalive};

use super::{
    batch::{Batch, Queued, Replies, Request, TimeLimit},
    errors,
    retention::Assurance,
    tls_names::TlsNames,
};
use crate::{
    error::StoreError,
    idempotency::dispatch::{Dispatcher, Gate, store_panicked},
    sync::lock,
};

/// Each carries one batch at a time. With several, a request seldom has to wait for another's round trip.
const MAX_CONNECTIONS: usize = 8;
/// The last connection is kept for renewals, which must not wait behind large results on a slow link.
const CONNECTIONS_FOR_OTHERS: usize = MAX_CONNECTIONS - 1;
/// A handshake may take this long even when a try may not, so that a slow one still serves the next try.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
/// Another handshake starts beside one that is overdue, until there are this many.
const MAX_HANDSHAKES: usize = 256;

/// The width of a server's gate. A swap counts as 1, and 1 more for each KiB of its record.
const GATE_WIDTH: usize = 4096;
const BYTES_PER_WEIGHT: usize = 1024;
/// A batch takes no further request once it has this many bytes.
const BATCH_BYTES: usize = 1 << 20;

/// It ends a handshake with a server that has vanished, which would otherwise keep its thread for ever.
const KEEPALIVE: Duration = Duration::from_secs(15);

pub(super) struct Node {
    info: ConnectionInfo,
    pub(super) gate: Arc<Gate>,
    pub(super) tls_names: TlsNames,
    assurance: Assurance,
    dispatcher: Arc<Dispatcher>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    renewals: VecDeque<Queued>,
    others: VecDeque<Queued>,
    idle: Vec<Connection>,
    /// How many connections are carrying a batch.
    busy: usize,
    /// Set while a sender is on its way to the queue, and will take whatever is added.
    is_sender_due: bool,
    /// When each handshake that is going on becomes overdue.
    handshakes: Vec<Instant>,
}

pub(super) fn weight(record: Option<&[u8]>) -> usize {
    1 + record.map_or(0, <[u8]>::len) / BYTES_PER_WEIGHT
}

impl Node {
    pub(super) fn new(info: ConnectionInfo, dispatcher: &Arc<Dispatcher>) -> Arc<Self> {
        // Nagle's algorithm would hold the end of a long batch for a round trip.
        let mut tcp = info.tcp_settings().clone().set_nodelay(true);
        if tcp.keepalive().is_none() {
            tcp = tcp.set_keepalive(TcpKeepalive::new().with_time(KEEPALIVE));
        }
        let (info, dispatcher) = (info.set_tcp_settings(tcp), Arc::clone(dispatcher));
        Arc::new(Self {
            info,
            gate: Gate::new(GATE_WIDTH),
            tls_names: TlsNames::default(),
            assurance: Assurance::default(),
            dispatcher,
            state: Mutex::default(),
        })
    }

    pub(super) fn info(&self) -> &ConnectionInfo {
        &self.info
    }

    /// For the dispatcher's tasks: sends the request in the next batch, and waits until its deadline at most.
    pub(super) async fn send(self: &Arc<Self>, request: Request) -> Replies {
        let (limit, (reply, replies)) = (request.limit, oneshot::channel());
        self.enqueue(Queued { request, reply })?;
        match self.dispatcher.until(limit.deadline, replies).await {
            Some(replies) => replies.unwrap_or_else(|_| Err(store_panicked())),
            None => Err(errors::timed_out(limit.timeout)),
        }
    }

    fn enqueue(self: &Arc<Self>, queued: Queued) -> Result<(), StoreError> {
        let mut state = lock(&self.state);
        let is_renewal = queued.request.operation.as_ref().is_some_and(|operation| operation.is_renewal());
        if is_renewal { &mut state.renewals } else { &mut state.others }.push_back(queued);
        self.serve_queue(&mut state)
    }

    /// Has the queue sent on an idle connection, or else makes another connection if there is room for one.
    ///
    /// They are made one at a time, since a TLS handshake takes much of a core, and the queue does not wait for it.
    fn serve_queue(self: &Arc<Self>, state: &mut State) -> Result<(), StoreError> {
        for queue in [&mut state.renewals, &mut state.others] {
            while queue.front().is_some_and(|oldest| oldest.reply.is_canceled()) {
                queue.pop_front();
            }
        }
        let newest = state.renewals.back().or(state.others.back().filter(|_| state.busy < CONNECTIONS_FOR_OTHERS));
        let Some(newest) = newest.filter(|_| !state.is_sender_due) else { return Ok(()) };
        let node = Arc::clone(self);
        if !state.idle.is_empty() {
            self.dispatcher.run_blocking(move || {
                lock(&node.state).is_sender_due = false;
                node.send_batches();
            })?;
            state.is_sender_due = true;
        } else if state.has_room_for_handshake() {
            let limit = newest.request.limit;
            self.dispatcher.run_blocking(move || node.connect(limit))?;
            state.handshakes.push(limit.deadline);
        }
        Ok(())
    }

    fn connect(self: &Arc<Self>, limit: TimeLimit) {
        let connect = |info| Client::open(info)?.get_connection_with_timeout(limit.timeout.max(HANDSHAKE_TIMEOUT));
        let by_name = || self.tls_names.of(&self.info).and_then(|named| connect(named).ok());
        let connected = guarded(limit, || by_name().map_or_else(|| connect(self.info.clone()), Ok));
        let mut state = lock(&self.state);
        if let Some(position) = state.handshakes.iter().position(|deadline| *deadline == limit.deadline) {
            state.handshakes.swap_remove(position);
        }
        match connected {
            Ok(connection) if state.connections() < MAX_CONNECTIONS => state.idle.push(connection),
            // An overdue failure says nothing of the server as it is now, and other connections can serve the queue.
            Err(error) if state.connections() == 0 && Instant::now() < limit.deadline => {
                let refused = mem::take(&mut state.renewals).into_iter().chain(mem::take(&mut state.others));
                drop(state);
                return refused.for_each(|queued| queued.answer(Err(error.clone())));
            }
            Err(_) if state.connections() > 0 => return,
            Ok(_) | Err(_) => {}
        }
        drop(state);
        self.send_batches();
    }

    /// Sends batches for as long as there are requests and an idle connection.
    fn send_batches(self: &Arc<Self>) {
        while let Some((mut batch, mut connection)) = self.take_batch() {
            let exchanged = guarded(batch.limit, || batch.exchange(&mut connection, &self.assurance));
            // The connection is back before any caller goes on, so that its next request finds it.
            let mut state = lock(&self.state);
            state.busy -= 1;
            if exchanged.is_ok() && !batch.needs_new_connection {
                state.idle.push(connection);
            } else {
                // After a restart or a failover the idle ones are no better, and each would cost a try.
                state.idle.clear();
            }
            drop(state);
            batch.deliver(exchanged);
        }
    }

    fn take_batch(self: &Arc<Self>) -> Option<(Batch, Connection)> {
        let mut state = lock(&self.state);
        let taken = if state.idle.is_empty() { None } else { Batch::of(state.take_requests()) };
        let taken = taken.and_then(|batch| Some((batch, state.idle.pop()?)));
        state.busy += usize::from(taken.is_some());
        // This cannot fail, since it runs on one of the store's threads.
        let _ = self.serve_queue(&mut state);
        taken
    }
}

impl State {
    /// What the next batch carries, with the renewals first.
    fn take_requests(&mut self) -> VecDeque<Queued> {
        let (mut requests, mut bytes) = (mem::take(&mut self.renewals), 0);
        while self.busy < CONNECTIONS_FOR_OTHERS && bytes < BATCH_BYTES {
            let Some(next) = self.others.pop_front() else { break };
            bytes += next.request.commands.packed.len();
            requests.push_back(next);
        }
        requests
    }

    fn connections(&self) -> usize {
        self.idle.len() + self.busy
    }

    fn has_room_for_handshake(&self) -> bool {
        let now = Instant::now();
        self.connections() < MAX_CONNECTIONS
            && self.handshakes.len() < MAX_HANDSHAKES
            && self.handshakes.iter().all(|deadline| *deadline <= now)
    }
}

/// Calls into the `redis` crate, where rustls panics if it has no crypto provider.
fn guarded<T>(limit: TimeLimit, call: impl FnOnce() -> RedisResult<T>) -> Result<T, StoreError> {
    let result = catch_unwind(AssertUnwindSafe(call)).map_err(|_| store_panicked())?;
    result.map_err(|error| if error.is_timeout() { errors::timed_out(limit.timeout) } else { errors::redacted(&error) })
}
