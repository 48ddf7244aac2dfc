//! One page of a listing: a `SCAN` of one primary, and the start of each record that it has found.

use std::sync::Arc;

use redis::{Value, from_redis_value};

use super::{
    batch::{Request, TimeLimit},
    errors::{self, redis_error},
    node::Node,
    retention::Retention,
    script::{Commands, command},
};
use crate::{
    error::{StoreError, StoreErrorKind},
    idempotency::page::Page,
};

/// How many keys the server looks at for one page, which takes it about a millisecond.
const KEYS_PER_PAGE: usize = 1000;

/// `own_prefix` is the store's, which stands before each key. A cursor has the primary's place, its own cursor, and the
/// addresses of all primaries, since the first two mean nothing once those have changed.
pub(super) async fn page(
    primaries: &[Arc<Node>],
    own_prefix: &str,
    prefix: &str,
    cursor: Option<&str>,
    limit: TimeLimit,
) -> Result<Page, StoreError> {
    let addresses = primaries.iter().map(|node| node.info().addr().to_string()).collect::<Vec<_>>().join(" ");
    let (place, position) = cursor.map_or(Some((0, 0)), |cursor| read_cursor(cursor, &addresses)).ok_or_else(moved)?;
    let node = primaries.get(place).ok_or_else(moved)?;
    let send = |commands| {
        node.send(Request { commands, min_replicas: 0, retention: Retention::Unknown, operation: None, limit })
    };

    let pattern = escaped(&[own_prefix, prefix].concat()) + "*";
    let scan = command("SCAN", (position, "MATCH", pattern, "COUNT", KEYS_PER_PAGE));
    let (position, keys): (u64, Vec<Vec<u8>>) = match send(Commands::of([scan])).await?.pop() {
        Some(Value::ServerError(error)) => return Err(errors::of_command("SCAN", &error)),
        reply => {
            reply.and_then(|reply| from_redis_value(reply).ok()).ok_or_else(|| errors::unexpected_reply("SCAN"))?
        }
    };
    let reads = Commands::of(keys.iter().map(|key| command("GETRANGE", (key, 0, Page::RECORD_BYTES - 1))));
    let replies = if keys.is_empty() { Vec::new() } else { send(reads).await? };

    let mut records = Vec::new();
    for (key, reply) in keys.iter().zip(replies) {
        let key = std::str::from_utf8(key).ok().and_then(|key| key.strip_prefix(own_prefix));
        match reply {
            Value::BulkString(record) => records.extend(key.map(|key| (key.to_owned(), record))),
            Value::ServerError(error) if matches!(error.code(), "MOVED" | "ASK") => return Err(moved()),
            Value::ServerError(error) => return Err(errors::of_command("GETRANGE", &error)),
            _ => return Err(errors::unexpected_reply("GETRANGE")),
        }
    }
    let place = if position == 0 { place + 1 } else { place };
    Ok(Page::new(records, (place < primaries.len()).then(|| format!("{place} {position} {addresses}"))))
}

fn read_cursor(cursor: &str, addresses: &str) -> Option<(usize, u64)> {
    let (place, position) = cursor.strip_suffix(addresses)?.trim_end().split_once(' ')?;
    Some((place.parse().ok()?, position.parse().ok()?))
}

fn moved() -> StoreError {
    redis_error(StoreErrorKind::Unavailable, "keys have moved to another server during the listing; list them again")
}

/// The pattern that matches only `text`.
fn escaped(text: &str) -> String {
    let with_escape = |character| "*?[]\\".contains(character).then_some('\\').into_iter().chain([character]);
    text.chars().flat_map(with_escape).collect()
}
