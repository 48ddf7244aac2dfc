//! The values of the attribute's expressions. A wrong one is logged and moved to the nearest safe one.

use alloc::{format, sync::Arc, vec::Vec};
use core::time::Duration;

use retry_options::Given;

#[cfg(feature = "idempotency")]
use crate::idempotency::{Idempotency, IdempotencyBuilder};
use crate::{
    backoff::{BackOffPolicy, Jitter},
    error::ConfigError,
    observe::{Label, telemetry},
    specialization::Case,
    validation::validate,
};
#[cfg(feature = "std")]
use crate::{
    breaker::{CircuitBreaker, CircuitBreakerBuilder},
    hedge::{Hedge, Hedger},
};

#[diagnostic::on_unimplemented(message = "`{Self}` is not a whole number", label = "give an integer of any type")]
pub trait AsCount<Case> {
    fn as_count(&self) -> i128;
}

#[diagnostic::on_unimplemented(message = "`{Self}` is not a number", label = "give a float or an integer")]
pub trait AsFloat<Case> {
    fn as_float(&self) -> f64;
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a duration",
    label = "give a `std::time::Duration`, milliseconds as an integer, or an `Option` of either"
)]
pub trait AsDuration<Case> {
    /// `None` if it is negative.
    fn as_duration(&self) -> Option<Duration>;

    #[inline]
    fn is_set(&self) -> bool {
        true
    }
}

impl<T: AsDuration<Case<0>>> AsDuration<Case<0>> for Option<T> {
    #[inline]
    fn as_duration(&self) -> Option<Duration> {
        self.as_ref()?.as_duration()
    }

    #[inline]
    fn is_set(&self) -> bool {
        self.as_ref().is_some_and(T::is_set)
    }
}

impl<T: AsDuration<Case<0>>> AsDuration<Case<0>> for &T {
    #[inline]
    fn as_duration(&self) -> Option<Duration> {
        T::as_duration(self)
    }

    #[inline]
    fn is_set(&self) -> bool {
        T::is_set(self)
    }
}

impl AsDuration<Case<0>> for Duration {
    #[inline]
    fn as_duration(&self) -> Option<Duration> {
        Some(*self)
    }
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a duration, since it has no unit",
    label = "give a `std::time::Duration`, such as `Duration::from_secs(..)`, or an `Option` of one"
)]
pub trait HasUnit<Case>: AsDuration<Case> {}

impl HasUnit<Case<0>> for Duration {}
#[diagnostic::do_not_recommend]
impl<T: HasUnit<Case<0>>> HasUnit<Case<0>> for Option<T> {}
#[diagnostic::do_not_recommend]
impl<T: HasUnit<Case<0>>> HasUnit<Case<0>> for &T {}

/// Reads a time outside `backoff(..)`, where an integer could as well be seconds.
#[inline]
pub fn with_its_unit<C>(time: &impl HasUnit<C>) -> Option<Duration> {
    time.as_duration()
}

/// Finds the policy of `backoff = ..`. As a method, it looks behind any references and `LazyLock`s.
pub trait AsBackoff {
    fn as_retry_backoff(&self) -> &dyn BackOffPolicy;
}

impl<B: BackOffPolicy> AsBackoff for B {
    #[inline]
    fn as_retry_backoff(&self) -> &dyn BackOffPolicy {
        self
    }
}

impl AsBackoff for dyn BackOffPolicy {
    #[inline]
    fn as_retry_backoff(&self) -> &dyn BackOffPolicy {
        self
    }
}

/// The waits of a `delays` that is not written out.
pub fn delays(waits: &(impl AsRef<[Duration]> + ?Sized)) -> Vec<Duration> {
    waits.as_ref().to_vec()
}

/// Calls a builder's setter, unless there is no value for it.
#[inline]
pub fn set_if_some<Builder, T>(builder: Builder, value: Option<T>, set: impl FnOnce(Builder, T) -> Builder) -> Builder {
    match value {
        Some(value) => set(builder, value),
        None => builder,
    }
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a jitter",
    label = "give a `Jitter`, or a fraction as an `f64`"
)]
pub trait AsJitter<Case> {
    fn as_jitter(&self) -> Jitter;
}

