//! `transaction = tx`: each attempt begins a transaction, runs the body in it, and ends it.

use proc_macro2::{Ident, TokenStream};
use quote::{quote, quote_spanned};
use syn::Expr;

use super::{expansion::Expansion, plan::Plan};
use crate::{
    options::Written,
    tokens::{error_span, local, local_at},
};

impl Expansion<'_> {
    /// Declares the local `transactional`, from the `store` and the expression for the `idempotent` option.
    pub(super) fn add_transaction(&self, plan: &mut Plan, store: &Expr, idempotent: &TokenStream) {
        let (rt, span) = (self.runtime, error_span(store));
        let (found, share) = (local_at("store", span), quote_spanned!(span=> share_transactional_store));
        let store = plan
            .bind("store", &quote!(match &(#store) { #found => #rt::transactional_store_in(#found).#share(#found) }));
        let transactional = plan.bind("transactional", &quote!(#rt::Transactional::new(#store, #idempotent)));
        plan.add("WithTransaction", quote!((&#transactional).log()));
    }

    /// The statement to run before an attempt, and the attempt's future. That gives the result of `body`, which is an
    /// expression that awaits, or else a `RetryError`.
    pub(super) fn in_transaction(&self, name: &Written<Ident>, body: &TokenStream) -> [TokenStream; 2] {
        let [call, transactional, context, open, outcome] =
            ["call", "transactional", "transaction_context", "open", "outcome"].map(local);
        let (rt, Written { key, value: name, .. }) = (self.runtime, name);
        // If the function's error cannot be made from the store's, rustc says so here.
        let begin = Ident::new("begin", error_span(key));
        let future = quote! {
            async {
                let mut #open = match (&#transactional).#begin(#context).await {
                    #rt::Ok(#open) => #open,
                    #rt::Err(#outcome) => return #outcome,
                };
                let #outcome = {
                    let #name = (&mut #open).connection();
                    let #outcome = #body;
                    #outcome
                };
                (&#transactional).end(#open, #outcome).await
            }
        };
        [quote!(let #context = (&#call).context();), future]
    }
}
