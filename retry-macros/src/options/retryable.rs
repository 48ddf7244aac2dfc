//! The options at the top level of `#[retryable(..)]`.

use std::time::Duration;

use proc_macro2::{Ident, TokenStream};
use syn::{
    Expr, ExprPath,
    ext::IdentExt,
    parse::{Parse, ParseStream},
};

use super::{
    entries::{Entry, Written, one_or_many, read_entries},
    keys::RetryableKey as Key,
    matcher::Matcher,
    nested::{Backoff, Breaker, Idempotent, Stateful},
    value::{self, Setting},
};
use crate::errors::Errors;

/// The options as they were written. `None` is one that was left out.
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
    /// The value of `crate`.
    pub(crate) runtime: Option<Written<syn::Path>>,
    /// The options that could not be read. No check reports them again as missing.
    pub(crate) unreadable: Vec<String>,
    /// The key of each option that has been read.
    pub(crate) keys: Vec<Ident>,
}

impl Options {
    pub(crate) fn read(tokens: TokenStream, errors: &mut Errors) -> Self {
        let mut options = Self::default();
        options.unreadable = read_entries(tokens, errors, |key, entry| {
            let written = entry.key.clone();
            options.read_one(key, entry).map(|()| options.keys.push(written))
        });
        options
    }

    fn read_one(&mut self, key: Key, entry: Entry<'_, '_>) -> syn::Result<()> {
        match key {
            Key::MaxAttempts => entry.convert(&mut self.max_attempts, Expr::parse, value::attempts),
            Key::Include | Key::Value => entry.assign(&mut self.include, Matcher::list),
            Key::Exclude => entry.assign(&mut self.exclude, Matcher::list),
            Key::When => entry.assign(&mut self.when, Expr::parse),
            Key::Until => entry.assign(&mut self.until, Expr::parse),
            Key::Backoff => entry.nest(&mut self.backoff, Backoff::read),
            Key::Timeout => entry.convert(&mut self.timeout, Expr::parse, value::duration),
            Key::AttemptTimeout => entry.convert(&mut self.attempt_timeout, Expr::parse, value::duration),
            Key::RetryAfter => entry.assign(&mut self.retry_after, Expr::parse),
            Key::RetryAfterOk => entry.assign(&mut self.retry_after_ok, Expr::parse),
            Key::MaxRetryAfter => entry.convert(&mut self.max_retry_after, Expr::parse, value::duration),
            Key::Recover => entry.assign(&mut self.recover, one_or_many),
            Key::NotRecoverable => entry.assign(&mut self.not_recoverable, Matcher::list),
            Key::Context => entry.assign(&mut self.context, Ident::parse),
            Key::Stop => entry.assign(&mut self.stop, Expr::parse),
            Key::Keep => entry.assign(&mut self.keep, one_or_many),
            Key::Clone => entry.assign(&mut self.clone, one_or_many),
            Key::MapError => entry.assign(&mut self.map_error, Expr::parse),
            Key::Listeners => entry.assign(&mut self.listeners, one_or_many),
            Key::Label => entry.convert(&mut self.label, Expr::parse, value::text),
            Key::Template => entry.assign(&mut self.template, Expr::parse),
            Key::CircuitBreaker if entry.is_nested() => entry.nest(&mut self.circuit_breaker, Breaker::read),
            Key::CircuitBreaker => entry.assign(&mut self.circuit_breaker, |input| input.parse().map(Breaker::Shared)),
            Key::Budget => entry.assign(&mut self.budget, Expr::parse),
            Key::Stateful => entry.nest(&mut self.stateful, Stateful::read),
            Key::Idempotent => entry.nest(&mut self.idempotent, Idempotent::read),
            Key::Sleeper => entry.assign(&mut self.sleeper, Expr::parse),
            Key::Crate => entry.assign(&mut self.runtime, runtime_path),
        }
    }

    /// An option that is written and can end a call with a `RetryError`, if there is one.
    pub(crate) fn runtime_error_source(&self) -> Option<&Ident> {
        key(self.circuit_breaker.as_ref())
            .or(key(self.attempt_timeout.as_ref()))
            .or(key(self.stateful.as_ref()))
            .or(key(self.idempotent.as_ref()))
    }
}

pub(super) fn key<T>(option: Option<&Written<T>>) -> Option<&Ident> {
    option.map(|written| &written.key)
}

/// The name of an argument, which may be `self`.
pub(crate) struct Name(pub(crate) Ident);

impl Parse for Name {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        Ident::parse_any(input).map(Self)
    }
}

/// Reads the value of `crate`. It may be in quotes, as it is in serde's attributes.
pub(crate) fn runtime_path(input: ParseStream<'_>) -> syn::Result<syn::Path> {
    match input.parse::<Option<syn::LitStr>>()? {
        Some(quoted) => quoted.parse_with(syn::Path::parse_mod_style),
        None => syn::Path::parse_mod_style(input),
    }
}
