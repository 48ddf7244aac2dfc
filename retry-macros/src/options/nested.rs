//! The options that have options of their own.

use std::time::Duration;

use proc_macro2::TokenStream;
use syn::{Expr, parse::Parse};

use super::{
    Jitter, Matcher, Setting, Value, Written,
    entries::{Vocabulary, read_entries},
    value,
};
use crate::errors::Errors;

pub(super) const BACKOFF: Vocabulary = Vocabulary {
    name: "backoff",
    options: &[
        ("delay", "delay = 1000"),
        ("max_delay", "max_delay = \"30s\""),
        ("multiplier", "multiplier = 2"),
        ("random", "random = true"),
        ("jitter", "jitter = full"),
        ("reset_after", "reset_after = \"1m\""),
    ],
};

#[derive(Default)]
pub(crate) struct Backoff {
    pub(crate) delay: Setting<Duration>,
    pub(crate) max_delay: Setting<Duration>,
    pub(crate) multiplier: Setting<f64>,
    pub(crate) random: Setting<bool>,
    pub(crate) jitter: Setting<Jitter>,
    pub(crate) reset_after: Setting<Duration>,
    pub(super) mistaken: Vec<String>,
}

impl Backoff {
    pub(crate) fn is_literal(&self) -> bool {
        fn is_literal<T>(setting: &Setting<T>) -> bool {
            !matches!(setting, Some(Written { value: Value::Expression(_), .. }))
        }
        [&self.delay, &self.max_delay, &self.reset_after].into_iter().all(is_literal)
            && is_literal(&self.multiplier)
            && is_literal(&self.random)
            && is_literal(&self.jitter)
    }

    pub(super) fn read(tokens: TokenStream, errors: &mut Errors) -> Self {
        let mut this = Self::default();
        this.mistaken = read_entries(tokens, &BACKOFF, errors, |entry| match entry.name.as_str() {
            "delay" => entry.convert(&mut this.delay, Expr::parse, value::duration),
            "max_delay" => entry.convert(&mut this.max_delay, Expr::parse, value::duration),
            "multiplier" => entry.convert(&mut this.multiplier, Expr::parse, value::number),
            "random" => entry.convert(&mut this.random, Expr::parse, value::flag),
            "jitter" => entry.convert(&mut this.jitter, Expr::parse, value::jitter),
            _ => entry.convert(&mut this.reset_after, Expr::parse, value::duration),
        });
        this
    }
}

pub(super) const BREAKER: Vocabulary = Vocabulary {
    name: "circuit_breaker",
    options: &[
        ("failures", "failures = 3"),
        ("failure_rate", "failure_rate = 0.5"),
        ("min_calls", "min_calls = 20"),
        ("open_timeout", "open_timeout = \"5s\""),
        ("reset_timeout", "reset_timeout = \"20s\""),
    ],
};

pub(crate) enum Breaker {
    Own(Box<BreakerSettings>),
    Shared(Box<Expr>),
}

#[derive(Default)]
pub(crate) struct BreakerSettings {
    pub(crate) failures: Setting<u32>,
    pub(crate) failure_rate: Setting<f64>,
    pub(crate) min_calls: Setting<u32>,
    pub(crate) open_timeout: Setting<Duration>,
    pub(crate) reset_timeout: Setting<Duration>,
    pub(super) mistaken: Vec<String>,
}

impl Breaker {
    pub(super) fn read(tokens: TokenStream, errors: &mut Errors) -> Self {
        let mut this = BreakerSettings::default();
        this.mistaken = read_entries(tokens, &BREAKER, errors, |entry| match entry.name.as_str() {
            "failures" => entry.convert(&mut this.failures, Expr::parse, value::count),
            "failure_rate" => entry.convert(&mut this.failure_rate, Expr::parse, value::number),
            "min_calls" => entry.convert(&mut this.min_calls, Expr::parse, value::count),
            "open_timeout" => entry.convert(&mut this.open_timeout, Expr::parse, value::duration),
            _ => entry.convert(&mut this.reset_timeout, Expr::parse, value::duration),
        });
        Self::Own(Box::new(this))
    }
}

const STATEFUL: Vocabulary = Vocabulary { name: "stateful", options: &[("key", "key = message.id")] };

#[derive(Default)]
pub(crate) struct Stateful {
    pub(crate) key: Option<Written<Expr>>,
    pub(super) mistaken: Vec<String>,
}

impl Stateful {
    pub(super) fn read(tokens: TokenStream, errors: &mut Errors) -> Self {
        let mut key = None;
        let mistaken = read_entries(tokens, &STATEFUL, errors, |entry| entry.assign(&mut key, Expr::parse));
        Self { key, mistaken }
    }
}

pub(super) const IDEMPOTENT: Vocabulary = Vocabulary {
    name: "idempotent",
    options: &[
        ("key", "key = order.id"),
        ("store", "store = self.store"),
        ("name", "name = \"payment\""),
        ("ttl", "ttl = \"24h\""),
        ("lease", "lease = \"30s\""),
        ("wait", "wait = \"5s\""),
        ("fingerprint", "fingerprint = order.amount"),
        ("in_doubt", "in_doubt = PayError::Timeout"),
    ],
};

#[derive(Default)]
pub(crate) struct Idempotent {
    pub(crate) key: Option<Written<Expr>>,
    pub(crate) store: Option<Written<Expr>>,
    pub(crate) name: Setting<String>,
    pub(crate) ttl: Setting<Duration>,
    pub(crate) lease: Setting<Duration>,
    pub(crate) wait: Setting<Duration>,
    pub(crate) fingerprint: Option<Written<Expr>>,
    pub(crate) in_doubt: Option<Written<Vec<Matcher>>>,
    pub(super) mistaken: Vec<String>,
}

impl Idempotent {
    pub(super) fn read(tokens: TokenStream, errors: &mut Errors) -> Self {
        let mut this = Self::default();
        this.mistaken = read_entries(tokens, &IDEMPOTENT, errors, |entry| match entry.name.as_str() {
            "key" => entry.assign(&mut this.key, Expr::parse),
            "store" => entry.assign(&mut this.store, Expr::parse),
            "name" => entry.convert(&mut this.name, Expr::parse, value::text),
            "ttl" => entry.convert(&mut this.ttl, Expr::parse, value::duration),
            "lease" => entry.convert(&mut this.lease, Expr::parse, value::duration),
            "wait" => entry.convert(&mut this.wait, Expr::parse, value::duration),
            "fingerprint" => entry.assign(&mut this.fingerprint, Expr::parse),
            _ => entry.assign(&mut this.in_doubt, Matcher::list),
        });
        this
    }
}
