//! How an attempt gets through a breaker, and tells it how it went.

use std::{mem, thread};

use super::{circuit_breaker::CircuitBreaker, machine::Snapshot};
use crate::{
    observe::Listeners,
    time::{Moment, SleeperSource},
};

/// What a breaker needs from a call in order to change state: its clock and its listeners.
#[derive(Clone, Copy)]
pub(crate) struct Caller<'a> {
    pub(crate) sleeper: Option<&'a dyn SleeperSource>,
    pub(crate) blocking: bool,
    pub(crate) listeners: Listeners<'a>,
}

impl Caller<'_> {
    fn now(self) -> Moment {
        Moment::now(self.sleeper, self.blocking)
    }
}

/// A breaker's permission for one attempt.
///
/// Dropping it says nothing about the service's health. If the attempt was the probe, another call may then probe.
pub struct Permit<'a> {
    breaker: &'a CircuitBreaker,
    admitted_in: Snapshot,
}

impl<'a> Permit<'a> {
    /// Asks `breaker` to let an attempt through. `None` is a refusal.
    #[inline]
    pub(crate) fn acquire(breaker: &'a CircuitBreaker, caller: impl FnOnce() -> Caller<'a>) -> Option<Self> {
        let current = breaker.snapshot();
        let admitted_in = if current.is_closed() { current } else { admit_probe(breaker, caller())? };
        Some(Self { breaker, admitted_in })
    }

    /// A permit for an attempt that is not worth a probe.
    pub(crate) fn if_closed(breaker: &'a CircuitBreaker) -> Option<Self> {
        let admitted_in = breaker.snapshot();
        admitted_in.is_closed().then(|| Self { breaker, admitted_in })
    }

    #[inline]
    pub(crate) fn is_probe(&self) -> bool {
        self.admitted_in.is_probe()
    }

    #[inline]
    pub(crate) fn record_success(self, caller: impl FnOnce() -> Caller<'a>) {
        if self.admitted_in.counts_successes() {
            self.record(false, caller);
        }
    }

    #[inline]
    pub(crate) fn record_failure(self, caller: impl FnOnce() -> Caller<'a>) {
        self.record(true, caller);
    }

    #[inline]
    fn record(self, failed: bool, caller: impl FnOnce() -> Caller<'a>) {
        let Self { breaker, admitted_in } = self;
        // `record` takes over the duty to free a probe's place.
        mem::forget(self);
        record(breaker, admitted_in, failed, caller());
    }

    /// Runs one poll of an async attempt. If it is the probe, the calls that it makes get through the breaker too.
    #[inline]
    pub(crate) fn cover<R>(&self, poll: impl FnOnce() -> R) -> R {
        if !self.admitted_in.is_probe() {
            return poll();
        }
        let set_probing_thread =
            |thread| self.breaker.machine(|machine| machine.set_probing_thread(self.admitted_in, thread));
        let outer = set_probing_thread(Some(thread::current().id()));
        // After a panic the permit is dropped, which clears the thread too.
        let polled = poll();
        set_probing_thread(outer);
        polled
    }
}

impl Drop for Permit<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.admitted_in.is_probe() {
            self.breaker.machine(|machine| machine.release_probe(self.admitted_in));
        }
    }
}

#[cold]
fn admit_probe(breaker: &CircuitBreaker, caller: Caller<'_>) -> Option<Snapshot> {
    let now = caller.now();
    let (admitted_in, transition) = breaker.machine(|machine| machine.admit(breaker.settings(), &now, caller.blocking));
    // If a listener panics, dropping this frees the probe's place.
    let permit = Permit { breaker, admitted_in: admitted_in? };
    breaker.announce(transition, caller.listeners);
    mem::forget(permit);
    admitted_in
}

#[cold]
fn record(breaker: &CircuitBreaker, admitted_in: Snapshot, failed: bool, caller: Caller<'_>) {
    // If the user's clock panics, dropping this frees the probe's place. Once the result is in, there is none to free.
    let _permit = Permit { breaker, admitted_in };
    let now = caller.now();
    // A virtual clock has a state of its own, which a reload outside its scope has not reached.
    breaker.follow_mode();
    let transition = breaker.machine(|machine| machine.record(breaker.settings(), admitted_in, failed, &now));
    breaker.announce(transition, caller.listeners);
}
