//! `hedge(..)`, on tokio's paused clock.

#[cfg(not(default_build))]
mod config;
mod load;
mod lone;
mod races;
mod shapes;

use std::{sync::Mutex, time::Duration};

use retry_runtime::{RetryContext, RetryListener};
use tokio::time::{Instant, sleep};

use crate::support::{Fault, Journal, ms};

/// A service whose attempts take the listed milliseconds, in turn, and then fail with a fault or give their number.
pub struct Scripted {
    script: Vec<(u64, Option<Fault>)>,
    made: Instant,
    starts: Mutex<Vec<u64>>,
}

pub const OK: Option<Fault> = None;
pub const BUSY: Option<Fault> = Some(Fault::Busy);
pub const DENIED: Option<Fault> = Some(Fault::Denied);

impl Scripted {
    pub fn new(script: impl IntoIterator<Item = (u64, Option<Fault>)>) -> Self {
        Self { script: script.into_iter().collect(), made: Instant::now(), starts: Mutex::default() }
    }

    pub async fn call(&self) -> Result<usize, Fault> {
        let number = {
            let mut starts = self.starts.lock().unwrap();
            starts.push(self.now());
            starts.len()
        };
        let (millis, fault) = self.script[number - 1].clone();
        sleep(ms(millis)).await;
        fault.map_or(Ok(number), Err)
    }

    /// When each attempt began, and the time now, in milliseconds.
    pub fn times(&self) -> (Vec<u64>, u64) {
        (self.starts.lock().unwrap().clone(), self.now())
    }

    fn now(&self) -> u64 {
        self.made.elapsed().as_millis().try_into().unwrap()
    }
}

/// Writes the events of hedging into a journal.
struct Hedges<'a>(&'a Journal);

impl RetryListener for Hedges<'_> {
    fn on_hedge(&self, context: &RetryContext) {
        self.0.note(format_args!("hedge {}", context.attempt()));
    }

    fn on_hedge_won(&self, context: &RetryContext) {
        self.0.note(format_args!("won {}", context.attempt()));
    }
}

async fn duration_of(call: impl Future<Output = Result<(), Fault>>) -> Duration {
    let started = Instant::now();
    call.await.unwrap();
    started.elapsed()
}
