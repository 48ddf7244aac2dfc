//! The values of the attribute's expressions. A wrong one is logged and moved to the nearest safe one.

use std::{sync::Arc, time::Duration};

use crate::{
    BackOffPolicy, Backoff, CircuitBreaker, CircuitBreakerBuilder, ConfigError, Jitter,
    config::rules::Given,
    observe::{Label, telemetry},
};

#[diagnostic::on_unimplemented(message = "`{Self}` is not a whole number", label = "give an integer of any type")]
pub trait Whole {
    fn whole(&self) -> i128;
}

#[diagnostic::on_unimplemented(message = "`{Self}` is not a number", label = "give a float or an integer")]
pub trait Real {
    fn real(&self) -> f64;
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a duration",
    label = "give a `std::time::Duration`, or milliseconds as an integer"
)]
pub trait Time {
    /// `None` if it is negative.
    fn time(&self) -> Option<Duration>;
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a jitter",
    label = "give a `Jitter`, or a fraction as an `f64`"
)]
pub trait Spread {
    fn spread(&self) -> Jitter;
}

macro_rules! integers {
    ($($integer:ty)*) => {$(
        impl Whole for $integer {
            #[inline]
            fn whole(&self) -> i128 {
                i128::try_from(*self).unwrap_or(i128::MAX)
            }
        }

        impl Real for $integer {
            #[inline]
            #[allow(clippy::cast_precision_loss, reason = "no multiplier is that precise")]
            fn real(&self) -> f64 {
                self.whole() as f64
            }
        }

        impl Time for $integer {
            #[inline]
            fn time(&self) -> Option<Duration> {
                (self.whole() >= 0).then(|| u64::try_from(self.whole()).map_or(Duration::MAX, Duration::from_millis))
            }
        }
    )*};
}

integers!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);

macro_rules! conversions {
    ($($trait:ident::$method:ident -> $output:ty { $($type:ty = $convert:expr;)* })*) => {$(
        impl<T: $trait> $trait for &T {
            #[inline]
            fn $method(&self) -> $output {
                T::$method(self)
            }
        }

        $(impl $trait for $type {
            #[inline]
            fn $method(&self) -> $output {
                $convert(*self)
            }
        })*
    )*};
}

conversions! {
    Whole::whole -> i128 { std::num::NonZeroU32 = |count: std::num::NonZeroU32| count.get().into(); }
    Real::real -> f64 { f32 = f64::from; f64 = f64::from; }
    Time::time -> Option<Duration> { Duration = Some; }
    Spread::spread -> Jitter { Jitter = Jitter::from; f64 = Jitter::Fraction; }
}

/// Reads expressions for one function, whose path is in the name of the closure `F`.
#[derive(Clone, Copy)]
pub struct Values<F>(pub F);

impl<F> Values<F> {
    pub fn label(&self, text: &str) -> Label {
        Label::Shared(Arc::from(text))
    }

    #[inline]
    fn check(check: impl FnOnce() -> Result<(), ConfigError>) {
        telemetry::corrected(Label::of::<F>, check);
    }

    #[inline]
    fn require(valid: bool, option: &str, expected: &str) {
        Self::check(|| if valid { Ok(()) } else { Err(ConfigError::new(format!("`{option}` must be {expected}"))) });
    }

    #[inline]
    pub fn count(&self, option: &str, count: &impl Whole) -> u32 {
        Self::require(count.whole() >= 1, option, "at least 1");
        u32::try_from(count.whole().max(1)).unwrap_or(u32::MAX)
    }

    #[inline]
    pub fn duration(&self, option: &str, time: &impl Time) -> Duration {
        Self::require(time.time().is_some(), option, "0 or more");
        time.time().unwrap_or_default()
    }

    /// A duration for which 0 would mean "never even try".
    #[inline]
    pub fn positive(&self, option: &'static str, time: &impl Time) -> Duration {
        let time = self.duration(option, time);
        Self::check(|| ConfigError::gather(|problems| problems.positive(option, Given::Known(time))));
        if time.is_zero() { Duration::from_millis(1) } else { time }
    }

    /// The schedule is safe with any settings, so they only need reporting.
    #[inline]
    pub fn backoff(&self, backoff: Backoff) -> Backoff {
        Self::check(|| backoff.validate());
        backoff
    }

    pub fn breaker(&self, builder: CircuitBreakerBuilder) -> CircuitBreaker {
        Self::check(|| builder.check());
        builder.assemble()
    }

    #[cfg(feature = "idempotency")]
    pub fn idempotency(&self, builder: crate::idempotency::IdempotencyBuilder) -> crate::idempotency::Idempotency {
        Self::check(|| builder.check());
        builder.assemble()
    }
}
