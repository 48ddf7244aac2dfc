//! The options that have options of their own, such as `backoff(delay = 100)`.

use std::time::Duration;

use proc_macro2::{Ident, TokenStream};
use syn::{Expr, parse::Parse};

use super::{
    entries::{Written, read_entries},
    keys::{BackoffKey, BreakerKey, DurableKey, HedgeKey, IdempotentKey, StatefulKey},
    value::{self, Delays, Growth, Jitter, Setting, Value, given},
};
use crate::{
    errors::{Errors, refuse},
    tokens::{spelling, ungroup},
};

#[derive(Default)]
pub(crate) struct Backoff {
    pub(crate) delay: Setting<Duration>,
    pub(crate) max_delay: Setting<Duration>,
    pub(crate) multiplier: Setting<f64>,
    pub(crate) random: Setting<bool>,
    pub(crate) jitter: Setting<Jitter>,
    pub(crate) reset_after: Setting<Duration>,
    pub(crate) growth: Setting<Growth>,
    pub(crate) delays: Option<Written<Delays>>,
    /// The value of `backoff = ..`, which comes with no other setting.
    pub(crate) policy: Option<Expr>,
    pub(super) unreadable: Vec<String>,
}

impl Backoff {
    /// Whether no setting is an expression.
    pub(crate) fn is_literal(&self) -> bool {
        fn is_literal<T>(setting: &Setting<T>) -> bool {
            !matches!(setting, Some(Written { value: Value::Expression(_), .. }))
        }
        let Self { delay, max_delay, multiplier, random, jitter, reset_after, growth, delays, policy, unreadable: _ } =
            self;
        [delay, max_delay, reset_after].into_iter().all(is_literal)
            && is_literal(multiplier)
            && is_literal(random)
            && is_literal(jitter)
            && is_literal(growth)
            && policy.is_none()
            && (delays.is_none() || self.literal_delays().is_some())
    }

    /// The waits of `delays`, if all are literals.
    pub(crate) fn literal_delays(&self) -> Option<Vec<Duration>> {
        let Value::Literal(waits) = &self.delays.as_ref()?.value else { return None };
        waits.iter().map(|wait| if let Value::Literal(wait) = wait { Some(*wait) } else { None }).collect()
    }

    /// Whether every wait is 0.
    pub(crate) fn is_zero(&self) -> bool {
        let is_zero = |setting: &Setting<Duration>| given(setting.as_ref()).or(Duration::ZERO) == Some(Duration::ZERO);
        self.is_literal() && self.delay.is_some() && is_zero(&self.delay) && is_zero(&self.max_delay)
    }

    pub(super) fn read(tokens: TokenStream, errors: &mut Errors) -> Self {
        let mut this = Self::default();
        this.unreadable = read_entries(tokens, errors, |key, entry| match key {
            BackoffKey::Delay | BackoffKey::MaxDelay | BackoffKey::ResetAfter if entry.take_none() => Ok(()),
            BackoffKey::Growth => entry.convert(&mut this.growth, Expr::parse, value::growth),
            BackoffKey::Delays => entry.convert(&mut this.delays, Expr::parse, value::delays),
            BackoffKey::Delay => entry.convert(&mut this.delay, Expr::parse, value::duration),
            BackoffKey::MaxDelay => entry.convert(&mut this.max_delay, Expr::parse, value::duration),
            BackoffKey::Multiplier => entry.convert(&mut this.multiplier, Expr::parse, value::number),
            BackoffKey::Random => entry.convert(&mut this.random, Expr::parse, value::flag),
            BackoffKey::Jitter => entry.convert(&mut this.jitter, Expr::parse, value::jitter),
            BackoffKey::ResetAfter => entry.convert(&mut this.reset_after, Expr::parse, value::duration),
        });
        this
    }

    /// Whether the value of `backoff = ..` can be a policy. Anything else is a try at `backoff(..)`.
    pub(super) fn can_be_policy(value: &Expr) -> bool {
        let is_word = ["none", "exponential", "fixed", "linear", "fibonacci"].contains(&spelling(value).as_str());
        !is_word && !matches!(ungroup(value), Expr::Lit(_) | Expr::Assign(_) | Expr::Tuple(_) | Expr::Array(_))
    }

    pub(super) fn of_policy(_: &str, policy: Expr) -> syn::Result<Self> {
        if spelling(&policy) == "None" {
            return refuse(policy, "`backoff` cannot be unset; for no wait, write `backoff(delay = 0)`");
        }
        Ok(Self { policy: Some(policy), ..Self::default() })
    }
}

/// Where the breaker of a block's `circuit_breaker(..)` lives, and what it is called.
#[derive(Clone)]
pub(crate) struct BlockBreaker {
    pub(crate) home: Ident,
    /// A label, or else what follows the module's path: nothing, or `::` and a type.
    pub(crate) name: String,
}

pub(crate) enum Breaker {
    /// `circuit_breaker(..)`: a breaker that belongs to this function.
    Own(Box<BreakerSettings>),
    /// `circuit_breaker = ..`: a breaker that the user holds.
    Shared(Box<Expr>),
}

#[derive(Default)]
pub(crate) struct BreakerSettings {
    pub(crate) failures: Setting<u32>,
    pub(crate) failure_rate: Setting<f64>,
    pub(crate) min_calls: Setting<u32>,
    pub(crate) open_timeout: Setting<Duration>,
    pub(crate) reset_timeout: Setting<Duration>,
    pub(crate) per: Option<Written<Expr>>,
    pub(crate) capacity: Setting<u32>,
    /// Set if it is a default, which all the functions that inherit it share.
    pub(crate) block: Option<BlockBreaker>,
    pub(super) unreadable: Vec<String>,
}

