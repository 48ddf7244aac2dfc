//! The options that name something shared: a breaker, a budget, listeners and the like.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::Expr;

use super::{expansion::Expansion, passing::Passing, plan::Plan};
use crate::{
    function::scope::ValueKind,
    options::{Breaker, Value, Written},
    tokens::{error_span, idents, local, local_at, mentions, rename_self, ungroup},
};

impl Expansion<'_> {
    pub(super) fn add_shared(&self, plan: &mut Plan) {
        let (rt, public, options) = (self.runtime, self.runtime.public(), self.options);
        let [label, breaker, listeners, sleeper] = ["label", "breaker", "listeners", "sleeper"].map(local);
        if let Some(written) = &options.label {
            plan.setup.extend(match &written.value {
                Value::Literal(text) => quote!(let #label = #rt::Label::Static(#text);),
                Value::Expression(text) => {
                    let expressions = self.expressions();
                    quote!(let #label = #expressions.label(&(#text));)
                }
            });
            plan.add("WithLabel", quote!(&#label));
        }
        if let Some(written) = &options.circuit_breaker {
            let ty = quote!(#public::CircuitBreaker);
            let handle = match &written.value {
                Breaker::Shared(shared) => self.handle(&mut plan.setup, &written.with(&**shared), &ty),
                Breaker::Own(settings) => {
                    let expressions = self.expressions();
                    let name = if options.label.is_some() { quote!(#label.as_str()) } else { self.path() };
                    let settings = self.breaker_settings(settings);
                    let own =
                        self.per_function(&ty, &quote!(|| #expressions.breaker(#ty::builder().name(#name) #settings)));
                    plan.setup.extend(quote!(let #breaker = #own;));
                    quote!(&#breaker)
                }
            };
            plan.add("WithBreaker", handle);
        }
        for (layer, option, ty) in [
            ("WithBudget", &options.budget, quote!(#public::RetryBudget)),
            ("WithStop", &options.stop, quote!(#public::StopSignal)),
        ] {
            if let Some(written) = option {
                let handle = self.handle(&mut plan.setup, written, &ty);
                plan.add(layer, handle);
            }
        }
        if let Some(Written { value: list, .. }) = &options.listeners {
            if let (Some(owner), Some(this)) = (self.listeners_owner(), self.cloned_self()) {
                let clone = self.clone_of(&owner);
                plan.setup.extend(quote!(let #owner = #this; #this = #clone;));
            }
            let each: Vec<_> =
                list.iter().enumerate().map(|(index, listener)| self.listener(plan, index, listener)).collect();
            let count = each.len();
            plan.setup.extend(quote!(let #listeners: [&dyn #public::RetryListener; #count] = [#(#each),*];));
            plan.add("WithListeners", quote!(#rt::Listeners::Borrowed(&#listeners)));
        }
        if let Some(Written { value, .. }) = &options.sleeper {
            let share = quote_spanned!(error_span(value)=> share_retry_sleeper);
            plan.setup.extend(quote! {
                let #sleeper = { use #rt::ShareSleeper as _; (#value).#share() };
                let #sleeper = (&#sleeper).kind().hold_retry_sleeper(#sleeper);
            });
            plan.add("WithSleeper", quote!((&#sleeper).source()));
        }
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
                ValueKind::Copy => self.passing(variable) != Passing::Kept,
                ValueKind::Owned => self.passing(variable) != Passing::Kept && self.handlers.is_empty(),
                ValueKind::MutRef | ValueKind::PinnedMutRef => false,
            })
        };
        let is_replaced = self.cloned_self().is_some() && mentions(place, "self");
        is_place(place) && idents(place).all(is_undisturbed) && !is_replaced
    }

    /// The local that the caller's `self` moves to, if listeners must borrow from it while clones take its place.
    /// With recovery, which takes `self`, a listener is cloned instead.
    pub(super) fn listeners_owner(&self) -> Option<Ident> {
        let mut listeners = self.options.listeners.iter().flat_map(|list| &list.value);
        let is_borrowed = self.handlers.is_empty() && listeners.any(|listener| mentions(listener, "self"));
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

    fn listener(&self, plan: &mut Plan, index: usize, listener: &Expr) -> TokenStream {
        let listener = without_references(listener);
        let (span, rt) = (error_span(listener), self.runtime.at(error_span(listener)));
        if self.stays_in_place(listener) {
            return quote_spanned!(span=> &#listener);
        }
        let name = local_at(&format!("listener_{index}"), span);
        if let Some(owner) = self.listeners_owner().filter(|_| mentions(listener, "self")) {
            let listener = rename_self(listener.to_token_stream(), &owner);
            return quote_spanned!(span=> &#listener);
        }
        let owned =
            if is_place(listener) { quote_spanned!(span=> #rt::Clone::clone(&#listener)) } else { quote!(#listener) };
        plan.setup.extend(quote!(let #name = #owned;));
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
