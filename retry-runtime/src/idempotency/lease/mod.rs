//! The background's side of a key: taking the lease, renewing it, and the write that ends it.
//!
//! Each is a task of the store's dispatcher, so it goes on while the caller blocks, is not polled or has gone.

mod end;
mod renew;
mod take;

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

pub(super) use self::{end::write, renew::Renewals, take::take};
use super::{
    codec,
    dispatch::Operation,
    liveness::Liveness,
    record::{self, Owner, State},
    request::{Idempotency, KeyedRequest},
    swap::{Answer, LONGEST_TIME, Priority, Swap, Swapped, digest_of},
};
use crate::{
    digest::Digest,
    error::{StoreError, StoreErrorKind},
    observe::telemetry,
    platform,
    sync::lock,
};

/// A lease is renewed this often, which leaves two thirds of it for a store that is down to come back.
const RENEWALS_PER_LEASE: u32 = 3;

pub(super) struct Lease {
    pub(super) settings: Idempotency,
    pub(super) owner: Owner,
    key: String,
    /// Set if the store is in this process.
    digest: Option<Digest>,
    /// Whether the claim outlasts its lease, and is a doubt from then on. Otherwise it expires, and the key can run again.
    pub(super) is_lasting: bool,
    /// How long the store keeps a lasting claim, or a doubt.
    doubt_lasts: Duration,
    caller: Option<Digest>,
    /// The latest record that says this call is running, as far as the store has confirmed any.
    claim: Mutex<Vec<u8>>,
    /// It stands in for renewals if the store is in this process.
    liveness: Option<Arc<Liveness>>,
    /// When the claim ends unless it is renewed, once a store outside this process has confirmed it.
    ends: Mutex<Option<Instant>>,
    is_ending: AtomicBool,
}

/// What a swap of the lease's is for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Write {
    Claim,
    Renewal,
    Result,
    Doubt,
    Release,
}

impl Write {
    /// Its name in logs and metrics.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Claim => "claim",
            Self::Renewal => "renew",
            Self::Result | Self::Doubt => "save",
            Self::Release => "release",
        }
    }
}

impl Lease {
    pub(super) fn new(request: &KeyedRequest, is_lasting: bool) -> Result<Self, StoreError> {
        let settings = request.settings.clone();
        let (key, owner) = request.key_and_owner()?;
        Ok(Self {
            digest: settings.is_in_memory().then(|| digest_of(&key)),
            liveness: (settings.is_in_memory() && !is_lasting).then(|| Arc::new(Liveness::new(settings.lease()))),
            claim: Mutex::new(claim_of(&owner, &settings, is_lasting)),
            doubt_lasts: if request.doubt_expires {
                settings.ttl().saturating_add(settings.lease())
            } else {
                LONGEST_TIME
            },
            caller: request.caller,
            settings,
            owner,
            key,
            is_lasting,
            ends: Mutex::default(),
            is_ending: AtomicBool::new(false),
        })
    }