impl Breaker {
    pub(super) fn read(tokens: TokenStream, errors: &mut Errors) -> Self {
        let mut this = BreakerSettings::default();
        this.unreadable = read_entries(tokens, errors, |key, entry| match key {
            BreakerKey::OpenTimeout | BreakerKey::ResetTimeout if entry.take_none() => Ok(()),
            BreakerKey::Per => entry.assign(&mut this.per, Expr::parse),
            BreakerKey::Capacity => entry.convert(&mut this.capacity, Expr::parse, value::count),
            BreakerKey::Failures => entry.convert(&mut this.failures, Expr::parse, value::count),
            BreakerKey::FailureRate => entry.convert(&mut this.failure_rate, Expr::parse, value::number),
            BreakerKey::MinCalls => entry.convert(&mut this.min_calls, Expr::parse, value::count),
            BreakerKey::OpenTimeout => entry.convert(&mut this.open_timeout, Expr::parse, value::duration),
            BreakerKey::ResetTimeout => entry.convert(&mut this.reset_timeout, Expr::parse, value::duration),
        });
        Self::Own(Box::new(this))
    }
}

#[derive(Default)]
pub(crate) struct Hedge {
    pub(crate) after: Setting<Duration>,
    pub(crate) max: Setting<u32>,
    pub(crate) extra_load: Setting<f64>,
}

impl Hedge {
    pub(super) fn read(tokens: TokenStream, errors: &mut Errors) -> Self {
        let mut this = Self::default();
        read_entries(tokens, errors, |key, entry| match key {
            HedgeKey::After if entry.take_none() => Ok(()),
            HedgeKey::After => entry.convert(&mut this.after, Expr::parse, value::duration),
            HedgeKey::Max => entry.convert(&mut this.max, Expr::parse, value::count),
            HedgeKey::ExtraLoad => entry.convert(&mut this.extra_load, Expr::parse, value::number),
        });
        this
    }
}

#[derive(Default)]
pub(crate) struct Stateful {
    pub(crate) key: Option<Written<Expr>>,
    pub(crate) per: Option<Written<Expr>>,
    pub(crate) capacity: Setting<u32>,
    pub(super) unreadable: Vec<String>,
}

impl Stateful {
    pub(super) fn read(tokens: TokenStream, errors: &mut Errors) -> Self {
        let mut this = Self::default();
        this.unreadable = read_entries(tokens, errors, |key, entry| match key {
            StatefulKey::Key => entry.assign(&mut this.key, Expr::parse),
            StatefulKey::Per => entry.assign(&mut this.per, Expr::parse),
            StatefulKey::Capacity => entry.convert(&mut this.capacity, Expr::parse, value::count),
        });
        this
    }
}

#[derive(Default)]
pub(crate) struct Idempotent {
    pub(crate) key: Option<Written<Expr>>,
    pub(crate) store: Option<Written<Expr>>,
    pub(crate) name: Setting<String>,
    pub(crate) ttl: Setting<Duration>,
    pub(crate) lease: Setting<Duration>,
    pub(crate) wait: Setting<Duration>,
    pub(crate) fingerprint: Option<Written<Expr>>,
    /// Set by `fingerprint = None`, which says that the key alone is the request.
    pub(crate) has_no_fingerprint: bool,
    /// The name under which the body gets its transaction.
    pub(crate) transaction: Option<Written<syn::Ident>>,
    pub(super) unreadable: Vec<String>,
}

impl Idempotent {
    pub(super) fn read(tokens: TokenStream, errors: &mut Errors) -> Self {
        let mut this = Self::default();
        this.unreadable = read_entries(tokens, errors, |key, entry| match key {
            IdempotentKey::Ttl | IdempotentKey::Lease | IdempotentKey::Wait if entry.take_none() => Ok(()),
            IdempotentKey::Key => entry.assign(&mut this.key, Expr::parse),
            IdempotentKey::Store => entry.assign(&mut this.store, Expr::parse),
            IdempotentKey::Name => entry.convert(&mut this.name, Expr::parse, value::text),
            IdempotentKey::Ttl => entry.convert(&mut this.ttl, Expr::parse, value::duration),
            IdempotentKey::Lease => entry.convert(&mut this.lease, Expr::parse, value::duration),
            IdempotentKey::Wait => entry.convert(&mut this.wait, Expr::parse, value::duration),
            IdempotentKey::Fingerprint if this.fingerprint.is_none() && entry.take_none() => {
                this.has_no_fingerprint = true;
                Ok(())
            }
            IdempotentKey::Fingerprint => entry.assign(&mut this.fingerprint, Expr::parse),
            IdempotentKey::Transaction => entry.assign(&mut this.transaction, syn::Ident::parse),
        });
        this
    }
}

#[derive(Default)]
pub(crate) struct Durable {
    pub(crate) name: Setting<String>,
    pub(crate) key: Option<Written<Expr>>,
    /// The parameter that the worker supplies.
    pub(crate) transaction: Option<Written<syn::Ident>>,
    pub(super) unreadable: Vec<String>,
}

impl Durable {
    pub(super) fn read(tokens: TokenStream, errors: &mut Errors) -> Self {
        let mut this = Self::default();
        this.unreadable = read_entries(tokens, errors, |key, entry| match key {
            DurableKey::Name => entry.convert(&mut this.name, Expr::parse, value::text),
            DurableKey::Key => entry.assign(&mut this.key, Expr::parse),
            DurableKey::Transaction => entry.assign(&mut this.transaction, syn::Ident::parse),
        });
        this
    }
}
