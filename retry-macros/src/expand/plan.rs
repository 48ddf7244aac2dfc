//! What happens on entry: each option is read once, and becomes a layer of the call's plan.

use std::time::Duration;

use proc_macro2::{Ident, Literal, TokenStream};
use quote::{quote, quote_spanned};
use syn::Expr;

use super::{Expansion, arguments::Supply};
use crate::{
    function::scope::Holding,
    options::{Backoff, Breaker, BreakerSettings, Idempotent, Jitter, Setting, Value, Written, given},
    rules::{DEFAULT_ATTEMPTS, DEFAULT_DELAY, Given},
    tokens::{bare, blame, local, located, words},
};

/// The plan so far, and the statements that must come before it.
struct Plan {
    setup: TokenStream,
    layers: TokenStream,
}

impl Expansion<'_> {
    /// Whether the call may need a context.
    pub(super) fn is_detailed(&self) -> bool {
        let options = self.options;
        options.backoff.as_ref().is_some_and(|backoff| backoff.value.reset_after.is_some())
            || options.timeout.is_some()
            || options.attempt_timeout.is_some()
            || options.context.is_some()
            || options.listeners.is_some()
            || options.template.is_some()
            || options.stop.is_some()
            || options.stateful.is_some()
            || options.idempotent.is_some()
            || (options.circuit_breaker.is_some() && (self.follows_waits() || !self.handlers.is_empty()))
    }

    fn follows_waits(&self) -> bool {
        let jitter = self.options.backoff.as_ref().and_then(|backoff| backoff.value.jitter.as_ref());
        matches!(given(jitter), Given::Expression | Given::Known(Jitter::Decorrelated))
    }

    fn memory(&self) -> TokenStream {
        match self.options.circuit_breaker {
            _ if self.is_detailed() => quote!(Detailed),
            Some(_) => quote!(Guarded),
            None if self.follows_waits() => quote!(Paced),
            None => quote!(Brief),
        }
    }

    /// Declares `call`, and `request` for an idempotent function.
    pub(super) fn enter(&self) -> TokenStream {
        let (rt, options, call, values) = (self.runtime, self.options, local("call"), local("values"));
        let mut plan = self.root();
        self.add_limits(&mut plan);
        self.add_shared(&mut plan);
        let Plan { mut setup, layers } = plan;
        setup.extend(options.idempotent.as_ref().map(|option| self.request(&option.value)));
        let memory = self.memory();
        let blocking = !self.is_async;
        setup.extend(quote!(let mut #call = #rt::Call::<_, #rt::#memory, #blocking>::new(#layers);));
        if self.is_detailed() || options.budget.is_some() {
            setup.extend(quote!(#call.open();));
        }
        if let Some(Written { value: key, .. }) = options.stateful.as_ref().and_then(|option| option.value.key.as_ref())
        {
            let table = self.per_function(&quote!(#rt::StatefulTable), &quote!(#rt::Default::default));
            setup.extend(quote!(#call.stateful(#table.key(&(#key)));));
        }
        let reader = self.reads_values.get().then(|| quote!(let #values = #rt::Values(|| ());));
        quote!(#reader #setup)
    }

    fn root(&self) -> Plan {
        let (rt, public, options) = (self.runtime, self.runtime.public(), self.options);
        let attempts = given(options.max_attempts.as_ref()).or(DEFAULT_ATTEMPTS).filter(|_| options.template.is_none());
        let backoff = options.backoff.as_ref().map(|written| &written.value);
        let fixed_backoff = backoff
            .filter(|backoff| backoff.is_literal() && backoff.reset_after.is_none() && options.template.is_none());
        let mut plan = Plan { setup: TokenStream::new(), layers: TokenStream::new() };
        plan.layers = if let Some(template) = &options.template {
            let template = self.handle(&mut plan, template, &quote!(#public::RetryTemplate<_>));
            quote!(#rt::Inherit::at(#template, || ()))
        } else {
            let (attempts, backoff) =
                (attempts.unwrap_or(DEFAULT_ATTEMPTS), self.backoff(fixed_backoff.unwrap_or(&Backoff::default())));
            quote!(#rt::Literal::<#attempts, _>(|| #backoff))
        };
        if let (Some(written), None) = (&options.max_attempts, attempts) {
            self.layer(&mut plan, "WithAttempts", &self.count(written));
        }
        if let (Some(backoff), None) = (backoff, fixed_backoff) {
            self.layer(&mut plan, "WithBackoff", &self.backoff(backoff));
        }
        plan
    }

    fn layer(&self, plan: &mut Plan, layer: &str, value: &TokenStream) {
        let (rt, layer, below) = (self.runtime, quote::format_ident!("{layer}"), &plan.layers);
        plan.layers = quote!(#rt::#layer(#below, #value));
    }

    fn add_limits(&self, plan: &mut Plan) {
        let options = self.options;
        let limits = [
            ("WithTimeout", &options.timeout, true),
            ("WithAttemptTimeout", &options.attempt_timeout, true),
            ("WithMaxRetryAfter", &options.max_retry_after, false),
        ];
        for (layer, setting, must_be_positive) in limits {
            if let Some(written) = setting {
                self.layer(plan, layer, &self.duration(written, must_be_positive));
            }
        }
        if options.context.is_some() {
            self.layer(plan, "WithContext", &quote!(()));
        }
    }

    fn add_shared(&self, plan: &mut Plan) {
        let (rt, public, options) = (self.runtime, self.runtime.public(), self.options);
        let [label, breaker, listeners, sleeper] = ["label", "breaker", "listeners", "sleeper"].map(local);
        if let Some(written) = &options.label {
            plan.setup.extend(match &written.value {
                Value::Literal(text) => quote!(let #label = #rt::Label::Static(#text);),
                Value::Expression(text) => {
                    let values = self.values();
                    quote!(let #label = #values.label(&(#text));)
                }
            });
            self.layer(plan, "WithLabel", &quote!(#label));
        }
        if let Some(written) = &options.circuit_breaker {
            let ty = quote!(#public::CircuitBreaker);
            let handle = match &written.value {
                Breaker::Shared(shared) => self.handle(plan, &written.with(&**shared), &ty),
                Breaker::Own(settings) => {
                    let values = self.values();
                    let name = if options.label.is_some() { quote!(#label) } else { quote!(#values.path()) };
                    let settings = self.breaker_settings(settings);
                    let own = self
                        .per_function(&ty, &quote!(|| #values.breaker(#ty::builder().name(#name.as_str()) #settings)));
                    plan.setup.extend(quote!(let #breaker = #own;));
                    quote!(&#breaker)
                }
            };
            self.layer(plan, "WithBreaker", &handle);
        }
        for (layer, option, ty) in [
            ("WithBudget", &options.budget, quote!(#public::RetryBudget)),
            ("WithStop", &options.stop, quote!(#public::StopSignal)),
        ] {
            if let Some(written) = option {
                let handle = self.handle(plan, written, &ty);
                self.layer(plan, layer, &handle);
            }
        }
        if let Some(Written { value: list, .. }) = &options.listeners {
            let each: Vec<_> =
                list.iter().enumerate().map(|(index, listener)| self.listener(plan, index, listener)).collect();
            let count = each.len();
            plan.setup.extend(quote!(let #listeners: [&dyn #public::RetryListener; #count] = [#(#each),*];));
            self.layer(plan, "WithListeners", &quote!(&#listeners));
        }
        if let Some(Written { value, .. }) = &options.sleeper {
            let share = quote_spanned!(blame(value)=> share_retry_sleeper);
            plan.setup.extend(quote!(let #sleeper = { use #rt::ShareSleeper as _; (#value).#share() };));
            self.layer(plan, "WithSleeper", &quote!(&#sleeper));
        }
    }

    /// Whether `place` can stay borrowed for the whole call, which saves counting a reference.
    fn stays_in_place(&self, place: &Expr) -> bool {
        let is_undisturbed = |word: Ident| {
            self.scope.variable(&word).is_none_or(|variable| match variable.holding {
                Holding::Copied => self.supply(variable) != Supply::Kept,
                Holding::Owned => self.supply(variable) != Supply::Kept && self.handlers.is_empty(),
                Holding::Unique | Holding::Pinned => false,
            })
        };
        is_place(place) && words(place).all(is_undisturbed)
    }

    /// A reference to a shared thing: to the one that the option names, or else to a clone of it.
    fn handle(
        &self,
        plan: &mut Plan,
        written: &Written<impl std::borrow::Borrow<Expr>>,
        ty: &TokenStream,
    ) -> TokenStream {
        let (rt, name, expr) = (self.runtime, local(&written.key.to_string()), unborrowed(written.value.borrow()));
        let reference = quote_spanned!(blame(expr)=> &(#expr));
        if self.stays_in_place(expr) {
            plan.setup.extend(quote!(let #name: &#ty = #reference;));
            quote!(#name)
        } else {
            plan.setup.extend(quote!(let #name = <#ty as #rt::Clone>::clone(#reference);));
            quote!(&#name)
        }
    }

    fn listener(&self, plan: &mut Plan, index: usize, listener: &Expr) -> TokenStream {
        let listener = unborrowed(listener);
        let (span, rt) = (blame(listener), self.runtime.at(blame(listener)));
        if self.stays_in_place(listener) {
            return quote_spanned!(span=> &#listener);
        }
        let name = located(&format!("listener_{index}"), span);
        let owned =
            if is_place(listener) { quote_spanned!(span=> #rt::Clone::clone(&#listener)) } else { quote!(#listener) };
        plan.setup.extend(quote!(let #name = #owned;));
        quote_spanned!(span=> &#name)
    }

    /// A value that all calls of the function share, made by the first.
    fn per_function(&self, ty: &TokenStream, make: &TokenStream) -> TokenStream {
        let rt = self.runtime;
        quote!({ static __RETRY_SHARED: #rt::PerFunction<#ty> = #rt::PerFunction::empty(); &__RETRY_SHARED }.get(#make))
    }

    fn backoff(&self, backoff: &Backoff) -> TokenStream {
        let (rt, public) = (self.runtime, self.runtime.public());
        if let Some((delay, max_delay, multiplier, random)) = plain_numbers(backoff) {
            // The common case in few tokens, since each costs compile time.
            return quote!(#rt::backoff(#delay, #max_delay, #multiplier, #random));
        }
        let jitter = |written: &Written<Value<Jitter>>| match &written.value {
            Value::Literal(Jitter::Full) => quote!(#public::Jitter::Full),
            Value::Literal(Jitter::Equal) => quote!(#public::Jitter::Equal),
            Value::Literal(Jitter::Decorrelated) => quote!(#public::Jitter::Decorrelated),
            Value::Literal(Jitter::Fraction(share)) => quote!(#public::Jitter::Fraction(#share)),
            Value::Expression(spread) => quote!(#rt::Spread::spread(&(#spread))),
        };
        let settings = [
            setter(&backoff.delay, |written| self.duration(written, false)),
            setter(&backoff.max_delay, |written| self.duration(written, false)),
            setter(&backoff.multiplier, |written| self.number(written)),
            setter(&backoff.random, |written| match &written.value {
                Value::Literal(flag) => quote!(#flag),
                Value::Expression(flag) => quote!(#flag),
            }),
            setter(&backoff.jitter, jitter),
            setter(&backoff.reset_after, |written| self.duration(written, true)),
        ];
        let built = quote!(#public::Backoff::fixed() #(#settings)*);
        if backoff.is_literal() {
            return built;
        }
        let values = self.values();
        quote!(#values.backoff(#built))
    }

    fn breaker_settings(&self, settings: &BreakerSettings) -> TokenStream {
        let setters = [
            setter(&settings.failures, |written| self.count(written)),
            setter(&settings.failure_rate, |written| self.number(written)),
            setter(&settings.min_calls, |written| self.count(written)),
            setter(&settings.open_timeout, |written| self.duration(written, false)),
            setter(&settings.reset_timeout, |written| self.duration(written, false)),
        ];
        quote!(#(#setters)*)
    }

    fn request(&self, option: &Idempotent) -> TokenStream {
        let (rt, public, values, request) = (self.runtime, self.runtime.public(), self.values(), local("request"));
        let name = match option.name.as_ref().map(|written| &written.value) {
            Some(Value::Literal(name)) => quote!(#name),
            Some(Value::Expression(name)) => quote!(#values.label(&(#name)).as_str()),
            None => quote!(#rt::default_name(&#values.path())),
        };
        let store = option.store.as_ref().map(|Written { value: store, .. }| {
            let share = quote_spanned!(blame(store)=> share_idempotency_store);
            quote!(.store({ use #rt::ShareStore as _; (#store).#share() }))
        });
        let times = [
            setter(&option.ttl, |written| self.duration(written, true)),
            setter(&option.lease, |written| self.duration(written, false)),
            setter(&option.wait, |written| self.duration(written, false)),
        ];
        let key = option.key.as_ref().map(|Written { value: key, .. }| quote_spanned!(blame(key)=> &(#key)));
        let fingerprint = option
            .fingerprint
            .as_ref()
            .map(|Written { value, .. }| quote_spanned!(blame(value)=> .fingerprint(&(#value))));
        quote! {
            let #request = #rt::request(&#values.idempotency(#public::idempotency::Idempotency::builder(#name) #store #(#times)*), #key) #fingerprint;
        }
    }

    fn count(&self, written: &Written<Value<u32>>) -> TokenStream {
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
                let reference = quote_spanned!(blame(number)=> &(#number));
                quote!(#rt::Real::real(#reference))
            }
        }
    }

    fn duration(&self, written: &Written<Value<Duration>>, must_be_positive: bool) -> TokenStream {
        let rt = self.runtime;
        match &written.value {
            Value::Literal(time) => {
                let (seconds, nanos) = (Literal::u64_suffixed(time.as_secs()), time.subsec_nanos());
                quote!(#rt::duration(#seconds, #nanos))
            }
            Value::Expression(time) => {
                self.read(if must_be_positive { "positive" } else { "duration" }, &written.key, time)
            }
        }
    }

    /// Has the runtime read an expression, and move a wrong value to a safe one.
    fn read(&self, method: &str, option: &Ident, expr: &Expr) -> TokenStream {
        let (values, method, option) = (self.values(), Ident::new(method, blame(expr)), option.to_string());
        quote_spanned!(blame(expr)=> #values.#method(#option, &(#expr)))
    }

    /// The local that reads expressions, which is declared only if it is asked for.
    fn values(&self) -> Ident {
        self.reads_values.set(true);
        local("values")
    }
}

/// Spring's four settings, with times in nanoseconds, if they are literals and there are no others.
fn plain_numbers(backoff: &Backoff) -> Option<(u64, u64, f64, bool)> {
    let nanos = |setting: &Setting<Duration>, unset| u64::try_from(given(setting.as_ref()).or(unset)?.as_nanos()).ok();
    let (delay, max_delay) = (nanos(&backoff.delay, DEFAULT_DELAY)?, nanos(&backoff.max_delay, Duration::ZERO)?);
    let (multiplier, random) = (given(backoff.multiplier.as_ref()).or(0.0)?, given(backoff.random.as_ref()).or(false)?);
    (backoff.jitter.is_none() && backoff.reset_after.is_none()).then_some((delay, max_delay, multiplier, random))
}

/// The builder's method for an option, which has the option's name.
fn setter<T>(setting: &Setting<T>, value: impl FnOnce(&Written<Value<T>>) -> TokenStream) -> Option<TokenStream> {
    setting.as_ref().map(|written| {
        let (method, value) = (Ident::new(&written.key.to_string(), blame(&written.key)), value(written));
        quote!(.#method(#value))
    })
}

fn unborrowed(expr: &Expr) -> &Expr {
    if let Expr::Reference(reference) = bare(expr) { unborrowed(&reference.expr) } else { expr }
}

fn is_place(expr: &Expr) -> bool {
    match bare(expr) {
        Expr::Path(_) => true,
        Expr::Field(field) => is_place(&field.base),
        Expr::Index(index) => is_place(&index.expr),
        Expr::Unary(unary) => is_place(&unary.expr),
        _ => false,
    }
}
