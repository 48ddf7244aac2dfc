//! The whole expansion, put together from its parts.

use proc_macro2::TokenStream;
use quote::quote;
use syn::Block;

use super::expansion::Expansion;
use crate::tokens::local;

impl Expansion<'_> {
    /// The statements that replace `body`.
    pub(crate) fn statements(&self, body: &Block) -> TokenStream {
        let (result_type, result) = (self.result, local("result"));
        let arguments = self.take_arguments();
        let (entry, is_bare) = self.enter();
        let attempts = self.attempts(body, is_bare);
        let ending = if self.handlers.is_empty() {
            attempts
        } else {
            let recovery = self.recovery();
            quote!(let #result: #result_type = #attempts; #recovery)
        };
        let clone_function = self.declare_clone_function();
        self.require_features(&quote! {
            #clone_function
            #arguments
            #entry
            #ending
        })
    }
}
