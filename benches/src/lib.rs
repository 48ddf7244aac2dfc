//! The same work through a plain loop, through retry-runtime, and through its peers.

pub mod comparison;
pub mod contenders;
pub mod harness;

use std::cell::Cell;

#[derive(Debug, PartialEq)]
pub struct Busy;

impl std::fmt::Display for Busy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("busy")
    }
}

impl std::error::Error for Busy {}

impl From<retry_runtime::RetryError> for Busy {
    fn from(_: retry_runtime::RetryError) -> Self {
        Self
    }
}

pub type Answer = Result<u32, Busy>;

/// Fails a number of times before each success.
pub struct Service {
    failures: u32,
    failed: Cell<u32>,
}

impl Service {
    pub fn failing(failures: u32) -> Self {
        Self { failures: std::hint::black_box(failures), failed: Cell::new(0) }
    }

    #[inline(never)]
    pub fn call(&self, id: u32) -> Answer {
        let failed = self.failed.get();
        self.failed.set(if failed < self.failures { failed + 1 } else { 0 });
        if failed < self.failures { Err(Busy) } else { Ok(id) }
    }

    #[allow(clippy::unused_async, reason = "the smallest async operation")]
    pub async fn call_async(&self, id: u32) -> Answer {
        self.call(id)
    }
}

pub fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}
