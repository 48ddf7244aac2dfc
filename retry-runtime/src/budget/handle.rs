//! The budget that users hold, and what its calls earn.

use std::{
    hash::Hash,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use super::floor::{Booking, Floor};
use crate::{
    decision::Patience,
    digest::Digester,
    error::ConfigError,
    keyed::{Member, Table},
    sync::lock,
    time::Isolated,
    validation::validate,
};

/// What one retry costs. Balances count millionths of a retry, so that shares add up exactly.
const RETRY_COST: u32 = 1_000_000;
/// A call with no `timeout` waits for its turn this long, and this much longer for each attempt that it has past the third.
const PATIENCE: Duration = Duration::from_secs(3);
const MOST_PATIENCE: Duration = Duration::from_secs(60);
/// The line is never counted on to move faster than this many times its floor.
const HIGHEST_SPEED: u32 = 10;
/// How many keys of `per` have a budget at once.
const KEYS: usize = 10_000;

/// Limits retries to a share of calls, plus a floor each second. Clones share one budget.
///
/// Three attempts triple the load on a service just when it is failing. With the default budget it
/// gets 20% more, plus 10 retries a second. First attempts are never refused.
///
/// ```
/// use retry_runtime::{RetryBudget, retryable};
/// use std::sync::LazyLock;
///
/// static BUDGET: LazyLock<RetryBudget> = LazyLock::new(RetryBudget::default);
///
/// #[retryable(budget = BUDGET)]
/// fn load() -> std::io::Result<Vec<u8>> {
///     std::fs::read("/mnt/share/prices")
/// }
/// ```
#[derive(Clone, Debug)]
pub struct RetryBudget {
    balance: Arc<Isolated<Balance>>,
    /// The numbers are the handle's own, so that a config can change them for one template and keep the balance.
    earned_per_call: u32,
    earned_per_success: u32,
    floor_per_second: u32,
    ceiling: u32,
    waits_for_turn: bool,
}

#[derive(Debug, Default)]
struct Balance {
    earned: AtomicU64,
    /// What the calls under way have earned is not saved up, so the ceiling does not apply to it.
    calls_under_way: AtomicU64,
    floor: Mutex<Floor>,
    /// A second line, for calls with a `timeout` that the first would outlast.
    advances: Mutex<Floor>,
    /// The budgets that `per` has made.
    by_key: OnceLock<Box<Table<RetryBudget>>>,
}

impl RetryBudget {
    /// Starts from the defaults: a share of 0.2, a floor of 10 a second and a ceiling of 100.
    pub fn builder() -> RetryBudgetBuilder {
        RetryBudgetBuilder { share: 0.2, success_share: 0.0, floor_per_second: 10, ceiling: 100, waits_for_turn: false }
    }

    /// The budget for one key, such as a host. It has this one's numbers, and a balance of its own.
    ///
    /// Ask for it at each call. Once 10,000 keys have one, a new key takes the place of one that is idle. Keys are
    /// neither kept nor logged.
    #[must_use]
    pub fn per(&self, key: impl Hash) -> Self {
        let (key, new) = (Digester::shared().digest(&key), || Self { balance: Arc::default(), ..*self });
        let found = self.balance.with(|balance| balance.by_key.get_or_init(Box::default).get(key, KEYS, new));
        Self { balance: found.balance, ..*self }
    }

    /// Adds the share that one call earns. [`Self::end_call`] must follow.
    pub(crate) fn count_call(&self) {
        self.balance.with(|balance| {
            balance.calls_under_way.fetch_add(1, Relaxed);
            self.earn(balance, self.earned_per_call);
        });
    }

    pub(crate) fn count_success(&self) {
        self.balance.with(|balance| self.earn(balance, self.earned_per_success));
    }

    pub(crate) fn end_call(&self) {
        self.balance.with(|balance| {
            let _began_on_another_clock =
                balance.calls_under_way.fetch_update(Relaxed, Relaxed, |calls| calls.checked_sub(1));
        });
    }

    /// Pays for one retry, from the floor if it can. It is `None` if the budget is spent.
    pub(crate) fn take_retry(&self, now: Duration, patience: Patience, max_attempts: u32) -> Option<Booking> {
        let without_timeout = PATIENCE.saturating_mul(max_attempts.max(3) - 2).min(MOST_PATIENCE);
        let longest = self.waits_for_turn.then(|| patience.longest(without_timeout));
        self.balance.with(|balance| {
            let from_floor = |longest| lock(&balance.floor).take(self.floor_per_second, now, longest);
            from_floor(Duration::ZERO)
                .or_else(|| self.spend_earned(balance).then(Booking::default))
                .or_else(|| from_floor(longest?))
                .or_else(|| self.take_advance(balance, now, patience.time_left.and(longest)?))
        })
    }

    /// Books a retry on what those in line will earn if the service is back. If it is not, advances come back only at the floor's rate.
    fn take_advance(&self, balance: &Balance, now: Duration, time_left: Duration) -> Option<Booking> {
        let speed = Some(self.speed_once_healthy() - 1).filter(|speed| *speed > 0)?;
        let booking = lock(&balance.advances).take(self.floor_per_second, now, time_left.saturating_mul(speed))?;
        // Nothing that is earned moves this line up, so its turn never comes before the wait is over.
        Some(Booking { wait: booking.wait / speed, due: Duration::MAX })
    }

    /// How many times faster the line moves while its retries succeed, and earn some of what they cost.
    fn speed_once_healthy(&self) -> u32 {
        (RETRY_COST / RETRY_COST.saturating_sub(self.earned_per_success).max(1)).min(HIGHEST_SPEED)
    }

    /// What is left of a booking's wait, once all that has been earned has gone to those in line.
    pub(super) fn time_until(&self, booking: Booking, now: Duration) -> Duration {
        self.balance.with(|balance| {
            let mut floor = lock(&balance.floor);
            floor.move_up(self.floor_per_second, now, || self.spend_earned(balance));
            floor.time_until(booking.due, now)
        })
    }

    fn spend_earned(&self, balance: &Balance) -> bool {
        let pay = |earned: u64| earned.min(self.highest_balance(balance)).checked_sub(RETRY_COST.into());
        balance.earned.fetch_update(Relaxed, Relaxed, pay).is_ok()
    }

    fn earn(&self, balance: &Balance, amount: u32) {
        let highest = self.highest_balance(balance);
        let earn =
            |earned: u64| (earned < highest && amount > 0).then(|| earned.saturating_add(amount.into()).min(highest));
        let _full = balance.earned.fetch_update(Relaxed, Relaxed, earn);
    }

    fn highest_balance(&self, balance: &Balance) -> u64 {
        let under_way = balance.calls_under_way.load(Relaxed).saturating_mul(self.earned_per_call.into());
        under_way.saturating_add(u64::from(self.ceiling) * u64::from(RETRY_COST))
    }

    #[cfg(feature = "serde")]
    pub(crate) fn numbers(&self) -> RetryBudgetBuilder {
        let [share, success_share] =
            [self.earned_per_call, self.earned_per_success].map(|earned| f64::from(earned) / f64::from(RETRY_COST));
        let Self { floor_per_second, ceiling, waits_for_turn, .. } = *self;
        RetryBudgetBuilder { share, floor_per_second, ceiling, success_share, waits_for_turn }
    }

    /// The same balance, for calls that go by other numbers.
    #[cfg(feature = "serde")]
    pub(crate) fn with_numbers(&self, numbers: &RetryBudgetBuilder) -> Self {
        Self { balance: Arc::clone(&self.balance), ..numbers.build_unchecked() }
    }
}

impl Member for RetryBudget {
    fn is_held_elsewhere(&self) -> bool {
        Arc::strong_count(&self.balance) > 1
    }
}

impl Default for RetryBudget {
    fn default() -> Self {
        Self::builder().build_unchecked()
    }
}

/// The settings of a [`RetryBudget`].
///
/// ```
/// use retry_runtime::RetryBudget;
///
/// // One retry for every ten calls, and one each second on top.
/// assert!(RetryBudget::builder().share(0.1).floor_per_second(1).build().is_ok());
/// assert!(RetryBudget::builder().share(10.0).build().is_err());
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct RetryBudgetBuilder {
    pub(crate) share: f64,
    pub(crate) floor_per_second: u32,
    pub(crate) ceiling: u32,
    pub(crate) success_share: f64,
    pub(crate) waits_for_turn: bool,
}

impl RetryBudgetBuilder {
    /// How many retries each call earns: 0.2 is one for every five calls.
    pub fn share(mut self, share: f64) -> Self {
        self.share = share;
        self
    }

    /// How many more a call earns if it succeeds. It lets a service that fails only now and then have all its retries.
    pub fn success_share(mut self, share: f64) -> Self {
        self.success_share = share;
        self
    }

    /// Whether a retry that finds the budget empty waits for the floor to pay for it, if that comes within the call's
    /// `timeout`, or with none within 3 s, and 3 s more for each attempt past the third, up to 60 s. What calls earn
    /// meanwhile moves the line up. A call with a `timeout` counts on the `success_share` of those ahead of it, and has its turn
    /// then even if they have failed.
    pub fn waits_for_turn(mut self, waits: bool) -> Self {
        self.waits_for_turn = waits;
        self
    }

    /// Retries allowed each second whatever the traffic, so that a quiet client can still retry.
    pub fn floor_per_second(mut self, retries: u32) -> Self {
        self.floor_per_second = retries;
        self
    }

    /// The most retries that calls can save up, so that a healthy day does not pay for a storm. What the calls that
    /// are still under way have earned comes on top.
    pub fn ceiling(mut self, retries: u32) -> Self {
        self.ceiling = retries;
        self
    }

    /// Makes the budget.
    ///
    /// # Errors
    ///
    /// If `share` or `success_share` is not from 0 to 1, or `ceiling` is 0.
    pub fn build(self) -> Result<RetryBudget, ConfigError> {
        validate(|problems| {
            for (option, share) in [("share", self.share), ("success_share", self.success_share)] {
                if !(0.0..=1.0).contains(&share) {
                    problems.add(option, format!("`{option}` lies between 0 and 1, not {share}; write 0.2 for 20%"));
                }
            }
            if self.ceiling == 0 {
                problems.add("ceiling", "a `ceiling` of 0 lets no call earn a retry; write 1 or more");
            }
        })?;
        Ok(self.build_unchecked())
    }

    fn build_unchecked(&self) -> RetryBudget {
        #[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "the share is from 0 to 1")]
        let [earned_per_call, earned_per_success] =
            [self.share, self.success_share].map(|share| (share * f64::from(RETRY_COST)).round() as u32);
        let Self { floor_per_second, ceiling, waits_for_turn, .. } = *self;
        RetryBudget {
            balance: Arc::default(),
            earned_per_call,
            earned_per_success,
            floor_per_second,
            ceiling,
            waits_for_turn,
        }
    }
}