macro_rules! integers {
    ($($integer:ty)*) => {$(
        impl AsCount<Case<0>> for $integer {
            #[inline]
            fn as_count(&self) -> i128 {
                i128::try_from(*self).unwrap_or(i128::MAX)
            }
        }

        impl AsFloat<Case<0>> for $integer {
            #[inline]
            #[allow(clippy::cast_precision_loss, reason = "no multiplier is that precise")]
            fn as_float(&self) -> f64 {
                self.as_count() as f64
            }
        }

        impl AsDuration<Case<0>> for $integer {
            #[inline]
            fn as_duration(&self) -> Option<Duration> {
                (self.as_count() >= 0).then(|| u64::try_from(self.as_count()).map_or(Duration::MAX, Duration::from_millis))
            }
        }
    )*};
}

integers!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);

macro_rules! conversions {
    ($($trait:ident::$method:ident -> $output:ty { $($type:ty = $convert:expr;)* })*) => {$(
        impl<T: $trait<Case<0>>> $trait<Case<0>> for &T {
            #[inline]
            fn $method(&self) -> $output {
                T::$method(self)
            }
        }

        $(impl $trait<Case<0>> for $type {
            #[inline]
            fn $method(&self) -> $output {
                $convert(*self)
            }
        })*
    )*};
}

conversions! {
    AsCount::as_count -> i128 { core::num::NonZeroU32 = |count: core::num::NonZeroU32| count.get().into(); }
    AsFloat::as_float -> f64 { f32 = f64::from; f64 = f64::from; }
    AsJitter::as_jitter -> Jitter { Jitter = Jitter::from; f64 = Jitter::Fraction; }
}

/// Reads the expressions of one function. The type name of the closure `F` gives its label, for the log.
#[derive(Clone, Copy)]
pub struct Expressions<F>(pub F);

impl<F> Expressions<F> {
    pub fn label(&self, text: &str) -> Label {
        Label::Shared(Arc::from(text))
    }

    #[inline]
    fn check(check: impl FnOnce() -> Result<(), ConfigError>) {
        telemetry::corrected_value(Label::of::<F>, check);
    }

    #[inline]
    fn require(valid: bool, option: &str, expected: &str) {
        Self::check(|| if valid { Ok(()) } else { Err(ConfigError::new(format!("`{option}` must be {expected}"))) });
    }

    #[inline]
    pub fn count<C>(&self, option: &str, count: &impl AsCount<C>) -> u32 {
        Self::require(count.as_count() >= 1, option, "at least 1");
        u32::try_from(count.as_count().max(1)).unwrap_or(u32::MAX)
    }

    #[inline]
    pub fn duration<C>(&self, option: &str, time: &impl AsDuration<C>) -> Option<Duration> {
        time.is_set().then(|| {
            Self::require(time.as_duration().is_some(), option, "0 or more");
            time.as_duration().unwrap_or_default()
        })
    }

    /// Reads a duration that cannot be 0, such as a timeout.
    #[inline]
    pub fn positive<C>(&self, option: &'static str, time: &impl AsDuration<C>) -> Option<Duration> {
        let time = self.duration(option, time)?;
        Self::check(|| validate(|problems| problems.positive(option, Given::Known(time))));
        Some(if time.is_zero() { Duration::from_millis(1) } else { time })
    }

    /// Reports wrong settings, and leaves them as they are, since any settings give a safe wait.
    #[inline]
    pub fn backoff<B: BackOffPolicy>(&self, backoff: B) -> B {
        self.backoff_policy(&backoff);
        backoff
    }

    #[inline]
    pub fn backoff_policy<'a>(&self, policy: &'a dyn BackOffPolicy) -> &'a dyn BackOffPolicy {
        Self::check(|| policy.validate());
        policy
    }

    #[cfg(feature = "std")]
    pub fn breaker(&self, builder: CircuitBreakerBuilder) -> CircuitBreaker {
        builder.build_unchecked()
    }

    #[cfg(feature = "std")]
    pub fn hedger(&self, settings: Hedge) -> Hedger {
        Self::check(|| settings.check());
        Hedger::new(settings)
    }

    #[cfg(feature = "idempotency")]
    pub fn idempotency(&self, builder: IdempotencyBuilder) -> Idempotency {
        builder.build_unchecked()
    }
}
