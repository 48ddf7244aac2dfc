//! Keeping a claim alive for as long as its holder is.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use super::{
    liveness::Liveness,
    record::{Owner, State},
    request::Idempotency,
    store::{Swap, Swapped},
    workers::{RENEWALS, Ticket},
};
use crate::{error::StoreError, observe::telemetry, sync::lock, time::Clock};

/// A lease is renewed this often, so two renewals in a row can fail before it ends.
const RENEWALS_PER_LEASE: u32 = 3;

/// One call's hold on one key.
pub(super) struct Lease {
    pub(super) settings: Idempotency,
    pub(super) owner: Owner,
    key: String,
    /// The record that says this call is running.
    claim: Vec<u8>,
    liveness: Arc<Liveness>,
    renewal: Mutex<Renewal>,
}

#[derive(Default)]
struct Renewal {
    next: Option<Ticket>,
    /// When the last claim or renewal that the store accepted was sent.
    confirmed: Option<Instant>,
    lost: bool,
    ended: bool,
}

impl Lease {
    pub(super) fn new(settings: Idempotency, key: String, owner: Owner) -> Self {
        Self {
            settings,
            owner,
            key,
            claim: owner.record(State::Running),
            liveness: Arc::default(),
            renewal: Mutex::default(),
        }
    }

    /// The swap that takes the key if it is free or already ours.
    pub(super) fn claim_swap(&self, now: Duration) -> Swap<'_> {
        Swap {
            key: &self.key,
            expected: &self.claim,
            accepts_absent: true,
            replacement: Some(&self.claim),
            ttl: self.settings.lease(),
            now,
            holder: self.settings.store().is_in_process().then_some(&self.liveness),
        }
    }

    fn renewal_period(&self) -> Duration {
        self.claim_swap(Duration::ZERO).ttl() / RENEWALS_PER_LEASE
    }

    pub(super) fn is_due_for_renewal(&self, sent: Instant) -> bool {
        sent.elapsed() >= self.renewal_period()
    }

    pub(super) fn keep_alive(self: &Arc<Self>, confirmed: Instant) -> Result<(), StoreError> {
        if self.settings.store().is_in_process() {
            return Ok(());
        }
        lock(&self.renewal).confirmed = Some(confirmed);
        self.schedule_renewal(confirmed)
    }

    fn schedule_renewal(self: &Arc<Self>, from: Instant) -> Result<(), StoreError> {
        let mut renewal = lock(&self.renewal);
        if !renewal.ended {
            let lease = Arc::clone(self);
            renewal.next = Some(RENEWALS.schedule(from + self.renewal_period(), move || lease.renew())?);
        }
        Ok(())
    }

    fn renew(self: &Arc<Self>) {
        let sent = Instant::now();
        // An absent key is not taken again: someone else may have run and released meanwhile.
        let swap = Swap { accepts_absent: false, ..self.claim_swap(Clock::new(None, true).now()) };
        let renewed = match self.settings.store().swap(&swap) {
            Ok(Swapped::Done) => self.keep_alive(sent),
            Ok(Swapped::Refused(_)) => {
                let mut renewal = lock(&self.renewal);
                renewal.lost = true;
                if renewal.ended { Ok(()) } else { Err(StoreError::new("the lease was lost")) }
            }
            Err(error) => self.schedule_renewal(sent).and(Err(error)),
        };
        if let Err(error) = renewed {
            telemetry::store_failed(self.settings.name(), "renew", &error);
        }
    }

    pub(super) fn is_lost(&self) -> bool {
        let renewal = lock(&self.renewal);
        renewal.lost || renewal.confirmed.is_some_and(|confirmed| confirmed.elapsed() >= self.settings.lease())
    }

    /// Stops the renewals. A claim that is left behind stands for one lease from its last renewal.
    pub(super) fn end(&self, claimed: Duration, now: Duration) {
        let lease = self.settings.lease();
        let since_renewal = now.saturating_sub(claimed).as_nanos() % (lease / RENEWALS_PER_LEASE).as_nanos();
        self.liveness.set_end(now.saturating_sub(Duration::from_nanos_u128(since_renewal)).saturating_add(lease));
        let mut renewal = lock(&self.renewal);
        renewal.ended = true;
        if let Some(ticket) = renewal.next.take() {
            RENEWALS.cancel(ticket);
        }
    }
}
