//! How an attempt gets through a breaker, and tells it how it went.

use std::time::Duration;

use super::{circuit_breaker::CircuitBreaker, machine::Snapshot, tolerance::FailedJob, window::Outcome};
use crate::{
    held::Hold,
    observe::Listeners,
    time::{Moment, SleeperSource},
};

/// What a breaker needs from a call in order to change state: its clock and its listeners.
#[derive(Clone, Copy)]
pub(crate) struct Caller<'a> {
    pub(crate) sleeper: Option<&'a dyn SleeperSource>,
    pub(crate) blocking: bool,
    pub(crate) listeners: Listeners<'a>,
    /// A job's success always matters, since other jobs may have failed in another process.
    pub(crate) is_job: bool,
    pub(crate) is_jobs_retry: bool,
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
    /// When the attempt began, if the window had a use for that.
    began: Option<Duration>,
    /// Only the probe has one.
    hold: Option<Hold>,
}

impl Snapshot {
    #[inline]
    pub(crate) fn of(breaker: &CircuitBreaker) -> Self {
        breaker.snapshot()
    }
}

impl<'a> Permit<'a> {
    /// Asks `breaker` to let an attempt through. `None` is a refusal.
    pub(crate) fn acquire(breaker: &'a CircuitBreaker, caller: Caller<'_>) -> Option<Self> {
        Self::if_closed(breaker, caller).or_else(|| {
            let now = caller.now();
            let (admitted_in, transition) = breaker.machine(|machine| machine.admit(breaker.settings(), &now));
            // If a listener panics, dropping this frees the probe's place.
            let permit = Self::granted(breaker, admitted_in?);
            breaker.announce(transition, caller.listeners);
            Some(permit)
        })
    }

    /// A permit for an attempt that is not worth a probe.
    pub(crate) fn if_closed(breaker: &'a CircuitBreaker, caller: Caller<'_>) -> Option<Self> {
        let admitted_in = breaker.snapshot();
        let began = || (caller.is_job || admitted_in.acts_on_success()).then(|| caller.now().time);
        admitted_in.is_closed().then(|| Self { breaker, admitted_in, began: began(), hold: None })
    }

    /// The permit of an attempt that has been let through already.
    pub(crate) fn granted(breaker: &'a CircuitBreaker, admitted_in: Snapshot) -> Self {
        let hold = admitted_in.is_probe().then(|| Hold::new(breaker.machine(|machine| machine.probe(admitted_in))));
        Self { breaker, admitted_in, began: None, hold }
    }

    pub(crate) fn is_probe(&self) -> bool {
        self.admitted_in.is_probe()
    }

    pub(crate) fn record_success(self, caller: Caller<'_>) {
        if caller.is_job || self.admitted_in.acts_on_success() {
            let began = self.began;
            self.record(Outcome::Succeeded { began, is_jobs_retry: caller.is_jobs_retry }, caller);
        }
    }

    /// Gives the time of the failure. `earlier` is that of the call's attempt before, if this one has followed it.
    pub(crate) fn record_failure(
        self,
        caller: Caller<'_>,
        earlier: Option<Duration>,
        job: Option<FailedJob>,
    ) -> Duration {
        let since = earlier.or(self.began);
        self.record(Outcome::Failed { since, job }, caller)
    }

    /// If the user's clock panics, dropping `self` frees the probe's place. Once the result is in, there is none to free.
    fn record(self, outcome: Outcome, caller: Caller<'_>) -> Duration {
        let (Self { breaker, admitted_in, .. }, now) = (&self, caller.now());
        // A virtual clock has a state of its own, which a reload outside its scope has not reached.
        breaker.follow_mode();
        let transition = breaker.machine(|machine| machine.record(breaker.settings(), *admitted_in, outcome, &now));
        breaker.announce(transition, caller.listeners);
        now.time
    }

    /// Notes that this thread runs the attempt's body. If that is the probe, the calls that it makes get through too.
    pub(crate) fn enter(&self) {
        self.hold.as_ref().inspect(|hold| hold.enter());
    }

    pub(crate) fn leave(&self) {
        self.hold.as_ref().inspect(|hold| hold.leave());
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        if self.admitted_in.is_probe() {
            self.breaker.machine(|machine| machine.release_probe(self.admitted_in));
        }
    }
}
