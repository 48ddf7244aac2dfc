//! What the tests share.

use std::{
    fmt::Display,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
    time::Duration,
};

use retry_runtime::{CircuitChange, RetryContext, RetryError, RetryListener, StopReason, test_util::VirtualClock};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    #[error("busy")]
    Busy,
    #[error("denied")]
    Denied,
    #[error("status {0}")]
    Status(u16),
    #[error("slow down")]
    SlowDown { hint: Option<Duration> },
    #[error("runtime: {0}")]
    Retry(#[from] RetryError),
}

impl Fault {
    pub fn hint(&self) -> Option<Duration> {
        if let Self::SlowDown { hint } = self { *hint } else { None }
    }
}

/// A service that fails a number of times and then answers with its count of calls.
#[derive(Debug)]
pub struct Flaky {
    failures: u32,
    calls: AtomicU32,
}

impl Flaky {
    pub const fn failing(failures: u32) -> Self {
        Self { failures, calls: AtomicU32::new(0) }
    }

    pub const fn down() -> Self {
        Self::failing(u32::MAX)
    }

    pub fn call(&self) -> Result<u32, Fault> {
        let number = self.calls.fetch_add(1, SeqCst) + 1;
        if number > self.failures { Ok(number) } else { Err(Fault::Busy) }
    }

    pub async fn call_async(&self) -> Result<u32, Fault> {
        tokio::task::yield_now().await;
        self.call()
    }

    pub fn calls(&self) -> u32 {
        self.calls.load(SeqCst)
    }
}

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// Runs `test` on a clock of its own, and gives its result and its waits.
pub fn timed<R>(test: impl FnOnce() -> R) -> (R, Vec<Duration>) {
    let clock = VirtualClock::new();
    (clock.run(test), clock.waits())
}

pub fn instantly<R>(test: impl FnOnce() -> R) -> R {
    timed(test).0
}

/// Runs a future on virtual time. It must be `Send`, as a spawned one is.
pub fn sent<F: Future + Send>(future: F) -> F::Output {
    smol::block_on(VirtualClock::new().run_async(future))
}

/// A listener that writes down what it hears.
#[derive(Clone, Debug, Default)]
pub struct Journal(Arc<Mutex<Vec<String>>>);

impl Journal {
    pub fn note(&self, entry: impl Display) {
        self.0.lock().unwrap().push(entry.to_string());
    }

    pub fn entries(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    pub fn last(&self) -> String {
        self.entries().pop().unwrap()
    }
}

impl RetryListener for Journal {
    fn on_open(&self, _: &RetryContext) {
        self.note("open");
    }

    fn on_error(&self, context: &RetryContext, error: &dyn Display) {
        self.note(format_args!("error {} {error}", context.attempt()));
    }

    fn on_wait(&self, _: &RetryContext, wait: Duration) {
        self.note(format_args!("wait {wait:?}"));
    }

    fn on_success(&self, context: &RetryContext) {
        self.note(format_args!("success {}", context.attempt()));
    }

    fn on_close(&self, context: &RetryContext, reason: StopReason) {
        self.note(format_args!("close {reason}{}", if context.is_recovered() { " recovered" } else { "" }));
    }

    fn on_circuit_change(&self, change: &CircuitChange<'_>) {
        self.note(format_args!("circuit {} to {}", change.from(), change.to()));
    }
}
