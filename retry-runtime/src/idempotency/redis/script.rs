//! A swap as Redis commands, and their replies as an answer.

use std::sync::LazyLock;

use redis::{Script, ServerError, Value};

use super::errors;
use crate::{
    error::StoreError,
    idempotency::swap::{Swap, Swapped},
};

/// The swap as one atomic step. Its arguments are the expected record, whether an absent key will do, the
/// replacement, and its lifetime in milliseconds, which is 0 to delete.
///
/// - A key that holds the replacement is written again, so the script can be repeated, and `WAIT` covers a repeat too.
/// - Deleting an absent key fails on a replica, whose word that a claim is gone must not be taken.
/// - A server that is out of memory lets a script go on once it has written. So after a `PEXPIRE`, which it always
///   allows, a call that holds its key can still renew and save.
const SOURCE: &str = include_str!("swap.lua");

static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(SOURCE));

/// What must be sent before the script, as an earlier reply has shown.
#[derive(Clone, Copy, Default)]
pub(super) struct Preamble {
    pub(super) script: Delivery,
    /// The key's slot is moving to this node of a cluster.
    pub(super) asking: bool,
}

/// How the script reaches the server.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Delivery {
    /// The server has it, and is sent its hash.
    #[default]
    Cached,
    /// By `EVAL`, which a proxy passes to the key's own server.
    Inline,
    /// By `SCRIPT LOAD`, for a user who may not run `EVAL`.
    Loaded,
}

/// Commands as bytes for the wire.
pub(super) struct Commands {
    pub(super) packed: Vec<u8>,
    pub(super) count: usize,
}

impl Commands {
    pub(super) fn of(commands: impl IntoIterator<Item = redis::Cmd>) -> Self {
        let mut all = Self { packed: Vec::new(), count: 0 };
        for command in commands {
            command.write_packed_command(&mut all.packed);
            all.count += 1;
        }
        all
    }
}

pub(super) fn command(name: &str, arguments: impl redis::ToRedisArgs) -> redis::Cmd {
    let mut command = redis::cmd(name);
    command.arg(arguments);
    command
}

pub(super) fn commands(key: &str, swap: &Swap<'_>, preamble: Preamble) -> Commands {
    /// The command's name, the script's hash, and the numbers.
    const OTHER_BYTES: usize = 64;
    let lifetime = swap.replacement().map_or(0, |_| u64::try_from(swap.ttl().as_millis()).unwrap_or(u64::MAX));
    let (expected, replacement) = (swap.expected(), swap.replacement().unwrap_or_default());
    let mut run = redis::Cmd::with_capacity(8, OTHER_BYTES + key.len() + expected.len() + replacement.len());
    run.arg(if preamble.script == Delivery::Inline { ("EVAL", SOURCE) } else { ("EVALSHA", SCRIPT.get_hash()) });
    run.arg((1, key, expected, swap.accepts(None), replacement, lifetime));
    let load = (preamble.script == Delivery::Loaded).then(|| command("SCRIPT", ("LOAD", SOURCE)));
    let asking = preamble.asking.then(|| redis::cmd("ASKING"));
    Commands::of([load, asking, Some(run)].into_iter().flatten())
}

/// What the server has said to a swap.
pub(super) enum Verdict {
    Answered(Swapped),
    Failed(ServerError),
}

pub(super) fn read(mut replies: Vec<Value>, preamble: Preamble) -> Result<Verdict, StoreError> {
    let last = replies.pop();
    let names = [(preamble.script == Delivery::Loaded).then_some("SCRIPT LOAD"), preamble.asking.then_some("ASKING")];
    for (name, reply) in names.into_iter().flatten().zip(&replies) {
        if let Value::ServerError(error) = reply {
            return Err(errors::of_command(name, error));
        }
    }
    match last {
        Some(Value::ServerError(error)) => Ok(Verdict::Failed(error)),
        reply => match reply.map(redis::from_redis_value::<(bool, Option<Vec<u8>>)>) {
            Some(Ok((true, _))) => Ok(Verdict::Answered(Swapped::Done)),
            Some(Ok((false, current))) => Ok(Verdict::Answered(Swapped::Refused(current))),
            _ => Err(errors::unexpected_reply("EVALSHA")),
        },
    }
}
