//! One call's hold on one key, and the swaps that take, keep and end it.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use super::{
    liveness::Liveness,
    record::{Head, Owner},
    request::{Idempotency, KeyedRequest},
    swap::{LONGEST_TIME, Priority, Swap, digest_of},
};
use crate::{digest::Digest, error::StoreError, sync::lock};

/// A lease is renewed this often, which leaves two thirds of it for a store that is down to come back.
const RENEWALS_PER_LEASE: u32 = 3;

pub(super) struct Lease {
    pub(super) settings: Idempotency,
    pub(super) owner: Owner,
    key: String,
    /// Set if the store is in this process.
    digest: Option<Digest>,
    /// The record that says this call is running.
    claim: Head,
    /// It stands in for renewals if the store is in this process.
    liveness: Option<Arc<Liveness>>,
    /// When the claim ends unless it is renewed, once a store outside this process has confirmed it.
    ends: Mutex<Option<Instant>>,
    is_ending: AtomicBool,
}

impl Lease {
    pub(super) fn new(request: &KeyedRequest) -> Result<Self, StoreError> {
        let settings = request.settings.clone();
        let (key, owner) = request.key_and_owner()?;
        let liveness = settings.is_in_process().then(|| Arc::new(Liveness::new(settings.lease())));
        Ok(Self {
            digest: settings.is_in_process().then(|| digest_of(&key)),
            settings,
            owner,
            key,
            claim: owner.claim(),
            liveness,
            ends: Mutex::default(),
            is_ending: AtomicBool::new(false),
        })
    }

    /// The swap that takes the key if it is free or already ours.
    pub(super) fn claim_swap(&self, now: Duration) -> Swap<'_> {
        Swap {
            key: &self.key,
            digest: self.digest,
            expected: &self.claim,
            accepts_absent: true,
            replacement: Some(&self.claim),
            ttl: self.length(),
            now,
            holder: self.liveness.as_ref(),
            priority: self.confirmed_end().map_or(Priority::Newcomer, |lease_ends| Priority::Renewal { lease_ends }),
        }
    }

    /// An absent key is not taken again: someone else may have run and released meanwhile.
    pub(super) fn renewal_swap(&self, now: Duration) -> Swap<'_> {
        Swap { accepts_absent: false, ..self.claim_swap(now) }
    }

    /// The swap that leaves `record` under the key, or frees it.
    pub(super) fn final_swap<'a>(&'a self, record: Option<&'a [u8]>, now: Duration) -> Swap<'a> {
        let priority = self.confirmed_end().map_or(Priority::Newcomer, |lease_ends| Priority::Save { lease_ends });
        Swap { replacement: record, ttl: self.settings.ttl(), holder: None, priority, ..self.claim_swap(now) }
    }

    pub(super) fn length(&self) -> Duration {
        self.settings.lease().min(LONGEST_TIME)
    }

    pub(super) fn renewal_period(&self) -> Duration {
        self.length() / RENEWALS_PER_LEASE
    }

    pub(super) fn renewal_due(&self) -> Instant {
        let ends = self.ends();
        ends.checked_sub(self.renewal_period() * (RENEWALS_PER_LEASE - 1)).unwrap_or(ends)
    }

    /// Notes that the store has taken a claim or a renewal which was sent at `sent`.
    pub(super) fn confirm(&self, sent: Instant) {
        *lock(&self.ends) = Some(sent + self.length());
    }

    /// Notes that the store no longer has the claim.
    pub(super) fn lose(&self) {
        *lock(&self.ends) = Some(Instant::now());
    }

    /// When the claim ends in a store outside this process, at the earliest.
    pub(super) fn ends(&self) -> Instant {
        self.confirmed_end().unwrap_or_else(Instant::now)
    }

    fn confirmed_end(&self) -> Option<Instant> {
        if self.liveness.is_some() { None } else { *lock(&self.ends) }
    }

    pub(super) fn is_lost(&self) -> bool {
        self.confirmed_end().is_some_and(|ends| Instant::now() >= ends)
    }

    /// Notes that the save or the release has begun.
    pub(super) fn begin_ending(&self) {
        self.is_ending.store(true, SeqCst);
    }

    pub(super) fn is_ending(&self) -> bool {
        self.is_ending.load(SeqCst)
    }

    /// Tells a store in this process that the holder has gone. The claim then stands for as long as it would have
    /// with renewals: one lease from the last.
    pub(super) fn abandon(&self, claimed: Duration, now: Duration) {
        let Some(liveness) = &self.liveness else { return };
        let since_renewal = now.saturating_sub(claimed).as_nanos() % self.renewal_period().as_nanos();
        let since_renewal = Duration::from_nanos(since_renewal.try_into().unwrap_or(u64::MAX));
        liveness.set_end(now.saturating_sub(since_renewal).saturating_add(self.length()));
    }
}
