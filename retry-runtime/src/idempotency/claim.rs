//! A key that this call holds, and how it is given up.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{IdempotencyStore, Swap, Swapped, lease::Lease, record::State, store::persevere, workers::OPERATIONS};
use crate::{StoreError, observe::telemetry, time::Clock};

/// Dropping it, as a panic or a cancellation does, leaves the claim to stand until its lease ends.
pub struct Claim {
    lease: Arc<Lease>,
    clock: Clock,
    claimed: Duration,
    /// An attempt was cancelled, and may yet have its effect.
    cut_off: bool,
}

pub(crate) enum Ending {
    Succeeded(Result<Vec<u8>, StoreError>),
    InDoubt,
    Failed,
}

impl Claim {
    pub(super) fn new(lease: Arc<Lease>, clock: Clock, claimed: Duration) -> Self {
        Self { lease, clock, claimed, cut_off: false }
    }

    pub(crate) fn is_lost(&self) -> bool {
        self.lease.is_lost()
    }

    pub(crate) fn note_cut_off(&mut self) {
        self.cut_off = true;
    }

    /// Whatever goes wrong here is logged, and the caller keeps its own result.
    pub(crate) async fn finish(self, ending: Ending) {
        let settings = self.lease.settings.clone();
        let log = |operation, error: &StoreError| telemetry::store_failed(settings.name(), operation, error);
        let owner = self.lease.owner;
        let record = match ending {
            Ending::Succeeded(Ok(result)) => Some(owner.record(State::Done { result: &result })),
            Ending::Succeeded(Err(error)) => {
                log("encode", &error);
                Some(owner.record(State::Unstorable { cause: &error.to_string() }))
            }
            Ending::InDoubt => Some(owner.record(State::InDoubt { ttl: settings.ttl() })),
            Ending::Failed if self.cut_off => return,
            Ending::Failed => None,
        };
        let operation = if record.is_some() { "save" } else { "release" };
        let (clock, now, asked) = (self.clock.clone(), self.clock.now(), Instant::now());
        // The job owns the claim, so that the lease is renewed until the store has answered.
        let job = move || {
            let Lease { settings, .. } = &*self.lease;
            let swap =
                Swap { replacement: record.as_deref(), ttl: settings.ttl(), holder: None, ..self.lease.claiming(now) };
            let answer = persevere(settings.store(), &swap, asked);
            drop(self);
            answer
        };
        match perform(settings.store(), &clock, job).await {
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

/// Runs a store operation here, unless that would block an executor.
pub(super) async fn perform<R: Send + 'static>(
    store: &dyn IdempotencyStore,
    clock: &Clock,
    job: impl FnOnce() -> Result<R, StoreError> + Send + 'static,
) -> Result<R, StoreError> {
    if clock.is_blocking() || store.is_in_process() { job() } else { OPERATIONS.run(job).await }
}
