//! The whole expansion, put together from its parts.

use proc_macro2::TokenStream;
use quote::quote;
use syn::Block;

use super::expansion::Expansion;
use crate::tokens::local;

impl Expansion<'_> {
    /// The statements that replace `body`.
    pub(crate) fn statements(&self, body: &Block) -> TokenStream {
        let (rt, result_type, result) = (self.runtime, self.result, local("result"));
        let timer = self.require_timer();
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
        let statements = quote! {
            #clone_function
            #timer
            #arguments
            #entry
            #ending
        };
        let Some(option) = &self.options.idempotent else { return statements };
        let refusal = syn::Error::new(
            option.key.span(),
            "`idempotent` needs the `idempotency` feature of retry-runtime; add it in Cargo.toml",
        )
        .into_compile_error();
        quote!(#rt::require_idempotency!({ #statements } else { #refusal }))
    }

    /// Code that does not compile if an async function would have no timer to wait on.
    fn require_timer(&self) -> Option<TokenStream> {
        let rt = self.runtime;
        let message = "an async function needs a timer for its waits; enable the `tokio` feature of retry-runtime, or add `sleeper = smol::Timer::after`";
        let has_own = self.options.sleeper.is_some() || self.options.template.is_some();
        (self.is_async && !has_own).then(|| quote!(#rt::require_timer! { ::core::compile_error! { #message } }))
    }
}
