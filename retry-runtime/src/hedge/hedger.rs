//! What the hedged calls of one function or template share.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use super::{
    allowance::{Allowance, Earnings},
    latencies::{Aim, Latencies},
    settings::Hedge,
};
use crate::{sync::lock, time::Isolated};

/// Clones share one allowance and one learned delay.
#[derive(Clone, Debug)]
pub struct Hedger {
    shared: Arc<Isolated<Shared>>,
    /// The settings are the handle's own, so that a reload can change them and keep what has been learned.
    settings: Hedge,
    earnings: Earnings,
    aim: Aim,
}

#[derive(Debug, Default)]
struct Shared {
    state: Mutex<State>,
    has_warned: AtomicBool,
}

#[derive(Debug, Default)]
struct State {
    allowance: Allowance,
    latencies: Latencies,
}

impl Hedger {
    pub(crate) fn new(settings: Hedge) -> Self {
        Self::sharing(Arc::default(), settings)
    }

    fn sharing(shared: Arc<Isolated<Shared>>, settings: Hedge) -> Self {
        Self { shared, settings, earnings: Earnings::of_share(settings.share()), aim: Aim::under(settings.share()) }
    }

    pub(crate) fn settings(&self) -> Hedge {
        self.settings
    }

    /// The same state, for calls that go by other settings.
    #[cfg(feature = "serde")]
    pub(crate) fn with_settings(&self, settings: Hedge) -> Self {
        Self::sharing(Arc::clone(&self.shared), settings)
    }

    /// Adds the share that one call earns, and gives the [`delay`](Self::delay), under one lock.
    pub(crate) fn count_call(&self, now: Duration) -> Option<Duration> {
        self.with_state(|state| {
            self.allowance(state, now).earn(self.earnings);
            self.settings.after.or(state.latencies.delay())
        })
    }

    /// Pays for one hedge, if the cap allows it and then `may_start` does.
    pub(crate) fn take_hedge(&self, now: Duration, may_start: impl FnOnce() -> bool) -> bool {
        if !self.with_state(|state| self.allowance(state, now).take()) {
            return false;
        }
        let starts = may_start();
        if !starts {
            self.with_state(|state| self.allowance(state, now).refund());
        }
        starts
    }

    /// True for the first call that cannot hedge, which is the one to log that.
    pub(crate) fn take_warning(&self) -> bool {
        self.shared.with(|shared| !shared.has_warned.load(Relaxed) && !shared.has_warned.swap(true, Relaxed))
    }

    /// `None` until enough attempts have been timed.
    pub(crate) fn delay(&self) -> Option<Duration> {
        self.settings.after.or_else(|| self.with_state(|state| state.latencies.delay()))
    }

    #[inline]
    pub(super) fn learns(&self) -> bool {
        self.settings.after.is_none()
    }

    pub(super) fn record(&self, latency: Duration) {
        self.with_state(|state| state.latencies.record(latency, self.aim));
    }

    fn allowance<'s>(&self, state: &'s mut State, now: Duration) -> &'s mut Allowance {
        // What a call has earned lasts until its own last hedge would be due.
        let delay = || self.settings.after.or(state.latencies.delay()).unwrap_or_default();
        state.allowance.advance(now, || delay().saturating_mul(self.settings.most_at_once()));
        &mut state.allowance
    }

    fn with_state<R>(&self, action: impl FnOnce(&mut State) -> R) -> R {
        self.shared.with(|shared| action(&mut lock(&shared.state)))
    }
}
