//! The cap on hedges: each call earns a share of one.
//!
//! What the calls of the last two periods have earned is there in full, so that the slow ones of a burst can spend it.
//! Of older earnings only the reserve is kept, so that a healthy day does not pay for a storm.

use std::{mem, time::Duration};

/// What one hedge costs. Amounts count millionths of a hedge, so that shares add up exactly.
const HEDGE_COST: u32 = 1_000_000;
const RESERVE: u64 = 10 * HEDGE_COST as u64;
/// A busy executor fires timers late, and by then the earnings of their calls must not have lapsed.
const SHORTEST_PERIOD: Duration = Duration::from_millis(100);

/// What one call earns.
#[derive(Clone, Copy, Debug)]
pub(super) struct Earnings(u64);

impl Earnings {
    pub(super) fn of_share(share: f64) -> Self {
        #[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "the share is from 0 to 1")]
        Self((share * f64::from(HEDGE_COST)).round() as u64)
    }
}

#[derive(Debug)]
pub(super) struct Allowance {
    balance: u64,
    period_started: Duration,
    earned_this_period: u64,
    earned_last_period: u64,
}

impl Default for Allowance {
    fn default() -> Self {
        Self { balance: RESERVE, period_started: Duration::ZERO, earned_this_period: 0, earned_last_period: 0 }
    }
}

impl Allowance {
    /// Lets old earnings lapse. It comes before each of the other steps.
    pub(super) fn advance(&mut self, now: Duration, period: impl FnOnce() -> Duration) {
        let age = now.abs_diff(self.period_started);
        if age < SHORTEST_PERIOD {
            return;
        }
        let period = period().max(SHORTEST_PERIOD);
        if age < period {
            return;
        }
        let earned = mem::take(&mut self.earned_this_period);
        self.earned_last_period = if age < period.saturating_mul(2) { earned } else { 0 };
        self.period_started = now;
        self.balance = self.balance.min(RESERVE.saturating_add(self.earned_last_period));
    }

    pub(super) fn earn(&mut self, Earnings(earned): Earnings) {
        self.earned_this_period = self.earned_this_period.saturating_add(earned);
        self.balance = self.balance.saturating_add(earned);
    }

    /// Pays for one hedge. Returns false if there is too little.
    pub(super) fn take(&mut self) -> bool {
        let rest = self.balance.checked_sub(HEDGE_COST.into());
        self.balance = rest.unwrap_or(self.balance);
        rest.is_some()
    }

    pub(super) fn refund(&mut self) {
        self.balance = self.balance.saturating_add(HEDGE_COST.into());
    }
}
