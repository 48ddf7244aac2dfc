//! The options at the top level of `#[retryable(..)]`.

use proc_macro2::{Ident, TokenStream};
use retry_options::{Inheritance, row_named};
use syn::{
    Expr, ExprPath,
    ext::IdentExt,
    parse::{Parse, ParseStream},
};

use super::{
    entries::{Entry, Written, one_or_many, read_entries},
    hook::Hook,
    keys::RetryableKey as Key,
    list::List,
    matcher::Matcher,
    nested::{Backoff, Breaker, Durable, Hedge, Idempotent, Stateful},
    plain::PlainOptions,
    value::{self, Setting, Value},
};
use crate::errors::{Errors, refuse};

/// The options as they were written. `None` is one that was left out.
#[derive(Default)]
pub(crate) struct Options {
    pub(crate) plain: PlainOptions,
    pub(crate) include: Option<Written<List<Matcher>>>,
    pub(crate) exclude: Option<Written<List<Matcher>>>,
    pub(crate) when: Option<Written<Expr>>,
    pub(crate) until: Option<Written<Expr>>,
    pub(crate) accept_last: Option<Written<syn::LitBool>>,
    pub(crate) backoff: Option<Written<Backoff>>,
    pub(crate) retry_after: Option<Written<Expr>>,
    pub(crate) retry_after_ok: Option<Written<Expr>>,
    pub(crate) recover: Option<Written<Vec<ExprPath>>>,
    pub(crate) not_recoverable: Option<Written<List<Matcher>>>,
    pub(crate) context: Option<Written<Ident>>,
    pub(crate) stop: Option<Written<Expr>>,
    pub(crate) keep: Option<Written<Vec<Name>>>,
    pub(crate) clone: Option<Written<Vec<Name>>>,
    pub(crate) map_error: Option<Written<Expr>>,
    pub(crate) listeners: Option<Written<List<Expr>>>,
    pub(crate) label: Setting<String>,
    pub(crate) template: Option<Written<Expr>>,
    pub(crate) circuit_breaker: Option<Written<Breaker>>,
    pub(crate) budget: Option<Written<Expr>>,
    pub(crate) throttle: Option<Written<Expr>>,
    pub(crate) stateful: Option<Written<Stateful>>,
    pub(crate) idempotent: Option<Written<Idempotent>>,
    pub(crate) sleeper: Option<Written<Expr>>,
    pub(crate) before_retry: Option<Written<Hook>>,
    pub(crate) on_give_up: Option<Written<Hook>>,
    pub(crate) in_doubt: Option<Written<List<Matcher>>>,
    pub(crate) trip_on: Option<Written<List<Matcher>>>,
    pub(crate) hedge: Option<Written<Hedge>>,
    pub(crate) durable: Option<Written<Durable>>,
    pub(crate) resume: Option<Written<Hook>>,
    pub(crate) reconnect: Option<Written<syn::LitBool>>,
    /// The value of `crate`.
    pub(crate) runtime: Option<Written<syn::Path>>,
    /// The options that could not be read. No check reports them again as missing.
    pub(crate) unreadable: Vec<String>,
    /// The key of each option that has a value.
    pub(crate) keys: Vec<Ident>,
    /// The key of each option that is `None`.
    pub(crate) unset: Vec<Ident>,
    /// The key and the tokens of each option that comes from a block.
    pub(crate) inherited: Vec<(Ident, TokenStream)>,
    /// Whether a block around the function has defaults.
    pub(crate) is_in_block: bool,
    /// Whether a block has reported a mistake, after which the function is left as it is.
    pub(crate) is_refused_by_block: bool,
}

impl Options {
    pub(crate) fn read(tokens: TokenStream, errors: &mut Errors) -> Self {
        let mut options = Self::default();
        options.unreadable = read_entries(tokens, errors, |key, entry| {
            let written = entry.key.clone();
            let is_unset = Self::can_unset(&written.to_string()) && entry.take_none();
            if options.unset.contains(&written) || (is_unset && options.keys.contains(&written)) {
                return refuse(&written, format!("`{written}` is given twice; keep one"));
            }
            if is_unset {
                options.unset.push(written);
                return Ok(());
            }
            options.read_one(key, entry).map(|()| options.keys.push(written))
        });
        options
    }

    pub(super) fn can_unset(option: &str) -> bool {
        row_named(option).is_some_and(|row| row.inheritance == Inheritance::InheritedUnlessNone)
    }

    /// Whether the function has a template, and must take this option of it back.
    pub(crate) fn unsets_in_template(&self, option: &str) -> bool {
        self.template.is_some() && self.unset.iter().any(|key| key == option)
    }

    /// Whether the function has a template, and would take this option from it.
    pub(crate) fn takes_from_template(&self, option: &str) -> bool {
        self.template.is_some() && !self.unsets_in_template(option)
    }

    /// The `transaction = tx` inside `idempotent(..)`.
    pub(crate) fn transaction(&self) -> Option<&Written<Ident>> {
        self.idempotent.as_ref()?.value.transaction.as_ref()
    }

    /// The `transaction = tx` inside `durable(..)`.
    pub(crate) fn job_transaction(&self) -> Option<&Written<Ident>> {
        self.durable.as_ref()?.value.transaction.as_ref()
    }

    pub(crate) fn before_retry_uses(&self, name: &Ident) -> bool {
        self.before_retry.as_ref().is_some_and(|hook| hook.value.uses(name))
    }

