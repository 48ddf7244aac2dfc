//! The numbers and times of the options, as literals or as expressions for the runtime to check.

use std::time::Duration;

use proc_macro2::{Ident, Literal, TokenStream};
use quote::{quote, quote_spanned};
use syn::Expr;

use super::expansion::Expansion;
use crate::{
    options::{Backoff, BreakerSettings, Idempotent, Jitter, Setting, Value, Written, given},
    rules::DEFAULT_DELAY,
    tokens::{error_span, local, local_at, ungroup},
};

impl Expansion<'_> {
    pub(super) fn backoff(&self, backoff: &Backoff) -> TokenStream {
        let (rt, public) = (self.runtime, self.runtime.public());
        if let Some((delay, max_delay, multiplier, random)) = literal_spring_settings(backoff) {
            // Writing the common case in few tokens cuts the compile-time benchmark by 2%.
            return quote!(#rt::backoff(#delay, #max_delay, #multiplier, #random));
        }
        let jitter = |written: &Written<Value<Jitter>>| match &written.value {
            Value::Literal(Jitter::Full) => quote!(#public::Jitter::Full),
            Value::Literal(Jitter::Equal) => quote!(#public::Jitter::Equal),
            Value::Literal(Jitter::Decorrelated) => quote!(#public::Jitter::Decorrelated),
            Value::Literal(Jitter::Fraction(share)) => quote!(#public::Jitter::Fraction(#share)),
            Value::Expression(spread) => quote!(#rt::AsJitter::as_jitter(&(#spread))),
        };
        let settings = [
            setter(&backoff.delay, |written| self.duration(written)),
            setter(&backoff.max_delay, |written| self.duration(written)),
            setter(&backoff.multiplier, |written| self.number(written)),
            setter(&backoff.random, |written| match &written.value {
                Value::Literal(flag) => quote!(#flag),
                Value::Expression(flag) => quote!(#flag),
            }),
            setter(&backoff.jitter, jitter),
            setter(&backoff.reset_after, |written| self.positive_duration(written)),
        ];
        let built = quote!(#public::Backoff::fixed() #(#settings)*);
        if backoff.is_literal() {
            return built;
        }
        let expressions = self.expressions();
        quote!(#expressions.backoff(#built))
    }

    pub(super) fn breaker_settings(&self, settings: &BreakerSettings) -> TokenStream {
        let setters = [
            setter(&settings.failures, |written| self.count(written)),
            setter(&settings.failure_rate, |written| self.number(written)),
            setter(&settings.min_calls, |written| self.count(written)),
            setter(&settings.open_timeout, |written| self.duration(written)),
            setter(&settings.reset_timeout, |written| self.duration(written)),
        ];
        quote!(#(#setters)*)
    }

    pub(super) fn request(&self, option: &Idempotent) -> TokenStream {
        let (rt, public, expressions) = (self.runtime, self.runtime.public(), self.expressions());
        let name = match option.name.as_ref().map(|written| &written.value) {
            Some(Value::Literal(name)) => quote!(#name),
            Some(Value::Expression(name)) => quote!(#expressions.label(&(#name)).as_str()),
            None => {
                let path = self.path();
                quote!(#rt::default_name(#path))
            }
        };
        let mut builder = quote!(#public::idempotency::Idempotency::builder(#name));
        if let Some(Written { value: store, .. }) = &option.store {
            let search = if self.is_async { quote!(async_store_in) } else { quote!(blocking_store_in) };
            let span = error_span(store);
            let (found, share) = (local_at("store", span), quote_spanned!(span=> share_idempotency_store));
            // The `let` ends the expression's temporaries, such as a lock's guard, before the key is evaluated.
            builder = quote! {
                #rt::with_store(#builder, {
                    let #found = match &(#store) { #found => #rt::#search(#found).#share(#found) };
                    #found
                })
            };
        }
        let times = [
            setter(&option.ttl, |written| self.positive_duration(written)),
            setter(&option.lease, |written| self.duration(written)),
            setter(&option.wait, |written| self.duration(written)),
        ];
        let key = option.key.as_ref().map(|written| borrowed_key(&written.value));
        let fingerprint = option
            .fingerprint
            .as_ref()
            .map(|Written { value, .. }| quote_spanned!(error_span(value)=> .fingerprint(&(#value))));
        quote! {
            #rt::request(&#expressions.idempotency(#builder #(#times)*), #key) #fingerprint
        }
    }

    pub(super) fn count(&self, written: &Written<Value<u32>>) -> TokenStream {
        match &written.value {
            Value::Literal(count) => quote!(#count),
            Value::Expression(count) => self.read("count", &written.key, count),
        }
    }

    fn number(&self, written: &Written<Value<f64>>) -> TokenStream {
        let rt = self.runtime;
        match &written.value {
            Value::Literal(number) => quote!(#number),
            Value::Expression(number) => {
                let reference = quote_spanned!(error_span(number)=> &(#number));
                quote!(#rt::AsFloat::as_float(#reference))
            }
        }
    }

    pub(super) fn duration(&self, written: &Written<Value<Duration>>) -> TokenStream {
        let rt = self.runtime;
        match &written.value {
            Value::Literal(time) => {
                let (seconds, nanos) = (Literal::u64_suffixed(time.as_secs()), time.subsec_nanos());
                quote!(#rt::duration(#seconds, #nanos))
            }
            Value::Expression(time) => self.read("duration", &written.key, time),
        }
    }

    /// A duration that cannot be 0. An expression that gives 0 is raised to 1 ms; `options/check.rs` refuses a literal.
    pub(super) fn positive_duration(&self, written: &Written<Value<Duration>>) -> TokenStream {
        match &written.value {
            Value::Literal(_) => self.duration(written),
            Value::Expression(time) => self.read("positive", &written.key, time),
        }
    }

    /// Has the runtime read an expression, and move a wrong value to a safe one.
    fn read(&self, method: &str, option: &Ident, expr: &Expr) -> TokenStream {
        let (expressions, method, option) =
            (self.expressions(), Ident::new(method, error_span(expr)), option.to_string());
        quote_spanned!(error_span(expr)=> #expressions.#method(#option, &(#expr)))
    }

    /// The function's path, as a `&str`.
    pub(super) fn path(&self) -> TokenStream {
        let rt = self.runtime;
        quote!(#rt::path_of({ fn __retry_place() {} __retry_place }))
    }

    /// The local that reads expressions, which is declared only if it is asked for.
    pub(super) fn expressions(&self) -> Ident {
        self.reads_expressions.set(true);
        local("expressions")
    }
}

/// A reference to the key. Each part of a tuple is borrowed too, so that the body can still use it.
pub(super) fn borrowed_key(key: &Expr) -> TokenStream {
    let Expr::Tuple(tuple) = ungroup(key) else { return quote_spanned!(error_span(key)=> &(#key)) };
    let parts = tuple.elems.iter().map(borrowed_key);
    quote_spanned!(error_span(key)=> &(#(#parts,)*))
}

/// Spring's four settings, with times in nanoseconds, if they are literals and there are no others.
fn literal_spring_settings(backoff: &Backoff) -> Option<(u64, u64, f64, bool)> {
    let nanos = |setting: &Setting<Duration>, unset| u64::try_from(given(setting.as_ref()).or(unset)?.as_nanos()).ok();
    let (delay, max_delay) = (nanos(&backoff.delay, DEFAULT_DELAY)?, nanos(&backoff.max_delay, Duration::ZERO)?);
    let (multiplier, random) = (given(backoff.multiplier.as_ref()).or(0.0)?, given(backoff.random.as_ref()).or(false)?);
    (backoff.jitter.is_none() && backoff.reset_after.is_none()).then_some((delay, max_delay, multiplier, random))
}

/// Calls the builder's method for an option, which has the same name as the option.
fn setter<T>(setting: &Setting<T>, value: impl FnOnce(&Written<Value<T>>) -> TokenStream) -> Option<TokenStream> {
    setting.as_ref().map(|written| {
        let (method, value) = (Ident::new(&written.key.to_string(), error_span(&written.key)), value(written));
        quote!(.#method(#value))
    })
}
