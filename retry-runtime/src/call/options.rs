//! The table of options: the one place that says what each is, and which state it needs.

use alloc::vec::Vec;
use core::{marker::PhantomData, time::Duration};

use super::hooks::{BeforeRetry, OnGiveUp, Presentation};
use super::needs::{
    ActiveNeeds, Context, Deadline, FirstAttempt, Guard, LastOutcome, Needs, Nothing, Permit, Recovery, RuntimeError,
    WaitHistory,
};
#[cfg(feature = "idempotency")]
use crate::idempotency::{Idempotent, TransactionLog};
use crate::{
    backoff::{BackOffPolicy, BackOffStep},
    breaker::CircuitBreaker,
    budget::RetryBudget,
    hedge::Hedger,
    matching::ErrorRules,
    observe::{Label, Listeners},
    policy::RetryPolicy,
    settings::rules::{DEFAULT_ATTEMPTS, UNLIMITED},
    stateful::StatefulKey,
    time::{SleeperSource, StopSignal},
};

/// Without their feature, these options have types that have no values.
#[cfg(not(feature = "idempotency"))]
type Idempotent<'a, T> = (&'a core::convert::Infallible, PhantomData<fn() -> T>);
#[cfg(not(feature = "idempotency"))]
type TransactionLog = core::convert::Infallible;

const DEFAULT_MAX_RETRY_AFTER: Duration = Duration::from_secs(60);
const DEFAULT_STATEFUL_CAPACITY: u32 = 10_000;

/// Where a call's options come from. What they borrow lives for `'a`, and `T` is the call's success type.
///
/// The attribute's plan is a base with one layer around it for each option that is written. So in the compiled
/// code an option that is not written is a constant `None`, and costs nothing.
pub trait Plan<'a, T> {
    /// The error type that a template's policy and rules are written for.
    type Kind: 'a;
    type Needs: Needs;

    fn options(&self) -> Options<'a, T, Self::Kind>;

    /// The wait at a step, for a call whose `backoff` option is not set: that of a `LiteralPlan`, or else none.
    #[inline]
    fn default_wait(&self, _step: BackOffStep) -> Duration {
        Duration::ZERO
    }

    /// The start of the range that [`Self::default_wait`] draws from, if it is random.
    #[inline]
    fn shortest_default_wait(&self, _step: BackOffStep) -> Option<Duration> {
        None
    }
}

/// `A, B, C` as `(A, (B, C))`.
macro_rules! all_of {
    ($need:ty) => { $need };
    ($need:ty, $($rest:ty),+) => { ($need, all_of!($($rest),+)) };
}

/// Makes a field of [`Options`] from each row, and the layers that it names for the attribute to set it with.
///
/// An `optional` layer takes an `Option`, and with `None` unsets what a template has.
macro_rules! options {
    ($($(#[$doc:meta])* $name:ident: $type:ty, needs [$($need:ty),+] $(, layer $layer:ident)? $(, optional $optional:ident)?;)*) => {
        /// The options of one call. `None` is an option that is not set.
        pub struct Options<'a, T, Kind> {
            /// The type name of a closure in the calling function, which gives the default label.
            pub(crate) caller: &'static str,
            $($(#[$doc])* pub(crate) $name: Option<$type>,)*
        }

        impl<T, Kind> Options<'_, T, Kind> {
            #[inline]
            pub(crate) fn unset(caller: &'static str) -> Self {
                Self { caller, $($name: None,)* }
            }

            #[inline]
            pub(crate) fn needs(&self) -> ActiveNeeds {
                let mut needs = ActiveNeeds::default();
                $(if self.$name.is_some() {
                    needs.add::<all_of!($($need),+)>();
                })*
                needs
            }

            #[inline]
            pub(super) fn is_set(&self, option: &str) -> bool {
                $((self.$name.is_some() && option == stringify!($name)))||*
            }

            /// The name of each option that is set and can end a call with a `RetryError`.
            pub(crate) fn runtime_error_sources(&self) -> Vec<&'static str> {
                let all = [$((stringify!($name), self.$name.is_some() && ActiveNeeds::of::<all_of!($($need),+)>().runtime_error),)*];
                all.into_iter().filter_map(|(name, is_source)| is_source.then_some(name)).collect()
            }

            /// These options without the ones that a first attempt needs.
            #[inline]
            pub(crate) fn after_failure_only(self) -> Self {
                Self { caller: self.caller, $($name: self.$name.filter(|_| !ActiveNeeds::of::<all_of!($($need),+)>().first_attempt),)* }
            }
        }

        /// The needs of each option, under the option's name.
        #[allow(non_camel_case_types, dead_code, reason = "only the options that use a slot are named")]
        pub(super) mod row {
            use super::*;

            $(pub(in crate::call) type $name = all_of!($($need),+);)*
        }

        $(layer!($($layer,)? $name: $type, all_of!($($need),+));)*
        $(layer!($($optional,)? $name: Option<$type>, all_of!($($need),+));)*
    };
}

macro_rules! layer {
    ($name:ident: $type:ty, $needs:ty) => {};
    ($layer:ident, $name:ident: $type:ty, $needs:ty) => {
        pub struct $layer<'a, T, P> {
            inner: P,
            value: $type,
            types: PhantomData<(&'a (), fn() -> T)>,
        }

        impl<'a, T, P> $layer<'a, T, P> {
            #[inline]
            pub fn new(inner: P, value: $type) -> Self {
                Self { inner, value, types: PhantomData }
            }
        }

        impl<'a, T, P: Plan<'a, T>> Plan<'a, T> for $layer<'a, T, P> {
            type Kind = P::Kind;
            type Needs = (P::Needs, $needs);

            #[inline]
            fn options(&self) -> Options<'a, T, P::Kind> {
                Options { $name: self.value.into(), ..self.inner.options() }
            }

            #[inline]
            fn default_wait(&self, step: BackOffStep) -> Duration {
                self.inner.default_wait(step)
            }

            #[inline]
            fn shortest_default_wait(&self, step: BackOffStep) -> Option<Duration> {
                self.inner.shortest_default_wait(step)
            }
        }
    };
}

