//! Each table of a config: how it is read and checked, and how it is laid over what code has set.

use std::time::Duration;

use retry_options::{BackoffValues, Limits, Problems, plain_options};

use super::{
    change::Change,
    document::Table,
    reader::{PlainValue, Reader},
};
use crate::{
    backoff::{Backoff, DelayList, Delays, Growth, Jitter},
    breaker::BreakerNumbers,
    budget::{RetryBudget, RetryBudgetBuilder},
    hedge::Hedge,
    template::Waits,
};

macro_rules! limit_keys {
    ($(
        $(#[$doc:meta])* $name:ident: $type:ty, check $check:ident, example $example:literal $(, unset $unset:ident)?
        $(=> $(.$method:ident $arguments:tt)+)?;
    )*) => {
        /// The keys of the plain options.
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        pub(super) struct LimitKeys {
            $(pub(super) $name: Change<$type>,)*
        }

        impl LimitKeys {
            pub(super) fn read(table: &Table, reader: &mut Reader<'_>) -> Self {
                Self { $($name: <$type as PlainValue>::read(reader, table, stringify!($name)),)* }
            }

            pub(super) fn over(self, current: Limits) -> Limits {
                Limits { $($name: self.$name.over(current.$name),)* }
            }
        }
    };
}

plain_options!(limit_keys);

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct BackoffKeys {
    delay: Change<Duration>,
    delays: Change<Vec<Duration>>,
    max_delay: Change<Duration>,
    multiplier: Change<f64>,
    growth: Change<Growth>,
    random: Change<bool>,
    jitter: Change<Jitter>,
    reset_after: Change<Duration>,
}

impl BackoffKeys {
    pub(super) fn read(table: &Table, reader: &mut Reader<'_>) -> Self {
        Self {
            delay: reader.duration(table, "delay"),
            delays: reader.durations(table, "delays"),
            max_delay: reader.duration(table, "max_delay"),
            multiplier: reader.number(table, "multiplier"),
            growth: reader.growth(table),
            random: reader.flag(table, "random"),
            jitter: reader.jitter(table),
            reset_after: reader.duration(table, "reset_after"),
        }
    }

    pub(super) fn check(&self, problems: &mut Problems) {
        // Beside the other, "none" only makes way for that.
        for (key, is_unset) in [("delay", self.delay == Change::Unset), ("delays", self.delays == Change::Unset)] {
            if is_unset && !self.delay.is_set() && !self.delays.is_set() {
                problems.add(
                    key,
                    format!(
                        "`{key}` cannot be \"none\" by itself, which would wait 1 s; for no wait, write `delay = 0`"
                    ),
                );
            }
        }
        problems.backoff(BackoffValues {
            delay: self.delay.value().into(),
            delays: self.delays.as_ref().value().map(Vec::len).into(),
            max_delay: self.max_delay.value().into(),
            multiplier: self.multiplier.value().into(),
            growth: self.growth.value().map(drop).into(),
            random: self.random.value().into(),
            jitter: self.jitter.value().map(Jitter::kind).into(),
            reset_after: self.reset_after.value().into(),
        });
    }

    /// A key takes the place of any setting that it cannot stand beside, as `jitter` does that of `random`.
    pub(super) fn over(&self, current: Option<&Waits>) -> Waits {
        let (base, listed) = match current {
            Some(own @ Waits::Own(_)) if *self == Self::default() => return own.clone(),
            Some(Waits::Computed(backoff)) => (*backoff, None),
            Some(Waits::Listed(Delays(DelayList { waits, jitter, reset_after }))) => {
                (Backoff { jitter: *jitter, reset_after: *reset_after, ..Backoff::fixed() }, Some(waits))
            }
            Some(Waits::Own(_)) | None => (Backoff::fixed(), None),
        };
        let (turns_random, decorrelates) =
            (self.random == Change::Set(true), self.jitter == Change::Set(Jitter::Decorrelated));
        let multiplies = self.multiplier.value().is_some_and(|multiplier| multiplier != 0.0);
        let sets_growth = multiplies || decorrelates || self.growth.is_set();
        let jitter_gives_way =
            turns_random || (base.jitter == Some(Jitter::Decorrelated) && (sets_growth || self.delays.is_set()));
        let jitter = self.jitter.over(base.jitter.filter(|_| !jitter_gives_way));
        let reset_after = self.reset_after.over(base.reset_after);

        let stays_listed = !(sets_growth || turns_random || self.delay.is_set() || self.max_delay.is_set());
        // Waits that were spread must not fall into step, just because `random` cannot spread the new ones.
        let spread = jitter
            .or((base.random && self.random == Change::Keep && self.jitter == Change::Keep).then_some(Jitter::Equal));
        if let Some(waits) = self.delays.as_ref().over(listed.filter(|_| stays_listed)) {
            return Waits::Listed(Delays(DelayList { waits: waits.clone(), jitter: spread, reset_after }));
        }
        let keeps_random = base.random && !self.jitter.is_set() && !self.growth.is_set();
        Waits::Computed(Backoff {
            delay: self.delay.over(base.delay),
            max_delay: self.max_delay.over(base.max_delay),
            multiplier: self.multiplier.over((!sets_growth).then_some(base.multiplier)).unwrap_or(0.0),
            growth: self.growth.over(base.growth.filter(|_| !sets_growth)),
            random: self.random.over(Some(keeps_random)).unwrap_or(false),
            jitter: if self.growth.is_set() { spread } else { jitter },
            reset_after,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct BreakerKeys {
    failures: Change<u32>,
    failure_rate: Change<f64>,
    min_calls: Change<u32>,
    open_timeout: Change<Duration>,
    reset_timeout: Change<Duration>,
    capacity: Change<u32>,
}

impl BreakerKeys {
    pub(super) fn read(table: &Table, reader: &mut Reader<'_>) -> Self {
        Self {
            failures: reader.count(table, "failures"),
            failure_rate: reader.number(table, "failure_rate"),
            min_calls: reader.count(table, "min_calls"),
            open_timeout: reader.duration(table, "open_timeout"),
            reset_timeout: reader.duration(table, "reset_timeout"),
            capacity: reader.count(table, "capacity"),
        }
    }

    pub(super) fn check(self, problems: &mut Problems) {
        problems.breaker(self.over(BreakerNumbers::default()).values());
    }

    /// `failures` and `failure_rate` each take the place of the other.
    pub(super) fn over(self, current: BreakerNumbers) -> BreakerNumbers {
        let keeps_rate = !self.failures.is_set() && self.failure_rate != Change::Unset;
        BreakerNumbers {
            failures: self.failures.over(current.failures.filter(|_| !self.failure_rate.is_set())),
            failure_rate: self.failure_rate.over(current.failure_rate.filter(|_| keeps_rate)),
            min_calls: self.min_calls.over(current.min_calls.filter(|_| keeps_rate)),
            open_timeout: self.open_timeout.over(current.open_timeout),
            reset_timeout: self.reset_timeout.over(current.reset_timeout),
            capacity: self.capacity.over(current.capacity),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct BudgetKeys {
    share: Change<f64>,
    floor_per_second: Change<u32>,
    ceiling: Change<u32>,
}

impl BudgetKeys {
    pub(super) fn read(table: &Table, reader: &mut Reader<'_>) -> Self {
        Self {
            share: reader.number(table, "share"),
            floor_per_second: reader.count_or_zero(table, "floor_per_second"),
            ceiling: reader.count(table, "ceiling"),
        }
    }

    pub(super) fn check(self, problems: &mut Problems) {
        problems.add_error("budget", self.over(&RetryBudget::builder()).build().map(drop));
    }

    pub(super) fn over(self, current: &RetryBudgetBuilder) -> RetryBudgetBuilder {
        let default = RetryBudget::builder();
        RetryBudgetBuilder {
            share: self.share.over(Some(current.share)).unwrap_or(default.share),
            floor_per_second: self
                .floor_per_second
                .over(Some(current.floor_per_second))
                .unwrap_or(default.floor_per_second),
            ceiling: self.ceiling.over(Some(current.ceiling)).unwrap_or(default.ceiling),
            ..*current
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct HedgeKeys {
    after: Change<Duration>,
    max: Change<u32>,
    extra_load: Change<f64>,
}

impl HedgeKeys {
    pub(super) fn read(table: &Table, reader: &mut Reader<'_>) -> Self {
        Self {
            after: reader.duration(table, "after"),
            max: reader.count(table, "max"),
            extra_load: reader.number(table, "extra_load"),
        }
    }

    pub(super) fn check(self, problems: &mut Problems) {
        problems.add_error("hedge", self.over(Hedge::new()).check());
    }

    pub(super) fn over(self, current: Hedge) -> Hedge {
        Hedge {
            after: self.after.over(current.after),
            max: self.max.over(current.max),
            extra_load: self.extra_load.over(current.extra_load),
        }
    }
}
