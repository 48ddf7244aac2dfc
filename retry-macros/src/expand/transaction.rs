//! `transaction = tx`: each attempt begins a transaction, runs the body in it, and ends it.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::Expr;

use super::{expansion::Expansion, fields::Fields};
use crate::{
    options::Written,
    tokens::{error_span, local, local_at},
};

impl Expansion<'_> {
    /// Declares the local `transactional`, from the `store` and the local `idempotent`.
    pub(super) fn add_transaction(&self, fields: &mut Fields, store: &Expr, idempotent: &Ident) {
        let (rt, span) = (self.runtime, error_span(store));
        let (found, share) = (local_at("store", span), quote_spanned!(span=> share_transactional_store));
        let store = fields.bind("store", &quote!(match &(#store) { #found => #rt::store_in(#found).#share(#found) }));
        let transactional = fields.bind("transactional", &quote!(#rt::Transactional::new(#store, #idempotent)));
        fields.set_to_local("transaction", quote!(#rt::Some((&#transactional).log())));
    }

    /// The statement to run before an attempt, and the attempt's future. That gives the result of `block`, or else a
    /// `RetryError`.
    pub(super) fn in_transaction(&self, name: &Written<Ident>, block: &impl ToTokens) -> [TokenStream; 2] {
        let [call, transactional, context, open, watcher, outcome] =
            ["call", "transactional", "transaction_context", "open", "watcher", "outcome"].map(local);
        let (rt, Written { key, value: name, .. }) = (self.runtime, name);
        // If the function's error cannot be made from the store's, rustc says so here.
        let begin = Ident::new("begin", error_span(key));
        let body = self.cast("into_result", quote!(#rt::Watcher::run(#watcher, async #block).await));
        let future = quote! {
            async {
                let mut #open = match (&#transactional).#begin(#context).await {
                    #rt::Ok(#open) => #open,
                    #rt::Err(#outcome) => return #outcome,
                };
                let #outcome = {
                    let (#name, #watcher) = (&mut #open).connection();
                    let #outcome = #body;
                    #outcome
                };
                (&#transactional).end(#open, #outcome).await
            }
        };
        [quote!(let #context = (&mut #call).context();), future]
    }
}
