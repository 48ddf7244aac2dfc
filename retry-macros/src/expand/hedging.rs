//! `hedge(..)`: the body becomes a closure that makes the future of one attempt, and the runtime's `Race` runs those.

use proc_macro2::TokenStream;
use quote::quote;
use syn::Block;

use super::{arguments::AttemptCode, expansion::Expansion, plan::Plan};
use crate::{
    errors::Errors,
    function::scope::{ValueKind, Wrapper},
    options::Written,
    tokens::local,
};

impl Expansion<'_> {
    /// Refuses the arguments that two attempts could not have at once.
    pub(crate) fn check_hedge(&self, errors: &mut Errors) {
        if self.options.hedge.is_none() {
            return;
        }
        for variable in &self.scope.variables {
            let is_exclusive = matches!(variable.kind, ValueKind::MutRef | ValueKind::PinnedMutRef)
                || variable.wrapper == Some(Wrapper::OptionalMutRef);
            if is_exclusive {
                let is_receiver = self.scope.receiver.as_ref() == Some(&variable.name);
                let name = if is_receiver { "self".to_owned() } else { variable.name.to_string() };
                errors.at(&variable.name, format!("`hedge` runs attempts side by side, and only one could have `{name}`, which is a `&mut`; take it by `&`, or remove `hedge`"));
            }
        }
        if let Some(this) = self.cloned_self() {
            errors.at(this, "`hedge` runs attempts side by side, and only one could move or change `self`; take `&self`, and write `self.clone()` where the body needs its own");
        }
    }

    pub(super) fn add_hedge(&self, plan: &mut Plan) {
        let Some(Written { value: hedge, .. }) = &self.options.hedge else { return };
        let (rt, expressions, settings) = (self.runtime, self.expressions(), self.hedge_settings(hedge));
        let hedger = self.per_function(&quote!(#rt::Hedger), &quote!(|| #expressions.hedger(#settings)));
        let hedger = plan.bind("hedger", &hedger);
        plan.add("WithHedge", quote!(&#hedger));
    }

    /// The statements that declare the local `race`.
    pub(super) fn declare_race(&self, body: &Block) -> TokenStream {
        let [call, race, start, attempt, context, outcome] =
            ["call", "race", "start", "attempt", "context", "outcome"].map(local);
        let (rt, bind_context) = (self.runtime, self.bind_context());
        let AttemptCode { before, block, .. } = self.attempt_code(body);
        let (wanted, context) = if self.options.context.is_some() {
            (quote!(#rt::Yes), quote!(#context))
        } else {
            (quote!(#rt::No), quote!(()))
        };
        // The future takes the two parameters, which it gives back, and borrows the arguments.
        quote! {
            let #start = #rt::shared_by_hedges(&#call, #wanted, |#attempt, #context| async {
                let (mut #attempt, #context) = (#attempt, #context);
                let #outcome = {
                    #before
                    #bind_context
                    let #outcome = (&mut #attempt).run_with_deadline(async #block).await;
                    #outcome
                };
                (#attempt, #context, #outcome)
            });
            let mut #race = #rt::pin!(#rt::Race::new(#wanted, #start));
        }
    }

    /// The statements that wait for an attempt to end, and declare the locals `attempt`, `context` and `outcome`.
    pub(super) fn run_race(&self, admit: &TokenStream) -> TokenStream {
        let [call, race, attempt, context, outcome, cx] =
            ["call", "race", "attempt", "context", "outcome", "cx"].map(local);
        let context = if self.options.context.is_some() { quote!(#context) } else { quote!(_) };
        let (rt, finished) = (self.runtime, self.unless_timed_out(&quote!(#outcome)));
        quote! {
            if #rt::Race::is_empty(&#race) {
                #admit
                #rt::Race::start_round(#rt::Pin::as_mut(&mut #race), &#call, #attempt);
            }
            let (#attempt, #context, #outcome) =
                #rt::poll_fn(|#cx| #rt::Race::poll_next(#rt::Pin::as_mut(&mut #race), &mut #call, #cx)).await;
            let #outcome = #finished;
        }
    }
}
