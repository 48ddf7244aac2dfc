//! A key that this call holds, and how it is given up.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    lease::Lease,
    record::State,
    store::{IdempotencyStore, Swap, Swapped, retry_store_operation},
    workers::OPERATIONS,
};
use crate::{error::StoreError, observe::telemetry, time::Clock};

/// The right to run the body for one key.
///
/// Dropping it, as a panic or a cancellation does, leaves the claim to stand until its lease ends.
pub(crate) struct Claim {
    lease: Arc<Lease>,
    clock: Clock,
    claimed: Duration,
    /// Set if an attempt has timed out. It may yet have its effect, so the key is not released when the call fails.
    had_timed_out_attempt: bool,
}

/// How the attempts under a claim ended. A success has the encoded result.
pub(crate) enum Completion {
    Succeeded(Result<Vec<u8>, StoreError>),
    InDoubt,
    Failed,
}

impl Claim {
    pub(super) fn new(lease: Arc<Lease>, clock: Clock, claimed: Duration) -> Self {
        Self { lease, clock, claimed, had_timed_out_attempt: false }
    }

    pub(super) fn is_lost(&self) -> bool {
        self.lease.is_lost()
    }

    pub(super) fn note_timed_out_attempt(&mut self) {
        self.had_timed_out_attempt = true;
    }

    /// Saves the result or releases the key. Whatever goes wrong is logged, and the caller keeps its own result.
    pub(super) async fn finish(self, completion: Completion) {
        let settings = self.lease.settings.clone();
        let log = |operation, error: &StoreError| telemetry::store_failed(settings.name(), operation, error);
        let owner = self.lease.owner;
        let record = match completion {
            Completion::Succeeded(Ok(result)) => Some(owner.record(State::Done { result: &result })),
            Completion::Succeeded(Err(error)) => {
                log("encode", &error);
                Some(owner.record(State::Unstorable { cause: &error.to_string() }))
            }
            Completion::InDoubt => Some(owner.record(State::InDoubt { ttl: settings.ttl() })),
            Completion::Failed if self.had_timed_out_attempt => return,
            Completion::Failed => None,
        };
        let operation = if record.is_some() { "save" } else { "release" };
        let (clock, now, requested_at) = (self.clock.clone(), self.clock.now(), Instant::now());
        // The job owns the claim, so that the lease is renewed until the store has answered.
        let job = move || {
            let Lease { settings, .. } = &*self.lease;
            let swap = Swap {
                replacement: record.as_deref(),
                ttl: settings.ttl(),
                holder: None,
                ..self.lease.claim_swap(now)
            };
            let answer = retry_store_operation(settings.store(), &swap, requested_at);
            drop(self);
            answer
        };
        match run_store_job(settings.store(), &clock, job).await {
            Ok(Swapped::Done) => {}
            Ok(Swapped::Refused(_)) => {
                log(operation, &StoreError::new("the lease was lost, and another call has the key"));
            }
            Err(error) => log(operation, &error),
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.lease.end(self.claimed, self.clock.now());
    }
}

/// Runs `job` on this thread, or on a worker if it would block an executor.
pub(super) async fn run_store_job<R: Send + 'static>(
    store: &dyn IdempotencyStore,
    clock: &Clock,
    job: impl FnOnce() -> Result<R, StoreError> + Send + 'static,
) -> Result<R, StoreError> {
    if clock.is_blocking() || store.is_in_process() { job() } else { OPERATIONS.run(job).await }
}
