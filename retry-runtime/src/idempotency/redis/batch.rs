//! Many requests in one round trip on one connection.

use std::{
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_channel::oneshot;
use redis::{Connection, RedisResult, Value};

use super::{
    errors::{self, redis_error},
    script::{Commands, command},
};
use crate::{
    error::{StoreError, StoreErrorKind},
    idempotency::dispatch::Operation,
};

/// One reply for each command.
pub(super) type Replies = Result<Vec<Value>, StoreError>;

pub(super) struct Request {
    pub(super) commands: Commands,
    /// How many replicas must have what the commands write.
    pub(super) min_replicas: u32,
    /// The swap that the commands make, if they make one.
    pub(super) operation: Option<Arc<Operation>>,
    pub(super) limit: TimeLimit,
}

/// When a try must be over, and the timeout that this comes from.
#[derive(Clone, Copy)]
pub(super) struct TimeLimit {
    pub(super) deadline: Instant,
    pub(super) timeout: Duration,
}

impl TimeLimit {
    pub(super) fn starting_now(timeout: Duration) -> Self {
        Self { deadline: Instant::now() + timeout, timeout }
    }

    /// A socket takes no timeout of zero, so this is 1 ms at least.
    pub(super) fn left(self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now()).max(Duration::from_millis(1))
    }
}

/// A request whose caller is waiting, or was.
pub(super) struct Queued {
    pub(super) request: Request,
    pub(super) reply: oneshot::Sender<Replies>,
}

pub(super) struct Batch {
    members: Vec<Queued>,
    /// The replies for the first members, as far as they have been read.
    replies: Vec<Replies>,
    /// That of the member with the most time left.
    pub(super) limit: TimeLimit,
}

impl Batch {
    pub(super) fn of(members: Vec<Queued>) -> Option<Self> {
        let limit = members.iter().map(|member| member.request.limit).max_by_key(|limit| limit.deadline)?;
        Some(Self { members, replies: Vec::new(), limit })
    }

    /// Sends every request that is still wanted, and reads the replies. After an error the connection is unusable.
    pub(super) fn exchange(&mut self, connection: &mut Connection) -> RedisResult<()> {
        self.members.retain(Queued::commit_to_sending);
        if self.members.is_empty() {
            return Ok(());
        }
        let mut packed =
            self.members.iter().map(|member| &*member.request.commands.packed).collect::<Vec<_>>().concat();
        let min_replicas = self.members.iter().map(|member| member.request.min_replicas).max().unwrap_or(0);
        if min_replicas > 0 {
            // The other half of the time is for the reply, so that the caller hears why it has failed.
            let patience = (self.limit.left() / 2).as_millis().max(1).to_string();
            command("WAIT", (min_replicas, patience)).write_packed_command(&mut packed);
        }
        connection.set_write_timeout(Some(self.limit.left()))?;
        connection.send_packed_command(&packed)?;
        connection.set_read_timeout(Some(self.limit.left()))?;

        let mut replies = Vec::with_capacity(self.members.len());
        for member in &self.members {
            let values = (0..member.request.commands.count).map(|_| next_reply(connection, self.limit));
            let values = values.collect::<RedisResult<_>>()?;
            // Without a `WAIT`, what has been read stands even if the rest never comes.
            if min_replicas == 0 { &mut self.replies } else { &mut replies }.push(Ok(values));
        }
        if min_replicas > 0 {
            let waited = next_reply(connection, self.limit)?;
            let confirmed = self.members.iter().zip(replies);
            self.replies = confirmed.map(|(member, values)| member.request.confirm(values?, &waited)).collect();
        }
        Ok(())
    }

    /// Gives each member its replies, or else `failure`.
    pub(super) fn deliver(self, failure: Option<&StoreError>) {
        let mut replies = self.replies.into_iter();
        for Queued { request, reply } in self.members {
            let Some(replies) = replies.next().or_else(|| failure.cloned().map(Err)) else { continue };
            let is_answered = replies.is_ok();
            // A reply that comes too late leaves the swap in doubt, for all that its caller knows.
            if let Some(operation) = request.operation.filter(|_| is_answered && !reply.is_canceled()) {
                operation.note_answered();
            }
            let _too_late = reply.send(replies);
        }
    }
}

impl Queued {
    /// Whether to send it. The note comes first, so that a caller who leaves now either stops it or knows of it.
    fn commit_to_sending(&self) -> bool {
        let operation = self.request.operation.as_ref();
        operation.inspect(|operation| operation.note_asked());
        let is_wanted = !self.reply.is_canceled();
        operation.filter(|_| !is_wanted).inspect(|operation| operation.note_answered());
        is_wanted
    }
}

impl Request {
    /// The replies, unless the commands have run and too few replicas have them.
    fn confirm(&self, replies: Vec<Value>, waited: &Value) -> Replies {
        if self.min_replicas == 0 || matches!(replies.last(), Some(Value::ServerError(_))) {
            return Ok(replies);
        }
        match waited {
            Value::Int(replicas) if *replicas >= self.min_replicas.into() => Ok(replies),
            Value::Int(replicas) => Err(redis_error(
                StoreErrorKind::Unavailable,
                format_args!("only {replicas} of {} replicas confirmed the write in time", self.min_replicas),
            )),
            Value::ServerError(error) => Err(errors::of_command("WAIT", error)),
            _ => Err(errors::unexpected_reply("WAIT")),
        }
    }
}

/// The socket's timeout is for one read, so the clock is read too. Pushes, which RESP3 allows, are not replies.
fn next_reply(connection: &mut Connection, limit: TimeLimit) -> RedisResult<Value> {
    while Instant::now() < limit.deadline {
        match connection.recv_response()? {
            Value::Push { .. } => {}
            reply => return Ok(reply),
        }
    }
    Err(io::Error::from(io::ErrorKind::TimedOut).into())
}
