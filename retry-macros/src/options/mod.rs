//! Reading the options of `#[retryable]`.

mod check;
pub(crate) mod entries;
mod hints;
mod matcher;
mod nested;
mod value;

use std::time::Duration;

use proc_macro2::{Ident, TokenStream};
use quote::quote;
use syn::{
    Expr, ExprPath,
    ext::IdentExt,
    parse::{Parse, ParseStream},
};

use self::entries::{Entry, Vocabulary, one_or_many, read_entries};
pub(crate) use self::{
    entries::Written,
    matcher::Matcher,
    nested::{Backoff, Breaker, BreakerSettings, Idempotent, Stateful},
    value::{Jitter, Setting, UNLIMITED, Value, given},
};
use crate::errors::Errors;

const RETRYABLE: Vocabulary = Vocabulary {
    name: "retryable",
    options: &[
        ("max_attempts", "max_attempts = 3"),
        ("include", "include = [io::Error, ApiError::Timeout]"),
        ("value", "value = [io::Error, ApiError::Timeout]"),
        ("exclude", "exclude = [io::Error, ApiError::Denied]"),
        ("when", "when = |error| error.is_transient()"),
        ("until", "until = |job| job.is_done()"),
        ("backoff", "backoff(delay = 1000, multiplier = 2)"),
        ("timeout", "timeout = \"5s\""),
        ("attempt_timeout", "attempt_timeout = \"500ms\""),
        ("retry_after", "retry_after = |error| error.retry_after()"),
        ("retry_after_ok", "retry_after_ok = |reply| reply.retry_after()"),
        ("max_retry_after", "max_retry_after = \"60s\""),
        ("recover", "recover = [fallback, Self::park]"),
        ("not_recoverable", "not_recoverable = ApiError::Denied"),
        ("context", "context = ctx"),
        ("stop", "stop = self.shutdown"),
        ("keep", "keep = [connection]"),
        ("clone", "clone = [message]"),
        ("map_error", "map_error = |error| Status::unavailable(error.to_string())"),
        ("listeners", "listeners = [self.audit]"),
        ("label", "label = \"payment\""),
        ("template", "template = self.retry"),
        ("circuit_breaker", "circuit_breaker(failures = 3)` or `circuit_breaker = self.breaker"),
        ("budget", "budget = self.budget"),
        ("stateful", "stateful(key = message.id)"),
        ("idempotent", "idempotent(key = order.id)"),
        ("sleeper", "sleeper = smol::Timer::after"),
        ("crate", "crate = my_retry"),
    ],
};

#[derive(Default)]
pub(crate) struct Options {
    pub(crate) max_attempts: Setting<u32>,
    pub(crate) include: Option<Written<Vec<Matcher>>>,
    pub(crate) exclude: Option<Written<Vec<Matcher>>>,
    pub(crate) when: Option<Written<Expr>>,
    pub(crate) until: Option<Written<Expr>>,
    pub(crate) backoff: Option<Written<Backoff>>,
    pub(crate) timeout: Setting<Duration>,
    pub(crate) attempt_timeout: Setting<Duration>,
    pub(crate) retry_after: Option<Written<Expr>>,
    pub(crate) retry_after_ok: Option<Written<Expr>>,
    pub(crate) max_retry_after: Setting<Duration>,
    pub(crate) recover: Option<Written<Vec<ExprPath>>>,
    pub(crate) not_recoverable: Option<Written<Vec<Matcher>>>,
    pub(crate) context: Option<Written<Ident>>,
    pub(crate) stop: Option<Written<Expr>>,
    pub(crate) keep: Option<Written<Vec<Name>>>,
    pub(crate) clone: Option<Written<Vec<Name>>>,
    pub(crate) map_error: Option<Written<Expr>>,
    pub(crate) listeners: Option<Written<Vec<Expr>>>,
    pub(crate) label: Setting<String>,
    pub(crate) template: Option<Written<Expr>>,
    pub(crate) circuit_breaker: Option<Written<Breaker>>,
    pub(crate) budget: Option<Written<Expr>>,
    pub(crate) stateful: Option<Written<Stateful>>,
    pub(crate) idempotent: Option<Written<Idempotent>>,
    pub(crate) sleeper: Option<Written<Expr>>,
    pub(crate) runtime: Option<Written<syn::Path>>,
    mistaken: Vec<String>,
}

