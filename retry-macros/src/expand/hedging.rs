//! `hedge(..)`: the body becomes a closure that makes the future of one attempt, and the runtime's `Round` runs those.

use proc_macro2::TokenStream;
use quote::quote;
use syn::Block;

use super::{arguments::AttemptCode, expansion::Expansion, fields::Fields};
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

    pub(super) fn add_hedge(&self, fields: &mut Fields) {
        let Some(Written { value: hedge, .. }) = &self.options.hedge else { return };
        let (rt, expressions, settings) = (self.runtime, self.expressions(), self.hedge_settings(hedge));
        let hedger = self.per_function(&quote!(#rt::Hedger), &quote!(|| #expressions.hedger(#settings)));
        let hedger = fields.bind("hedger", &hedger);
        fields.set_to_local("hedge", quote!(#rt::Some(&#hedger)));
    }

    /// The statements that declare the local `round`, and `start`, which makes the future of one attempt.
    pub(super) fn declare_round(&self, body: &Block) -> TokenStream {
        let [round, start, context, outcome] = ["round", "start", "context", "outcome"].map(local);
        let (rt, bind_context) = (self.runtime, self.bind_context());
        let AttemptCode { before, block, .. } = self.attempt_code(body);
        // The future takes the context, and borrows the arguments.
        let (parameter, take_context) = match bind_context {
            Some(bind) => (quote!(#context), Some(quote!(let #context = #rt::identity(#context); #bind))),
            None => (quote!(_), None),
        };
        quote! {
            let #start = #rt::shared_by_hedges(|#parameter| async {
                #before
                #take_context
                let #outcome = async #block.await;
                #outcome
            });
            let mut #round = #rt::pin!(<#rt::Round<_> as #rt::Default>::default());
        }
    }

    /// The loop in `attempts`, after the `declaration` of its round. Those still running at its end are dropped before recovery.
    pub(super) fn in_round(&self, declaration: &TokenStream, attempts: &TokenStream) -> TokenStream {
        let (rt, [call, round, result]) = (self.runtime, ["call", "round", "result"].map(local));
        quote!({ #declaration let #result = #attempts; #rt::Round::end(#round, &mut #call); #result })
    }

    /// The statements that wait for an attempt to end, and declare the locals `attempt` and `outcome`.
    pub(super) fn run_round(&self) -> TokenStream {
        let [call, round, start, attempt, outcome, cx] =
            ["call", "round", "start", "attempt", "outcome", "cx"].map(local);
        let rt = self.runtime;
        let ended = self.unless_refused(&quote! {
            #rt::poll_fn(|#cx| #rt::Round::poll_next(#rt::Pin::as_mut(&mut #round), &mut #call, &#start, #cx)).await
        });
        let finished = self.unless_timed_out(&quote!(#outcome));
        quote!(let (#attempt, #outcome) = #ended; let #outcome = #finished;)
    }
}
