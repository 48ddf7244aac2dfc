//! The methods of `VirtualClock` that the tests call.

#![allow(clippy::missing_panics_doc, clippy::must_use_candidate, clippy::new_without_default, reason = "test support")]

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use crate::system_clock::{Timeline, on_timeline};

/// Unlike the real one, it sees no wait of zero, seeds nothing, and gives no breaker a state of its own.
#[derive(Clone, Debug)]
pub struct VirtualClock(Arc<Mutex<Timeline>>);

impl VirtualClock {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(Timeline::starting_now())))
    }

    pub fn with_seed(_: u64) -> Self {
        Self::new()
    }

    pub fn run<R>(&self, test: impl FnOnce() -> R) -> R {
        on_timeline(&self.0, test)
    }

    /// Runs `test` to its end in one poll, on a paused tokio runtime. So async waits go through tokio's own timer.
    pub fn run_async<F: Future>(&self, test: F) -> impl Future<Output = F::Output> + use<F> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let clock = self.clone();
        async move { clock.run(|| runtime.block_on(test)) }
    }

    pub fn waits(&self) -> Vec<Duration> {
        self.0.lock().unwrap().sleeps.clone()
    }

    pub fn elapsed(&self) -> Duration {
        self.0.lock().unwrap().elapsed
    }

    pub fn advance(&self, duration: Duration) {
        self.0.lock().unwrap().elapsed += duration;
    }
}
