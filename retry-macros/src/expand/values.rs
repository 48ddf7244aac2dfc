//! The numbers and times of the options, as literals or as expressions for the runtime to check.

use std::time::Duration;

use proc_macro2::{Ident, Literal, TokenStream};
use quote::{quote, quote_spanned};
use retry_options::{DEFAULT_DELAY, durations};
use syn::Expr;

use super::{expansion::Expansion, runtime::Runtime};
use crate::{
    options::{Backoff, BreakerSettings, Delays, Growth, Hedge, Idempotent, Jitter, Setting, Value, Written, given},
    tokens::{error_span, local, local_at, ungroup},
};

/// The code that gives an option's value.
pub(super) enum Evaluated {
    Always(TokenStream),
    /// It gives an `Option`, and with `None` the option is unset.
    Optional(TokenStream),
}

impl Evaluated {
    pub(super) fn into_option(self, rt: &Runtime) -> TokenStream {
        match self {
            Self::Always(value) => quote!(#rt::Some(#value)),
            Self::Optional(value) => value,
        }
    }
}

impl From<TokenStream> for Evaluated {
    fn from(value: TokenStream) -> Self {
        Self::Always(value)
    }
}

impl Expansion<'_> {
    pub(super) fn backoff(&self, backoff: &Backoff) -> TokenStream {
        let (rt, public) = (self.runtime, self.runtime.public());
        if let Some((delay, max_delay, multiplier, random)) = literal_spring_settings(backoff) {
            // The common case is written in few tokens, which compile sooner.
            return quote!(#rt::backoff(#delay, #max_delay, #multiplier, #random));
        }
        let jitter = |written: &Written<Value<Jitter>>| match &written.value {
            Value::Literal(Jitter::Full) => quote!(#public::Jitter::Full),
            Value::Literal(Jitter::Equal) => quote!(#public::Jitter::Equal),
            Value::Literal(Jitter::Decorrelated) => quote!(#public::Jitter::Decorrelated),
            Value::Literal(Jitter::Fraction(share)) => quote!(#public::Jitter::Fraction(#share)),
            Value::Expression(spread) => quote!(#rt::AsJitter::as_jitter(&(#spread))),
        };
        let growth = |written: &Written<Value<Growth>>| match &written.value {
            Value::Literal(Growth::Linear) => quote!(#public::Growth::Linear),
            Value::Literal(Growth::Fibonacci) => quote!(#public::Growth::Fibonacci),
            Value::Expression(growth) => quote!(#growth),
        };
        let random = |written: &Written<Value<bool>>| match &written.value {
            Value::Literal(flag) => quote!(#flag),
            Value::Expression(flag) => quote!(#flag),
        };
        let (jitter, reset_after) =
            (setter(&backoff.jitter, jitter), setter(&backoff.reset_after, |written| self.duration(written, true)));
        let built = if let Some(written) = &backoff.delays {
            let waits = self.delays(written);
            self.build(quote!(#rt::DelayList::new(#waits)), [jitter, reset_after])
        } else {
            let settings = [
                setter(&backoff.delay, |written| self.duration(written, false)),
                setter(&backoff.max_delay, |written| self.duration(written, false)),
                setter(&backoff.multiplier, |written| self.number(written)),
                setter(&backoff.growth, growth),
                setter(&backoff.random, random),
                jitter,
                reset_after,
            ];
            self.build(quote!(#public::Backoff::fixed()), settings)
        };
        if backoff.is_literal() {
            return built;
        }
        let expressions = self.expressions();
        quote!(#expressions.backoff(#built))
    }

    fn delays(&self, written: &Written<Delays>) -> TokenStream {
        let rt = self.runtime;
        match &written.value {
            Value::Literal(waits) => {
                let waits = waits.iter().map(|wait| match self.duration(&written.with(wait.clone()), false) {
                    Evaluated::Always(wait) => wait,
                    Evaluated::Optional(wait) => quote!(#wait.unwrap_or_default()),
                });
                quote!([#(#waits),*])
            }
            Value::Expression(list) => quote_spanned!(error_span(list)=> #rt::delays(&(#list))),
        }
    }

    /// The `builder` of a breaker, with these settings.
    pub(super) fn breaker_settings(&self, builder: TokenStream, settings: &BreakerSettings) -> TokenStream {
        let setters = [
            setter(&settings.failures, |written| self.count(written)),
            setter(&settings.failure_rate, |written| self.number(written)),
            setter(&settings.min_calls, |written| self.count(written)),
            setter(&settings.open_timeout, |written| self.duration(written, false)),
            setter(&settings.reset_timeout, |written| self.duration(written, false)),
            setter(&settings.capacity, |written| self.count(written)),
        ];
        self.build(builder, setters)
    }

    pub(super) fn hedge_settings(&self, hedge: &Hedge) -> TokenStream {
        let public = self.runtime.public();
        let setters = [
            setter(&hedge.after, |written| self.duration(written, false)),
            setter(&hedge.max, |written| self.count(written)),
            setter(&hedge.extra_load, |written| self.number(written)),
        ];
        self.build(quote!(#public::Hedge::new()), setters)
    }

    /// Calls each setter on `builder`, but for one whose value turns out to be `None`.
    fn build(
        &self,
        builder: TokenStream,
        setters: impl IntoIterator<Item = Option<(Ident, Evaluated)>>,
    ) -> TokenStream {
        let (rt, [so_far, given]) = (self.runtime, ["so_far", "given"].map(local));
        setters.into_iter().flatten().fold(builder, |builder, (method, value)| match value {
            Evaluated::Always(value) => quote!(#builder.#method(#value)),
            Evaluated::Optional(value) => {
                quote!(#rt::set_if_some(#builder, #value, |#so_far, #given| #so_far.#method(#given)))
            }
        })
    }

    pub(super) fn request(&self, option: &Idempotent) -> TokenStream {
        let (rt, public, expressions) = (self.runtime, self.runtime.public(), self.expressions());
        let mut builder = match option.name.as_ref().map(|written| &written.value) {
            Some(Value::Literal(name)) => quote!(#rt::idempotency_named(#name)),
            Some(Value::Expression(name)) => {
                quote!(#public::idempotency::Idempotency::builder(#expressions.label(&(#name)).as_str()))
            }
            None => quote!(#rt::idempotency_named(#rt::default_name(#rt::path_of_form(|| ())))),
        };
        if let Some(Written { value: store, .. }) = option.store.as_ref().filter(|_| option.transaction.is_none()) {
            let span = error_span(store);
            let (found, share) = (local_at("store", span), quote_spanned!(span=> share_idempotency_store));
            // The `let` ends the expression's temporaries, such as a lock's guard, before the key is evaluated.
            builder = quote! {
                #builder.store({
                    let #found = match &(#store) { #found => #rt::store_in(#found).#share(#found) };
                    #found
                })
            };
        }
        let times = [
            setter(&option.ttl, |written| self.duration(written, false)),
            setter(&option.lease, |written| self.duration(written, false)),
            setter(&option.wait, |written| self.duration(written, false)),
        ];
        let builder = self.build(builder, times);
        let key = option.key.as_ref().map(|written| borrowed_key(&written.value));
        let fingerprint = option
            .fingerprint
            .as_ref()
            .map(|Written { value, .. }| quote_spanned!(error_span(value)=> .fingerprint(&(#value))));
        quote! {
            #rt::request(&#expressions.idempotency(#builder), #key) #fingerprint
        }
    }

    pub(super) fn count(&self, written: &Written<Value<u32>>) -> TokenStream {
        match &written.value {
            Value::Literal(count) => quote!(#count),
            Value::Expression(count) => self.read("count", &written.key, count),
        }
    }

    pub(super) fn number(&self, written: &Written<Value<f64>>) -> TokenStream {
        let rt = self.runtime;
        match &written.value {
            Value::Literal(number) => quote!(#number),
            Value::Expression(number) => {
                let reference = quote_spanned!(error_span(number)=> &(#number));
                quote!(#rt::AsFloat::as_float(#reference))
            }
        }
    }

    /// If it `is_positive`, an expression that gives 0 is raised to 1 ms; `options/check.rs` refuses such a literal.
    pub(super) fn duration(&self, written: &Written<Value<Duration>>, is_positive: bool) -> Evaluated {
        let rt = self.runtime;
        match &written.value {
            Value::Literal(time) => {
                let (seconds, nanos) = (Literal::u64_suffixed(time.as_secs()), time.subsec_nanos());
                Evaluated::Always(quote!(#rt::duration(#seconds, #nanos)))
            }
            Value::Expression(time) => {
                let mut time = (**time).clone();
                if !durations::is_in_backoff(&written.key.to_string()) {
                    let rt = rt.at(error_span(&time));
                    time = Expr::Verbatim(quote_spanned!(error_span(&time)=> #rt::with_its_unit(&(#time))));
                }
                Evaluated::Optional(self.read(if is_positive { "positive" } else { "duration" }, &written.key, &time))
            }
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
    let has_others = backoff.jitter.is_some()
        || backoff.reset_after.is_some()
        || backoff.growth.is_some()
        || backoff.delays.is_some();
    (!has_others).then_some((delay, max_delay, multiplier, random))
}

/// The builder's method for an option, which has the same name as the option, and its argument.
fn setter<T, V: Into<Evaluated>>(
    setting: &Setting<T>,
    value: impl FnOnce(&Written<Value<T>>) -> V,
) -> Option<(Ident, Evaluated)> {
    setting
        .as_ref()
        .map(|written| (Ident::new(&written.key.to_string(), error_span(&written.key)), value(written).into()))
}
