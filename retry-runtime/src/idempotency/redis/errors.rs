//! Redis's errors in our words. A server's own can quote a command, with its password or its key, so they are only
//! searched, and only their code is kept.

use std::{fmt::Display, time::Duration};

use redis::{ErrorKind, RedisError, ServerError};

use crate::error::{StoreError, StoreErrorKind};

const PERMISSIONS: &str = "the user lacks a permission; it needs EVALSHA, EVAL, GET, SET and DEL on \
                           keys with the store's prefix, and SELECT for a database other than 0; see `ACL LOG`";

pub(super) fn redis_error(kind: StoreErrorKind, cause: impl Display) -> StoreError {
    StoreError::of(kind, format_args!("redis: {cause}"))
}

pub(super) fn timed_out(timeout: Duration) -> StoreError {
    redis_error(StoreErrorKind::TimedOut, format_args!("the server did not answer within {timeout:?}"))
}

pub(super) fn unexpected_reply(command: &str) -> StoreError {
    redis_error(StoreErrorKind::Other, format_args!("the reply to {command} cannot be read"))
}

/// The error of a command other than our script, which a user may have to be allowed too.
pub(super) fn of_command(command: &str, error: &ServerError) -> StoreError {
    if error.code() == "NOPERM" {
        return redis_error(
            StoreErrorKind::Denied,
            format_args!("the user lacks the permission for {command} (NOPERM)"),
        );
    }
    of_reply(error)
}

/// Whether another connection might get another answer. A server's name can have moved to a new primary, and a
/// password that has been turned on is only sent in a handshake.
pub(super) fn needs_new_connection(error: &ServerError) -> bool {
    matches!(error.code(), "READONLY" | "MASTERDOWN" | "NOAUTH")
        || (error.code() == "ERR" && error.details().is_some_and(|text| text.contains("READONLY")))
}

pub(super) fn of_reply(error: &ServerError) -> StoreError {
    redacted(&error.clone().into())
}

pub(super) fn redacted(error: &RedisError) -> StoreError {
    // These come from this side, so they quote nothing.
    if error.is_io_error() {
        return redis_error(StoreErrorKind::Unavailable, error).with_source(error.clone());
    }
    if error.kind() == ErrorKind::InvalidClientConfig {
        return redis_error(StoreErrorKind::Misconfigured, error).with_source(error.clone());
    }
    let (kind, cause) = classify(error).unwrap_or((StoreErrorKind::Other, error.category()));
    match error.code() {
        Some(code) => redis_error(kind, format_args!("{cause} ({code})"))
            .with_source(redis::make_extension_error(code.to_owned(), Some(cause.to_owned()))),
        None => redis_error(kind, cause),
    }
}

/// A failure inside a script or in the handshake has the code `ERR`, and only its text says which it is.
fn classify(error: &RedisError) -> Option<(StoreErrorKind, &'static str)> {
    use StoreErrorKind::{Denied, Full, InvalidRecord, Misconfigured, Unavailable};

    let says = |words: &[&str]| error.detail().is_some_and(|detail| words.iter().any(|word| detail.contains(word)));
    let code = match error.code() {
        Some("ERR") | None if says(&["no permissions", "ACL failure", "executing the script can't"]) => "NOPERM",
        Some("ERR") | None if says(&["Authentication required"]) => "NOAUTH",
        Some("ERR") | None if error.kind() == ErrorKind::AuthenticationFailed => "WRONGPASS",
        Some("ERR") if says(&["OOM command not allowed"]) => "OOM",
        Some("ERR") if says(&["READONLY"]) => "READONLY",
        Some("ERR") if says(&["WRONGTYPE"]) => "WRONGTYPE",
        Some("ERR") if says(&["DB index", "SELECT is not allowed"]) => {
            return Some((Misconfigured, "the server has no database with the number in the URL"));
        }
        Some("ERR") if says(&["cluster support disabled"]) => {
            return Some((Misconfigured, "the server is not part of a cluster; use `RedisStore::new`"));
        }
        Some("ERR") if says(&["max number of clients"]) => {
            return Some((Unavailable, "the server has reached its `maxclients`"));
        }
        code => code?,
    };
    Some(match code {
        "OOM" => (Full, "the server is out of memory: it has reached its `maxmemory`"),
        "WRONGTYPE" => (InvalidRecord, "the key holds another program's value"),
        "NOAUTH" | "WRONGPASS" => (Denied, "the password is missing or wrong, or the user name is"),
        "NOPERM" => (Denied, PERMISSIONS),
        "READONLY" | "MASTERDOWN" => (Unavailable, "the server is a read-only replica"),
        "LOADING" => (Unavailable, "the server is loading its data"),
        "BUSY" => (Unavailable, "the server is busy with another script"),
        "MISCONF" => (Unavailable, "the server takes no writes, since it cannot save to its disk"),
        "NOREPLICAS" => (Unavailable, "the server has fewer replicas than its `min-replicas-to-write`"),
        "CLUSTERDOWN" | "TRYAGAIN" => (Unavailable, "the cluster cannot serve the key at present"),
        "MOVED" | "ASK" => (Misconfigured, "the server is part of a cluster; use `RedisStore::cluster`"),
        _ => return None,
    })
}
