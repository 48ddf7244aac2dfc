//! The options that name something shared: a breaker, a budget, listeners and the like.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::Expr;

use super::{
    expansion::{Expansion, Retried},
    fields::Fields,
    passing::Passing,
    values::borrowed_key,
};
use crate::{
    function::scope::ValueKind,
    options::{BlockBreaker, Breaker, BreakerSettings, Value, Written},
    tokens::{error_span, idents, local, local_at, mentions, rename_self, spelling, ungroup},
};

impl Expansion<'_> {
    pub(super) fn add_shared(&self, fields: &mut Fields) {
        let (rt, public, options) = (self.runtime, self.runtime.public(), self.options);
        if let Some(written) = &options.label {
            match &written.value {
                Value::Literal(text) => fields.set("label", quote!(#rt::Some(&#rt::Label::Static(#text)))),
                Value::Expression(text) => {
                    let expressions = self.expressions();
                    let label = fields.bind("label", &quote!(#expressions.label(&(#text))));
                    fields.set_to_local("label", quote!(#rt::Some(&#label)));
                }
            }
        }
        if let Some(written) = &options.circuit_breaker {
            let ty = quote!(#public::CircuitBreaker);
            let handle = match &written.value {
                Breaker::Shared(shared) => self.handle(&mut fields.setup, &written.with(&**shared), &ty),
                Breaker::Own(settings) => self.own_breaker(fields, settings),
            };
            fields.set_to_local("circuit_breaker", quote!(#rt::Some(#handle)));
        }
        for (field, written, ty) in [
            ("budget", &options.budget, quote!(#public::RetryBudget)),
            ("throttle", &options.throttle, quote!(#public::Throttle)),
            ("stop", &options.stop, quote!(#public::StopSignal)),
        ] {
            if let Some(written) = written {
                let handle = self.handle(&mut fields.setup, written, &ty);
                fields.set_to_local(field, quote!(#rt::Some(#handle)));
            }
        }
        if let Some(Written { value: list, .. }) = &options.listeners {
            let [settings, listeners] = ["settings", "listeners"].map(local);
            if let (Some(owner), Some(this)) = (self.listeners_owner(), self.cloned_self()) {
                let clone = self.clone_of(&owner);
                fields.setup.extend(quote!(let #owner = #this; #this = #clone;));
            }
            let each: Vec<_> =
                list.items.iter().enumerate().map(|(index, listener)| self.listener(fields, index, listener)).collect();
            let count = each.len();
            fields.setup.extend(quote!(let #listeners: [&dyn #public::RetryListener; #count] = [#(#each),*];));
            let all = if list.inherits && options.template.is_some() {
                quote!(#settings.listeners(&#listeners))
            } else {
                quote!(#rt::Listeners::new(&#listeners))
            };
            let all = fields.bind("all_listeners", &all);
            fields.set_to_local("listeners", quote!(#rt::Some(&#all)));
        }
        if let Some(Written { value, .. }) = &options.sleeper {
            let (sleeper, share) = (local("sleeper"), quote_spanned!(error_span(value)=> share_retry_sleeper));
            fields.setup.extend(quote! {
                let #sleeper = { use #rt::ShareSleeper as _; (#value).#share() };
                let #sleeper = (&#sleeper).kind().hold_retry_sleeper(#sleeper);
            });
            fields.set_to_local("sleeper", quote!(#rt::Some((&#sleeper).source())));
        }
    }

    /// A reference to the breaker of a `circuit_breaker(..)`: the function's or its block's, or that of one key.
    fn own_breaker(&self, fields: &mut Fields, settings: &BreakerSettings) -> TokenStream {
        let (public, label, expressions) = (self.runtime.public(), local("label"), self.expressions());
        let name = match &settings.block {
            Some(BlockBreaker { name, .. }) if name.is_empty() || name.starts_with("::") => {
                quote!(::core::concat!(::core::module_path!(), #name))
            }
            Some(BlockBreaker { name, .. }) => quote!(#name),
            None => match self.options.label.as_ref().map(|written| &written.value) {
                Some(Value::Literal(text)) => quote!(#text),
                Some(Value::Expression(_)) => quote!(#label.as_str()),
                None => self.options.job_name().map_or_else(|| self.path(), |name| quote!(#name)),
            },
        };
        let builder = self.breaker_settings(quote!(#public::CircuitBreaker::builder().name(#name)), settings);
        let make = quote!(|| #expressions.breaker(#builder));
        let mut breaker = match &settings.block {
            Some(BlockBreaker { home, .. }) => quote!(#home.get(#make)),
            None => self.per_function(&quote!(#public::CircuitBreaker), &make),
        };
        if let Some(Written { value: key, .. }) = settings.per.as_ref().filter(|per| spelling(&per.value) != "()") {
            let key = borrowed_key(key);
            breaker = quote!(#public::CircuitBreaker::per(&#breaker, #key));
        }
        let breaker = fields.bind("breaker", &breaker);
        quote!(&#breaker)
    }

    /// A reference to the policy that `backoff = ..` names, or to a clone of it if the body may disturb the original.
    pub(super) fn backoff_policy(&self, fields: &mut Fields, policy: &Expr) -> TokenStream {
        let (rt, policy, expressions) = (self.runtime, without_references(policy), self.expressions());
        let span = error_span(policy);
        let held = if self.stays_in_place(policy) {
            quote!((#policy))
        } else if is_place(policy) {
            fields.bind("policy", &quote_spanned!(span=> #rt::Clone::clone(&#policy))).into_token_stream()
        } else {
            fields.bind("policy", &quote!(#policy)).into_token_stream()
        };
        let find = quote_spanned!(span=> as_retry_backoff);
        let found = quote!({ use #rt::AsBackoff as _; #expressions.backoff_policy(#held.#find()) });
        fields.bind("backoff", &found).into_token_stream()
    }

    /// A value that all calls of the function share, made by the first.
    pub(super) fn per_function(&self, ty: &TokenStream, make: &TokenStream) -> TokenStream {
        let rt = self.runtime;
        quote!({ static __RETRY_SHARED: #rt::PerFunction<#ty> = #rt::PerFunction::empty(); &__RETRY_SHARED }.get(#make))
    }

    /// Whether `place` can stay borrowed for the whole call, which saves cloning an `Arc`.
    fn stays_in_place(&self, place: &Expr) -> bool {
        let is_undisturbed = |word: Ident| {
            self.scope.variable(&word).is_none_or(|variable| match variable.kind {
                ValueKind::Owned if variable.mutability.is_some() && self.options.before_retry_uses(&word) => false,
                ValueKind::Copy => self.passing(variable) != Passing::Kept,
                ValueKind::Owned => self.passing(variable) != Passing::Kept && self.handlers.is_empty(),
                ValueKind::MutRef | ValueKind::PinnedMutRef => false,
            })
        };
        let is_replaced = self.cloned_self().is_some() && mentions(place, "self");
        // A block may borrow any local mutably that it names.
        let is_used_by_block = matches!(self.retried, Retried::Block { .. })
            && idents(place).next().is_some_and(|root| {
                !root.to_string().starts_with(char::is_uppercase)
                    && (self.usage.mentions(&root) || self.options.before_retry_uses(&root))
            });
        is_place(place) && idents(place).all(is_undisturbed) && !is_replaced && !is_used_by_block
    }

    /// The local that the caller's `self` moves to, if listeners must borrow from it while clones take its place.
    /// With recovery, which takes `self`, or a hook that may change it, a listener is cloned instead.
    pub(super) fn listeners_owner(&self) -> Option<Ident> {
        let mut listeners = self.options.listeners.iter().flat_map(|list| &list.value.items);
        let is_needed_whole =
            !self.handlers.is_empty() || self.options.before_retry_uses(&Ident::new("self", Span::call_site()));
        let is_borrowed = !is_needed_whole && listeners.any(|listener| mentions(listener, "self"));
        self.cloned_self().filter(|_| is_borrowed).map(|_| local("owner"))
    }

    /// A reference to the `ty` that the option names, or to a clone of it if the body may disturb the original.
    pub(super) fn handle(
        &self,
        setup: &mut TokenStream,
        written: &Written<impl std::borrow::Borrow<Expr>>,
        ty: &TokenStream,
    ) -> TokenStream {
        let (rt, name, expr) =
            (self.runtime, local(&written.key.to_string()), without_references(written.value.borrow()));
        let reference = quote_spanned!(error_span(expr)=> &(#expr));
        if self.stays_in_place(expr) {
            setup.extend(quote!(let #name: &#ty = #reference;));
            quote!(#name)
        } else {
            setup.extend(quote!(let #name = <#ty as #rt::Clone>::clone(#reference);));
            quote!(&#name)
        }
    }

    fn listener(&self, fields: &mut Fields, index: usize, listener: &Expr) -> TokenStream {
        let listener = without_references(listener);
        let (span, rt) = (error_span(listener), self.runtime.at(error_span(listener)));
        // Not all listeners can be cloned, and a block's author can write `.clone()` where it takes that.
        if self.stays_in_place(listener) || (matches!(self.retried, Retried::Block { .. }) && is_place(listener)) {
            return quote_spanned!(span=> &#listener);
        }
        let name = local_at(&format!("listener_{index}"), span);
        if let Some(owner) = self.listeners_owner().filter(|_| mentions(listener, "self")) {
            let listener = rename_self(listener.to_token_stream(), &owner);
            return quote_spanned!(span=> &#listener);
        }
        let owned =
            if is_place(listener) { quote_spanned!(span=> #rt::Clone::clone(&#listener)) } else { quote!(#listener) };
        fields.setup.extend(quote!(let #name = #owned;));
        quote_spanned!(span=> &#name)
    }
}

fn without_references(expr: &Expr) -> &Expr {
    if let Expr::Reference(reference) = ungroup(expr) { without_references(&reference.expr) } else { expr }
}

fn is_place(expr: &Expr) -> bool {
    match ungroup(expr) {
        Expr::Path(_) => true,
        Expr::Field(field) => is_place(&field.base),
        Expr::Index(index) => is_place(&index.expr),
        Expr::Unary(unary) => is_place(&unary.expr),
        _ => false,
    }
}
