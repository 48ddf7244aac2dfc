//! The options that name something shared: a breaker, a budget, listeners and the like.

use proc_macro2::{Ident, TokenStream};
use quote::{quote, quote_spanned};
use syn::Expr;

use super::{Expansion, arguments::Supply, plan::Plan};
use crate::{
    function::scope::Holding,
    options::{Breaker, Value, Written},
    tokens::{bare, blame, local, located, words},
};

impl Expansion<'_> {
    pub(super) fn add_shared(&self, plan: &mut Plan) {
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
            plan.add("WithLabel", quote!(#label));
        }
        if let Some(written) = &options.circuit_breaker {
            let ty = quote!(#public::CircuitBreaker);
            let handle = match &written.value {
                Breaker::Shared(shared) => self.handle(&mut plan.setup, &written.with(&**shared), &ty),
                Breaker::Own(settings) => {
                    let values = self.values();
                    let name = if options.label.is_some() { quote!(#label.as_str()) } else { self.path() };
                    let settings = self.breaker_settings(settings);
                    let own = self.per_function(&ty, &quote!(|| #values.breaker(#ty::builder().name(#name) #settings)));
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
            let each: Vec<_> =
                list.iter().enumerate().map(|(index, listener)| self.listener(plan, index, listener)).collect();
            let count = each.len();
            plan.setup.extend(quote!(let #listeners: [&dyn #public::RetryListener; #count] = [#(#each),*];));
            plan.add("WithListeners", quote!(&#listeners));
        }
        if let Some(Written { value, .. }) = &options.sleeper {
            let share = quote_spanned!(blame(value)=> share_retry_sleeper);
            plan.setup.extend(quote!(let #sleeper = { use #rt::ShareSleeper as _; (#value).#share() };));
            plan.add("WithSleeper", quote!(&#sleeper));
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
    pub(super) fn handle(
        &self,
        setup: &mut TokenStream,
        written: &Written<impl std::borrow::Borrow<Expr>>,
        ty: &TokenStream,
    ) -> TokenStream {
        let (rt, name, expr) = (self.runtime, local(&written.key.to_string()), unborrowed(written.value.borrow()));
        let reference = quote_spanned!(blame(expr)=> &(#expr));
        if self.stays_in_place(expr) {
            setup.extend(quote!(let #name: &#ty = #reference;));
            quote!(#name)
        } else {
            setup.extend(quote!(let #name = <#ty as #rt::Clone>::clone(#reference);));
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
