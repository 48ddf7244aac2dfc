//! Making sure that a server drops no record to make room, which would let a key run again.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use redis::{InfoDict, Value, from_redis_value_ref};

use super::errors::{self, redis_error};
use crate::{
    error::{StoreError, StoreErrorKind},
    sync::lock,
};

/// A server's settings can be changed, and its name can move to another.
const TRUSTED_FOR: Duration = Duration::from_secs(10);

/// When a server last said that it evicts nothing.
#[derive(Default)]
pub(super) struct Assurance(Mutex<Option<Instant>>);

impl Assurance {
    pub(super) fn is_current(&self) -> bool {
        lock(&self.0).is_some_and(|given| given.elapsed() < TRUSTED_FOR)
    }

    /// Takes the reply to `INFO memory`.
    pub(super) fn renew(&self, reply: &Value) -> Result<(), StoreError> {
        let refuse = |cause: &str| {
            let message = format!("{cause}, or accept that keys can run again with `allow_eviction()`");
            Err(redis_error(StoreErrorKind::Misconfigured, message))
        };
        let info = match reply {
            Value::ServerError(error) if !matches!(error.code(), "NOPERM" | "ERR") => {
                return Err(errors::of_reply(error));
            }
            Value::ServerError(error) if errors::of_reply(error).kind() == StoreErrorKind::Unavailable => {
                return Err(errors::of_reply(error));
            }
            reply => from_redis_value_ref::<InfoDict>(reply).ok(),
        };
        let setting = |name| info.as_ref()?.get::<String>(name);
        match (setting("maxmemory_policy").as_deref(), setting("maxmemory").as_deref()) {
            (Some("noeviction"), _) | (_, Some("0")) => *lock(&self.0) = Some(Instant::now()),
            (Some(_), _) => return refuse("the server may evict records; set its `maxmemory-policy` to `noeviction`"),
            (None, _) => {
                return refuse(
                    "the server will not tell its `maxmemory-policy`; allow `INFO memory` (`+info` in an ACL)",
                );
            }
        }
        Ok(())
    }
}
