//! Many requests in one round trip on one connection.

use std::{
    collections::VecDeque,
    io, mem,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_channel::oneshot;
use redis::{Connection, RedisResult, Value};

use super::{
    errors::{self, redis_error},
    retention::{Assurance, Report, Retention},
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
    /// It is not sent to a server that keeps its records less surely.
    pub(super) retention: Retention,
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
    /// Those that have not had their replies yet.
    members: VecDeque<Queued>,
    /// The replies for the first of those, as far as they have been read.
    replies: VecDeque<Replies>,
    /// That of the member with the most time left.
    pub(super) limit: TimeLimit,
    /// Set if a reply has shown that this connection should not be used again.
    pub(super) needs_new_connection: bool,
}

impl Batch {
    pub(super) fn of(members: VecDeque<Queued>) -> Option<Self> {
        let limit = members.iter().map(|member| member.request.limit).max_by_key(|limit| limit.deadline)?;
        Some(Self { members, replies: VecDeque::new(), limit, needs_new_connection: false })
    }

    /// Sends every request that is still wanted, and reads the replies. After an error the connection is unusable.
    pub(super) fn exchange(&mut self, connection: &mut Connection, assurance: &Assurance) -> RedisResult<()> {
        let assured = assurance.retention();
        if self.members.iter().any(|member| member.request.retention > assured) {
            self.ask_about_retention(connection, assurance)?;
        }
        self.members.retain(Queued::commit_to_sending);
        let Some(min_replicas) = self.members.iter().map(|member| member.request.min_replicas).max() else {
            return Ok(());
        };
        let mut packed =
            self.members.iter().map(|member| &*member.request.commands.packed).collect::<Vec<_>>().concat();
        if min_replicas > 0 {
            // The other half of the time is for the reply, so that the caller hears why it has failed.
            let patience = (self.limit.left() / 2).as_millis().max(1).to_string();
            command("WAIT", (min_replicas, patience)).write_packed_command(&mut packed);
        }
        self.write(connection, &packed)?;
        if min_replicas > 0 { self.read_confirmed(connection) } else { self.read_as_they_come(connection) }
    }

    /// Refuses the members that need more than the server says that it has.
    fn ask_about_retention(&mut self, connection: &mut Connection, assurance: &Assurance) -> RedisResult<()> {
        let question = Report::question();
        self.write(connection, &question.packed)?;
        let report = Report::read(&self.read(connection, question.count)?).inspect(|report| assurance.renew(report));
        for member in mem::take(&mut self.members) {
            let checked = match (member.request.retention, &report) {
                (Retention::Unknown, _) => Ok(()),
                (needed, Ok(report)) => report.check(needed),
                (_, Err(error)) => Err(error.clone()),
            };
            match checked {
                Ok(()) => self.members.push_back(member),
                Err(error) => member.answer(Err(error)),
            }
        }
        Ok(())
    }

    fn write(&self, connection: &mut Connection, packed: &[u8]) -> RedisResult<()> {
        connection.set_write_timeout(Some(self.limit.left()))?;
        connection.send_packed_command(packed)?;
        connection.set_read_timeout(Some(self.limit.left()))
    }

    /// Large replies may not all arrive in time, so none waits for the rest. Only the last is left to [`Self::deliver`].
    fn read_as_they_come(&mut self, connection: &mut Connection) -> RedisResult<()> {
        while let Some(member) = self.members.front() {
            let replies = Ok(self.read(connection, member.request.commands.count)?);
            if self.members.len() == 1 {
                self.replies.push_back(replies);
                break;
            }
            if let Some(member) = self.members.pop_front() {
                member.answer(replies);
            }
        }
        Ok(())
    }

    /// No reply counts until that to the `WAIT` has come.
    fn read_confirmed(&mut self, connection: &mut Connection) -> RedisResult<()> {
        let counts: Vec<_> = self.members.iter().map(|member| member.request.commands.count).collect();
        let replies = counts.into_iter().map(|count| self.read(connection, count)).collect::<RedisResult<Vec<_>>>()?;
        let waited = next_reply(connection, self.limit)?;
        self.replies =
            self.members.iter().zip(replies).map(|(member, values)| member.request.confirm(values, &waited)).collect();
        Ok(())
    }

    fn read(&mut self, connection: &mut Connection, count: usize) -> RedisResult<Vec<Value>> {
        let values = (0..count).map(|_| next_reply(connection, self.limit)).collect::<RedisResult<Vec<_>>>()?;
        self.needs_new_connection |= values
            .iter()
            .any(|value| matches!(value, Value::ServerError(error) if errors::needs_new_connection(error)));
        Ok(values)
    }

    /// Gives each member that is left its replies, or the failure of the exchange.
    pub(super) fn deliver(self, exchanged: Result<(), StoreError>) {
        match exchanged {
            Ok(()) => self.members.into_iter().zip(self.replies).for_each(|(member, replies)| member.answer(replies)),
            Err(error) => self.members.into_iter().for_each(|member| member.answer(Err(error.clone()))),
        }
    }
}

impl Queued {
    pub(super) fn answer(self, replies: Replies) {
        // A reply that comes too late leaves the swap in doubt, for all that its caller knows.
        if let Some(operation) = self.request.operation.filter(|_| replies.is_ok() && !self.reply.is_canceled()) {
            operation.note_answered();
        }
        let _too_late = self.reply.send(replies);
    }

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
