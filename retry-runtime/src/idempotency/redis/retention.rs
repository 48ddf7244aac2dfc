//! Making sure that a server keeps its records, since a key whose record is lost runs again.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use redis::{InfoDict, Value, from_redis_value_ref};

use super::{
    errors::{self, redis_error},
    script::{Commands, command},
};
use crate::{
    error::{StoreError, StoreErrorKind},
    sync::lock,
};

/// A server's settings can be changed, and its name can move to another.
const TRUSTED_FOR: Duration = Duration::from_secs(10);

/// How surely a server keeps its records. Each variant has what the ones before it have.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Retention {
    Unknown,
    /// It drops none to make room.
    WhileRunning,
    /// It also logs each write to a file.
    ThroughRestarts,
}

/// What a server has said of itself.
pub(super) struct Report {
    retention: Retention,
    /// Why it is no better, and what to do.
    shortfall: &'static str,
}

impl Report {
    /// Before Redis 7, `INFO` takes one section.
    pub(super) fn question() -> Commands {
        Commands::of(["memory", "persistence"].map(|section| command("INFO", section)))
    }

    pub(super) fn read(replies: &[Value]) -> Result<Self, StoreError> {
        let sections = replies.iter().map(section_in).collect::<Result<Vec<_>, _>>()?;
        let setting = |name| sections.iter().flatten().find_map(|section| section.get::<String>(name));
        // Until it has read its log, a server says that it has none.
        if setting("loading").as_deref() == Some("1") {
            return Err(redis_error(StoreErrorKind::Unavailable, "the server is loading its data"));
        }
        let evicts = setting("maxmemory_policy")
            .map(|policy| policy != "noeviction" && setting("maxmemory").as_deref() != Some("0"));
        let (retention, shortfall) = match (evicts, setting("aof_enabled").as_deref()) {
            (None, _) => (
                Retention::Unknown,
                "the server will not tell its `maxmemory-policy`; allow `INFO` (`+info` in an ACL), \
                or accept that keys can run again with `allow_eviction()`",
            ),
            (Some(true), _) => (
                Retention::Unknown,
                "the server may evict records; set its `maxmemory-policy` to `noeviction`, \
                or accept that keys can run again with `allow_eviction()`",
            ),
            (Some(false), Some("1")) => (Retention::ThroughRestarts, ""),
            (Some(false), _) => (
                Retention::WhileRunning,
                "the server forgets records when it crashes, and this call must never run twice; set its `appendonly` \
                to `yes`, or accept that keys can run again with `allow_loss_on_restart()`",
            ),
        };
        Ok(Self { retention, shortfall })
    }

    pub(super) fn check(&self, needed: Retention) -> Result<(), StoreError> {
        if self.retention < needed { Err(redis_error(StoreErrorKind::Misconfigured, self.shortfall)) } else { Ok(()) }
    }
}

/// It is `None` if the server will not say, and an error if that cannot say now.
fn section_in(reply: &Value) -> Result<Option<InfoDict>, StoreError> {
    let Value::ServerError(refusal) = reply else { return Ok(from_redis_value_ref(reply).ok()) };
    let error = errors::of_reply(refusal);
    let is_for_good = matches!(refusal.code(), "NOPERM" | "ERR") && error.kind() != StoreErrorKind::Unavailable;
    if is_for_good { Ok(None) } else { Err(error) }
}

/// What a server last reported, and when.
#[derive(Default)]
pub(super) struct Assurance(Mutex<Option<(Retention, Instant)>>);

impl Assurance {
    pub(super) fn retention(&self) -> Retention {
        let current = lock(&self.0).filter(|(_, given)| given.elapsed() < TRUSTED_FOR);
        current.map_or(Retention::Unknown, |(retention, _)| retention)
    }

    pub(super) fn renew(&self, report: &Report) {
        *lock(&self.0) = Some((report.retention, Instant::now()));
    }
}
