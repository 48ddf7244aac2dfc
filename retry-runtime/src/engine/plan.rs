//! The options of a call, as a type: a root with one layer for each option that is written.
//!
//! An option that is not written is a constant `None` here, so its code compiles to nothing.

use std::{sync::Arc, time::Duration};

use crate::{
    AnyError, BackOffPolicy, BackOffStep, Backoff, CircuitBreaker, RetryBudget, RetryListener, Sleeper, StopSignal,
    observe::{Label, Listeners},
    policy::RetryPolicy,
    template::ErrorRules,
};

pub(crate) const DEFAULT_MAX_RETRY_AFTER: Duration = Duration::from_mins(1);

pub enum Limit<'a, Kind> {
    Attempts(u32),
    Policy(&'a dyn RetryPolicy<Kind>),
}

/// Declares each question once, with its answer from the layer below and from [`Literal`].
macro_rules! questions {
    ($this:ident; $($(#[$doc:meta])* fn $name:ident($($argument:ident: $type:ty)?) -> $answer:ty = $default:expr;)*) => {
        pub trait Plan: Sized {
            /// The error type that a template's rules are written for.
            type Kind;
            type Base: Plan<Kind = Self::Kind>;

            fn base(&self) -> &Self::Base;

            $($(#[$doc])* #[inline] fn $name(&self $(, $argument: $type)?) -> $answer {
                self.base().$name($($argument)?)
            })*
        }

        impl<const ATTEMPTS: u32, F: Fn() -> Backoff + Copy> Plan for Literal<ATTEMPTS, F> {
            type Kind = AnyError;
            type Base = Self;

            fn base(&self) -> &Self {
                self
            }

            $(#[inline] fn $name(&$this $(, $argument: $type)?) -> $answer {
                $default
            })*
        }
    };
}

/// The root for literal settings. It has no size, and its closure's name gives the function's path.
pub struct Literal<const ATTEMPTS: u32, F>(pub F);

/// The settings are built in here, or they would take registers from the caller's first attempt.
/// So would its address, if `inline(never)` made it an exported symbol.
#[cold]
fn varying_wait(backoff: impl Fn() -> Backoff, number: u32, previous: Option<Duration>) -> Duration {
    backoff().wait(BackOffStep::new(number, previous))
}

questions! {
    self;
    fn label() -> Label = Label::of::<F>();
    fn limit() -> Limit<'_, Self::Kind> = Limit::Attempts(ATTEMPTS);
    fn wait(step: BackOffStep) -> Duration = (self.0)().constant().unwrap_or_else(|| varying_wait(self.0, step.number(), step.previous()));
    fn resets_after() -> Option<Duration> = None;
    fn timeout() -> Option<Duration> = None;
    fn attempt_timeout() -> Option<Duration> = None;
    fn max_retry_after() -> Duration = DEFAULT_MAX_RETRY_AFTER;
    fn listeners() -> Listeners<'_> = Listeners::Borrowed(&[]);
    fn breaker() -> Option<&CircuitBreaker> = None;
    fn budget() -> Option<&RetryBudget> = None;
    fn stop() -> Option<&StopSignal> = None;
    fn sleeper() -> Option<Arc<dyn Sleeper>> = None;
    fn rules() -> Option<&ErrorRules<Self::Kind>> = None;
    /// Whether anything reads the context, which must then exist from the start.
    fn is_watched() -> bool = false;
}

macro_rules! layers {
    ($this:ident; $($layer:ident$(<$life:lifetime $(, $generic:ident: $bound:path)?>)?($value:ty) {
        $(fn $name:ident($($argument:ident: $type:ty)?) -> $answer:ty = $body:expr;)*
    })*) => {$(
        pub struct $layer<$($life, $($generic,)?)? P>(pub P, pub $value);

        impl<$($life, $($generic: $bound + Clone,)?)? P: Plan> Plan for $layer<$($life, $($generic,)?)? P> {
            type Kind = P::Kind;
            type Base = P;

            #[inline]
            fn base(&self) -> &P {
                &self.0
            }

            $(#[inline] fn $name(&$this $(, $argument: $type)?) -> $answer {
                $body
            })*
        }
    )*};
}

layers! {
    self;
    WithLabel(Label) {
        fn label() -> Label = self.1.clone();
    }
    WithAttempts(u32) {
        fn limit() -> Limit<'_, Self::Kind> = Limit::Attempts(self.1);
    }
    WithBackoff(Backoff) {
        fn wait(step: BackOffStep) -> Duration = self.1.wait(step);
        fn resets_after() -> Option<Duration> = self.1.resets_after();
        fn is_watched() -> bool = self.1.resets_after().is_some() || self.0.is_watched();
    }
    WithTimeout(Duration) {
        fn timeout() -> Option<Duration> = Some(self.1);
        fn is_watched() -> bool = true;
    }
    WithAttemptTimeout(Duration) {
        fn attempt_timeout() -> Option<Duration> = Some(self.1);
    }
    WithMaxRetryAfter(Duration) {
        fn max_retry_after() -> Duration = self.1;
    }
    WithListeners<'a>(&'a [&'a dyn RetryListener]) {
        fn listeners() -> Listeners<'_> = Listeners::Borrowed(self.1);
        fn is_watched() -> bool = true;
    }
    WithBreaker<'a>(&'a CircuitBreaker) {
        fn breaker() -> Option<&CircuitBreaker> = Some(self.1);
    }
    WithBudget<'a>(&'a RetryBudget) {
        fn budget() -> Option<&RetryBudget> = Some(self.1);
    }
    WithStop<'a>(&'a StopSignal) {
        fn stop() -> Option<&StopSignal> = Some(self.1);
    }
    WithSleeper<'a, S: Sleeper>(&'a S) {
        fn sleeper() -> Option<Arc<dyn Sleeper>> = Some(Arc::new(self.1.clone()));
    }
    WithContext(()) {
        fn is_watched() -> bool = true;
    }
}