impl Options {
    pub(crate) fn read(tokens: TokenStream, errors: &mut Errors) -> Self {
        let mut options = Self::default();
        options.mistaken = read_entries(tokens, &RETRYABLE, errors, |entry| options.read_one(entry));
        options
    }

    fn read_one(&mut self, entry: Entry<'_, '_>) -> syn::Result<()> {
        match entry.name.as_str() {
            "max_attempts" => entry.convert(&mut self.max_attempts, Expr::parse, value::attempts),
            "include" | "value" => entry.assign(&mut self.include, Matcher::list),
            "exclude" => entry.assign(&mut self.exclude, Matcher::list),
            "when" => entry.assign(&mut self.when, Expr::parse),
            "until" => entry.assign(&mut self.until, Expr::parse),
            "backoff" => entry.nest(&mut self.backoff, Backoff::read),
            "timeout" => entry.convert(&mut self.timeout, Expr::parse, value::duration),
            "attempt_timeout" => entry.convert(&mut self.attempt_timeout, Expr::parse, value::duration),
            "retry_after" => entry.assign(&mut self.retry_after, Expr::parse),
            "retry_after_ok" => entry.assign(&mut self.retry_after_ok, Expr::parse),
            "max_retry_after" => entry.convert(&mut self.max_retry_after, Expr::parse, value::duration),
            "recover" => entry.assign(&mut self.recover, one_or_many),
            "not_recoverable" => entry.assign(&mut self.not_recoverable, Matcher::list),
            "context" => entry.assign(&mut self.context, Ident::parse),
            "stop" => entry.assign(&mut self.stop, Expr::parse),
            "keep" => entry.assign(&mut self.keep, one_or_many),
            "clone" => entry.assign(&mut self.clone, one_or_many),
            "map_error" => entry.assign(&mut self.map_error, Expr::parse),
            "listeners" => entry.assign(&mut self.listeners, one_or_many),
            "label" => entry.convert(&mut self.label, Expr::parse, value::text),
            "template" => entry.assign(&mut self.template, Expr::parse),
            "circuit_breaker" if entry.is_nested() => entry.nest(&mut self.circuit_breaker, Breaker::read),
            "circuit_breaker" => entry.assign(&mut self.circuit_breaker, |input| input.parse().map(Breaker::Shared)),
            "budget" => entry.assign(&mut self.budget, Expr::parse),
            "stateful" => entry.nest(&mut self.stateful, Stateful::read),
            "idempotent" => entry.nest(&mut self.idempotent, Idempotent::read),
            "sleeper" => entry.assign(&mut self.sleeper, Expr::parse),
            _ => entry.assign(&mut self.runtime, runtime_path),
        }
    }

    /// The first option written that can end a call with a `RetryError`.
    pub(crate) fn error_maker(&self) -> Option<&Ident> {
        key(self.circuit_breaker.as_ref())
            .or(key(self.attempt_timeout.as_ref()))
            .or(key(self.stateful.as_ref()))
            .or(key(self.idempotent.as_ref()))
    }
}

pub(crate) fn key<T>(option: Option<&Written<T>>) -> Option<&Ident> {
    option.map(|written| &written.key)
}

/// The name of an argument, which may be `self`.
pub(crate) struct Name(pub(crate) Ident);

impl Parse for Name {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        Ident::parse_any(input).map(Self)
    }
}

/// The value of `crate`, which serde has taught many to put in quotes.
pub(crate) fn runtime_path(input: ParseStream<'_>) -> syn::Result<syn::Path> {
    match input.parse::<Option<syn::LitStr>>()? {
        Some(quoted) => quoted.parse_with(syn::Path::parse_mod_style),
        None => syn::Path::parse_mod_style(input),
    }
}

pub(crate) fn runtime_or_default(written: Option<&syn::Path>) -> TokenStream {
    written.map_or_else(|| quote!(::retry_runtime), |path| quote!(#path))
}
