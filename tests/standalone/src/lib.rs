//! Expansions under the strictest lints, and waits on smol's timer.

#![forbid(unsafe_code, nonstandard_style, rust_2018_idioms, unreachable_pub, missing_docs)]
#![forbid(unused_imports, unused_labels, unused_mut, unused_parens, unused_variables, unreachable_code)]
#![deny(unused, clippy::pedantic)]
#![allow(clippy::missing_errors_doc)]

#[cfg(test)]
mod tests;

use std::{cell::Cell, io, time::Duration};

use again::{enable_retry, recover, retryable};

/// Times out a number of times, and then answers with its count of calls.
#[derive(Debug, Default)]
pub struct Service {
    failures: u32,
    calls: Cell<u32>,
}

impl Service {
    fn call(&self) -> io::Result<u32> {
        self.calls.set(self.calls.get() + 1);
        (self.calls.get() > self.failures).then(|| self.calls.get()).ok_or_else(|| io::ErrorKind::TimedOut.into())
    }
}

/// Waits on its thread.
#[retryable(crate = again, include = io::ErrorKind::TimedOut, backoff(delay = 1), recover = zero)]
pub fn blocking(service: &Service, _unread: &str) -> io::Result<u32> {
    service.call()
}

#[recover(crate = again)]
fn zero(_error: &io::Error) -> u32 {
    0
}

#[enable_retry(crate = again)]
impl Service {
    /// Waits on smol's timer.
    #[retryable(backoff(delay = pause), sleeper = smol::Timer::after, recover = Self::hundreds)]
    pub async fn fetch(&mut self, pause: Duration) -> io::Result<u32> {
        smol::future::yield_now().await;
        self.call()
    }

    /// Hangs wherever the service fails.
    #[retryable(attempt_timeout = "5ms", backoff(delay = 0), sleeper = smol::Timer::after)]
    pub async fn hang(&self) -> io::Result<u32> {
        if self.call().is_err() {
            smol::future::pending::<()>().await;
        }
        Ok(self.calls.get())
    }

    /// Never waits.
    #[retryable(max_attempts = unlimited, backoff(delay = 0), sleeper = smol::Timer::after, until = |_| done.get())]
    pub async fn spin(&self, done: &Cell<bool>) -> io::Result<u32> {
        std::future::ready(self.call()).await
    }

    #[recover(io::ErrorKind::TimedOut)]
    fn hundreds(&self) -> u32 {
        self.calls.get() * 100
    }
}