    /// The swap that puts `replacement` in the place of `expected`.
    pub(super) fn swap<'a>(
        &'a self,
        write: Write,
        expected: &'a [u8],
        replacement: Option<&'a [u8]>,
        now: Duration,
    ) -> Swap<'a> {
        let is_claim = matches!(write, Write::Claim | Write::Renewal);
        let priority =
            |lease_ends| if is_claim { Priority::Renewal { lease_ends } } else { Priority::Save { lease_ends } };
        Swap {
            key: &self.key,
            digest: self.digest,
            expected,
            // A renewal does not take an absent key again: someone else may have run and released meanwhile.
            accepts_absent: write != Write::Renewal,
            replacement,
            ttl: match write {
                Write::Claim | Write::Renewal if !self.is_lasting => self.length(),
                // Nothing renews a claim in this process, whose holder always ends it.
                Write::Claim | Write::Renewal if self.settings.is_in_memory() => LONGEST_TIME,
                Write::Claim | Write::Renewal | Write::Doubt => self.doubt_lasts,
                Write::Result | Write::Release => self.settings.ttl(),
            },
            now,
            caller: self.caller,
            holder: self.liveness.as_ref().filter(|_| is_claim),
            priority: self.confirmed_end().map_or(Priority::Newcomer, priority),
        }
    }

    pub(super) fn claim(&self) -> Vec<u8> {
        lock(&self.claim).clone()
    }

    /// The operation that writes a claim whose lease starts now.
    fn claiming(&self, write: Write, now: Duration) -> Arc<Operation> {
        let claim = claim_of(&self.owner, &self.settings, self.is_lasting);
        Operation::new(&self.swap(write, &self.claim(), Some(&claim), now))
    }

    /// The record that has refused `swap`, if this write may take its place all the same.
    ///
    /// Each renewal rewrites a lasting claim, so after a lost reply the holder does not know which of its own is there.
    pub(super) fn replaceable<'r>(&self, write: Write, swap: &Swap<'_>, answer: &'r Answer) -> Option<&'r [u8]> {
        let Ok(Swapped::Refused(Some(current))) = answer else { return None };
        let (holder, state) = record::read(current).ok().filter(|_| current != swap.expected)?;
        let is_ours = holder.token == self.owner.token;
        let may_replace = match state {
            State::Running | State::RunningUntil { .. } => is_ours,
            State::SettledAsFailed { .. } => !matches!(write, Write::Renewal | Write::Release),
            State::SettledAsDone { .. } => is_ours && write == Write::Result,
            State::Done(_) | State::Unstorable { .. } | State::InDoubt { .. } => false,
        };
        if may_replace && write == Write::Result && is_settled_otherwise(state, swap.replacement) {
            telemetry::settled_otherwise(self.settings.name());
        }
        may_replace.then_some(current)
    }

    /// The same operation again, if what has refused it may be replaced.
    fn again(&self, write: Write, operation: &Operation, answer: &Answer) -> Option<Arc<Operation>> {
        let swap = operation.swap();
        Some(Operation::new(&Swap { expected: self.replaceable(write, &swap, answer)?, ..swap }))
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

    /// Notes that the store has taken a claim or a renewal.
    fn confirm(&self, operation: &Operation) {
        operation.swap().replacement.unwrap_or_default().clone_into(&mut lock(&self.claim));
        *lock(&self.ends) = Some(operation.last_sent() + self.length());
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
        if self.settings.is_in_memory() { None } else { *lock(&self.ends) }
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

fn claim_of(owner: &Owner, settings: &Idempotency, is_lasting: bool) -> Vec<u8> {
    if !is_lasting {
        return owner.record(State::Running);
    }
    // A holder in the store's own process cannot go without telling it.
    let lease = if settings.is_in_memory() { Duration::MAX } else { settings.lease() };
    owner.record(State::RunningUntil {
        ttl: settings.ttl(),
        lease_ends: platform::since_unix_epoch().saturating_add(lease),
    })
}

/// Whether `state` is a settlement that differs from the result in the record `saved`.
fn is_settled_otherwise(state: State<'_>, saved: Option<&[u8]>) -> bool {
    match (state, saved.map(record::read)) {
        (State::SettledAsDone { result, .. }, Some(Ok((_, State::Done(own))))) => !codec::is_same(result, own),
        (state, _) => matches!(state, State::SettledAsDone { .. } | State::SettledAsFailed { .. }),
    }
}

/// Whether the store has taken the write that ends a lease.
pub(super) fn outcome(write: Write, answer: Answer) -> Result<(), StoreError> {
    let is_free = |record: &[u8]| matches!(record::read(record), Ok((_, State::SettledAsFailed { .. })));
    match &answer? {
        Swapped::Done => Ok(()),
        Swapped::Refused(Some(record)) if write == Write::Release && is_free(record) => Ok(()),
        Swapped::Refused(_) => Err(StoreError::of(
            StoreErrorKind::LeaseLost,
            "the lease was lost, and another call has the key, or it has been settled",
        )),
    }
}