    pub(crate) fn on_give_up_uses(&self, name: &Ident) -> bool {
        self.on_give_up.as_ref().is_some_and(|hook| hook.value.uses(name))
    }

    /// The `repeatable` that is written, unless it is `false`.
    pub(crate) fn repeatable(&self) -> Option<&Written<Value<bool>>> {
        self.plain.repeatable.as_ref().filter(|flag| !matches!(flag.value, Value::Literal(false)))
    }

    pub(crate) fn keeps(&self, name: &Ident) -> bool {
        lists(self.keep.as_ref(), name)
    }

    pub(crate) fn clones(&self, name: &Ident) -> bool {
        lists(self.clone.as_ref(), name)
    }

    pub(super) fn is_inherited(&self, key: &Ident) -> bool {
        self.inherited.iter().any(|(inherited, _)| inherited == key)
    }

    fn read_one(&mut self, key: Key, entry: Entry<'_, '_>) -> syn::Result<()> {
        match key {
            Key::Plain => self.plain.read(entry),
            Key::Include | Key::Value => entry.assign(&mut self.include, Matcher::filled_list),
            Key::Exclude => entry.assign(&mut self.exclude, List::adding),
            Key::When => entry.assign(&mut self.when, Expr::parse),
            Key::Until => entry.assign(&mut self.until, Expr::parse),
            Key::AcceptLast => entry.assign(&mut self.accept_last, syn::LitBool::parse),
            Key::Backoff
                if !entry.is_nested() && entry.peek_value().is_some_and(|value| Backoff::can_be_policy(&value)) =>
            {
                entry.convert(&mut self.backoff, Expr::parse, Backoff::of_policy)
            }
            Key::Backoff => entry.nest(&mut self.backoff, Backoff::read),
            Key::RetryAfter => entry.assign(&mut self.retry_after, Expr::parse),
            Key::RetryAfterOk => entry.assign(&mut self.retry_after_ok, Expr::parse),
            Key::Recover => entry.assign(&mut self.recover, one_or_many),
            Key::NotRecoverable => entry.assign(&mut self.not_recoverable, List::adding),
            Key::Context => entry.assign(&mut self.context, Ident::parse),
            Key::Stop => entry.assign(&mut self.stop, Expr::parse),
            Key::Keep => entry.assign(&mut self.keep, one_or_many),
            Key::Clone => entry.assign(&mut self.clone, one_or_many),
            Key::MapError => entry.assign(&mut self.map_error, Expr::parse),
            Key::Listeners => entry.assign(&mut self.listeners, List::parse),
            Key::Label => entry.convert(&mut self.label, Expr::parse, value::text),
            Key::Template => entry.assign(&mut self.template, Expr::parse),
            Key::CircuitBreaker if entry.is_nested() => entry.nest(&mut self.circuit_breaker, Breaker::read),
            Key::CircuitBreaker => entry.assign(&mut self.circuit_breaker, |input| input.parse().map(Breaker::Shared)),
            Key::Budget => entry.assign(&mut self.budget, Expr::parse),
            Key::Throttle => entry.assign(&mut self.throttle, Expr::parse),
            Key::Stateful => entry.nest(&mut self.stateful, Stateful::read),
            Key::Idempotent => entry.nest(&mut self.idempotent, Idempotent::read),
            Key::Sleeper => entry.assign(&mut self.sleeper, Expr::parse),
            Key::BeforeRetry => entry.convert(&mut self.before_retry, Expr::parse, Hook::before_retry),
            Key::OnGiveUp => entry.convert(&mut self.on_give_up, Expr::parse, Hook::on_give_up),
            Key::InDoubt => entry.assign(&mut self.in_doubt, List::adding),
            Key::TripOn => entry.assign(&mut self.trip_on, Matcher::filled_list),
            Key::Hedge => entry.nest(&mut self.hedge, Hedge::read),
            Key::Durable => entry.nest(&mut self.durable, Durable::read),
            Key::Resume => entry.convert(&mut self.resume, Expr::parse, Hook::resume),
            Key::Reconnect => entry.assign(&mut self.reconnect, syn::LitBool::parse),
            Key::Crate => entry.assign(&mut self.runtime, runtime_path),
        }
    }

    /// An option that is written and can end a call with a `RetryError`, if there is one.
    pub(crate) fn runtime_error_source(&self) -> Option<&Ident> {
        key(self.circuit_breaker.as_ref())
            .or(key(self.plain.attempt_timeout.as_ref()))
            .or(key(self.throttle.as_ref()))
            .or(key(self.stateful.as_ref()))
            .or(key(self.idempotent.as_ref()))
            .or(key(self.durable.as_ref()))
            .or(self.not_ready_source())
    }

    /// The key of `reconnect`, unless that is `false`.
    pub(crate) fn reconnects(&self) -> Option<&Ident> {
        key(self.reconnect.as_ref().filter(|flag| flag.value.value))
    }

    /// The key of an `until` or a `reconnect` whose last rejection is an error.
    pub(crate) fn not_ready_source(&self) -> Option<&Ident> {
        let accepts_last = self.accept_last.as_ref().is_some_and(|flag| flag.value.value);
        key(self.until.as_ref()).filter(|_| !accepts_last).or(self.reconnects())
    }
}

fn lists(list: Option<&Written<Vec<Name>>>, name: &Ident) -> bool {
    list.is_some_and(|list| list.value.iter().any(|listed| listed.0 == *name))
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