options! {
    label: &'a Label, needs [Nothing], layer WithLabel;
    max_attempts: u32, needs [Nothing], layer WithMaxAttempts;
    max_retry_after: Duration, needs [Nothing], layer WithMaxRetryAfter, optional WithOptionalMaxRetryAfter;
    stateful_capacity: u32, needs [Nothing], layer WithStatefulCapacity;
    sleeper: &'a dyn SleeperSource, needs [Nothing], layer WithSleeper;
    backoff: &'a dyn BackOffPolicy, needs [WaitHistory], layer WithBackoff;
    /// Set if the backoff has a `reset_after`, for which each attempt is timed.
    reset_after: (), needs [WaitHistory, Context], optional WithOptionalResetAfter;
    timeout: Duration, needs [Context], layer WithTimeout, optional WithOptionalTimeout;
    listeners: Listeners<'a>, needs [Context], layer WithListeners;
    /// Set if the body, a hook or a recover function reads the context.
    context: (), needs [Context], layer WithContext;
    budget: &'a RetryBudget, needs [FirstAttempt], layer WithBudget, optional WithOptionalBudget;
    stop: &'a StopSignal, needs [LastOutcome], layer WithStop, optional WithOptionalStop;
    circuit_breaker: &'a CircuitBreaker, needs [Permit, RuntimeError], layer WithBreaker, optional WithOptionalBreaker;
    attempt_timeout: Duration, needs [Deadline, RuntimeError], layer WithAttemptTimeout, optional WithOptionalAttemptTimeout;
    stateful: &'a StatefulKey, needs [WaitHistory, Context, LastOutcome, RuntimeError], layer WithStateful;
    idempotent: Idempotent<'a, T>, needs [Context, LastOutcome, RuntimeError], layer WithIdempotent;
    /// It takes the place of `idempotent`, whose key is then claimed and completed inside each attempt.
    transaction: &'a TransactionLog, needs [Context, RuntimeError], layer WithTransaction;
    guard_nested: (), needs [Guard], layer WithGuard, optional WithOptionalGuard;
    hedge: &'a Hedger, needs [Context], layer WithHedge;
    /// Set if a recover function may yet turn the call's error into a value.
    recovery: (), needs [Recovery];
    policy: &'a dyn RetryPolicy<Kind>, needs [Context];
    /// A template's `include`, `when` and the like. The attribute evaluates its own, into an `Assessment`.
    rules: &'a ErrorRules<Kind>, needs [Nothing];
    /// A template's hooks, as the attribute runs its own. This one lists `FirstAttempt` to stay out of plain templates.
    before_retry: &'a BeforeRetry<Kind>, needs [FirstAttempt];
    on_give_up: &'a OnGiveUp<Kind>, needs [Context];
    presentation: &'a Presentation<Kind>, needs [Nothing];
    /// Set by a reloaded `max_attempts = 1`, which nothing overrides.
    kill_switch: (), needs [FirstAttempt];
    /// Set if a template's call has an `until`, so that a conflict with it can be refused.
    until: (), needs [Nothing];
    /// Set if the first attempt has begun before the call was set up. The budget and the hedge have then counted the call.
    first_attempt: (), needs [Nothing];
}

impl<'a, T, Kind> Options<'a, T, Kind> {
    #[inline]
    pub(crate) fn label(&self) -> Label {
        self.label.cloned().unwrap_or(Label::Closure(self.caller))
    }

    /// The policy in force. An attribute's `max_attempts` replaces its template's policy.
    #[inline]
    pub(super) fn policy(&self) -> Option<&'a dyn RetryPolicy<Kind>> {
        self.policy.filter(|_| self.max_attempts.is_none())
    }

    #[inline]
    pub(super) fn max_attempts(&self) -> u32 {
        if self.kill_switch.is_some() {
            return 1;
        }
        self.max_attempts.unwrap_or(if self.policy.is_some() { UNLIMITED } else { DEFAULT_ATTEMPTS })
    }

    /// Whether any code of the user's is shown the context.
    #[inline]
    pub(super) fn shows_context(&self) -> bool {
        self.context.is_some() || self.listeners.is_some() || self.policy.is_some() || self.on_give_up.is_some()
    }

    #[inline]
    pub(super) fn max_retry_after(&self) -> Duration {
        self.max_retry_after.unwrap_or(DEFAULT_MAX_RETRY_AFTER)
    }

    #[inline]
    pub(super) fn stateful_capacity(&self) -> u32 {
        self.stateful_capacity.unwrap_or(DEFAULT_STATEFUL_CAPACITY)
    }

    #[inline]
    pub(super) fn reset_after(&self) -> Option<Duration> {
        self.backoff?.resets_after()
    }

    #[inline]
    pub(super) fn listeners(&self) -> Listeners<'a> {
        self.listeners.unwrap_or(Listeners::Borrowed(&[]))
    }
}
