//! One server: its queue of requests, and the connections that carry them in batches.
//!
//! The `redis` crate's sync driver is used, since it needs no runtime and its async one fails with the sync TLS
//! features. It has no deadline for DNS or for a native TLS handshake, so no caller waits on its threads: each has a
//! timer of the dispatcher's.

use std::{
    collections::{BTreeMap, VecDeque},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use futures_channel::oneshot;
use redis::{Client, Connection, ConnectionInfo, RedisResult, io::tcp::socket2::TcpKeepalive};

use super::{
    batch::{Batch, Queued, Replies, Request},
    errors,
};
use crate::{
    error::StoreError,
    idempotency::dispatch::{Dispatcher, Gate, store_panicked},
    sync::lock,
};

/// Each carries one batch at a time. With several, a request seldom has to wait for another's round trip.
const MAX_CONNECTIONS: usize = 8;
/// Senders that hang past their deadline are replaced, until there are this many.
const MAX_SENDERS: usize = 256;

/// How much may be on its way to one server. A swap counts as 1, and 1 more for each KiB of its record.
const WINDOW: usize = 8192;
const BYTES_PER_WEIGHT: usize = 1024;
/// A batch takes no further request once it has this many bytes.
const BATCH_BYTES: usize = 1 << 20;

/// It ends a handshake with a server that has vanished, which would otherwise keep its thread for ever.
const KEEPALIVE: Duration = Duration::from_secs(15);

pub(super) struct Node {
    info: ConnectionInfo,
    pub(super) gate: Arc<Gate>,
    dispatcher: Arc<Dispatcher>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Queued>,
    idle: Vec<Connection>,
    /// The deadline of the batch that each sender has, by its number.
    senders: BTreeMap<u64, Instant>,
    senders_started: u64,
    /// Set while a sender is on its way to the queue, and will take whatever is added.
    is_sender_due: bool,
    last_success: Option<Instant>,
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
        Arc::new(Self { info, gate: Gate::new(WINDOW), dispatcher, state: Mutex::default() })
    }

    #[cfg(any(feature = "redis-cluster", feature = "redis-sentinel"))]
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
        while state.queue.pop_front_if(|oldest| oldest.reply.is_canceled()).is_some() {}
        state.queue.push_back(queued);
        self.start_sender(&mut state)
    }

    /// Starts a sender for what is in the queue, if there is room for one.
    fn start_sender(self: &Arc<Self>, state: &mut State) -> Result<(), StoreError> {
        if state.is_sender_due || !state.has_room_for_sender() {
            return Ok(());
        }
        state.senders_started += 1;
        let (node, number) = (Arc::clone(self), state.senders_started);
        self.dispatcher.run_blocking(move || node.send_batches(number))?;
        state.is_sender_due = true;
        Ok(())
    }

    fn send_batches(self: &Arc<Self>, number: u64) {
        let mut is_new = true;
        while let Some((mut batch, idle)) = self.take_batch(number, is_new) {
            is_new = false;
            // rustls panics while connecting if it has no crypto provider.
            let exchanged = catch_unwind(AssertUnwindSafe(|| self.exchange(&mut batch, idle)));
            let exchanged = exchanged.map_err(|_| store_panicked()).and_then(|exchanged| {
                exchanged.map_err(|error| {
                    if error.is_timeout() { errors::timed_out(batch.limit.timeout) } else { errors::redacted(&error) }
                })
            });
            // The connection is back before any caller goes on, so that its next request finds it.
            let failure = self.put_back(exchanged).err();
            batch.deliver(failure.as_ref());
        }
    }

    /// The sender's next batch, and a connection if one is idle. Without a batch the sender ends.
    fn take_batch(self: &Arc<Self>, number: u64, is_new: bool) -> Option<(Batch, Option<Connection>)> {
        let mut state = lock(&self.state);
        state.is_sender_due &= !is_new;
        state.senders.remove(&number);
        // A sender that was overdue may have been replaced.
        if state.timely_senders() >= MAX_CONNECTIONS {
            return None;
        }
        let (mut members, mut bytes) = (Vec::new(), 0);
        while let Some(next) = state.queue.pop_front_if(|_| bytes < BATCH_BYTES) {
            bytes += next.request.commands.packed.len();
            members.push(next);
        }
        let batch = Batch::of(members)?;
        state.senders.insert(number, batch.limit.deadline);
        if !state.queue.is_empty() {
            // This cannot fail, since a thread exists.
            let _ = self.start_sender(&mut state);
        }
        Some((batch, state.idle.pop()))
    }

    fn exchange(&self, batch: &mut Batch, idle: Option<Connection>) -> RedisResult<Connection> {
        let connect = || Client::open(self.info.clone())?.get_connection_with_timeout(batch.limit.left());
        let mut connection = idle.map_or_else(connect, Ok)?;
        batch.exchange(&mut connection)?;
        Ok(connection)
    }

    fn put_back(&self, exchanged: Result<Connection, StoreError>) -> Result<(), StoreError> {
        let mut state = lock(&self.state);
        // After a restart the idle ones are dead too, and each would cost a try.
        let connection = exchanged.inspect_err(|_| state.idle.clear())?;
        state.last_success = Some(Instant::now());
        if state.idle.len() < MAX_CONNECTIONS {
            state.idle.push(connection);
        }
        Ok(())
    }
}

impl State {
    fn timely_senders(&self) -> usize {
        let now = Instant::now();
        self.senders.values().filter(|deadline| **deadline > now).count()
    }

    /// While a server hangs, one sender at a time finds out whether it is back.
    fn has_room_for_sender(&self) -> bool {
        let now = Instant::now();
        let hangs = self.senders.values().any(|&deadline| deadline <= now && Some(deadline) > self.last_success);
        self.senders.len() < MAX_SENDERS && self.timely_senders() < if hangs { 1 } else { MAX_CONNECTIONS }
    }
}
