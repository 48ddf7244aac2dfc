//! How an expansion names the runtime crate.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};

/// The path of the runtime crate. As tokens, it is that crate's `__private` module.
pub(crate) struct Runtime(TokenStream);

impl Runtime {
    pub(crate) fn new(written: Option<&syn::Path>) -> Self {
        Self(written.map_or_else(|| quote!(::retry_runtime), |path| quote!(#path)))
    }

    /// The crate itself, for items of its public API.
    pub(crate) fn public(&self) -> &TokenStream {
        &self.0
    }

    /// The path of `__private`, for a call whose errors should point at the user's tokens at `span`.
    pub(crate) fn at(&self, span: Span) -> TokenStream {
        let relocate = |mut token: proc_macro2::TokenTree| {
            token.set_span(token.span().located_at(span));
            token
        };
        self.to_token_stream().into_iter().map(relocate).collect()
    }
}

impl ToTokens for Runtime {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let path = &self.0;
        tokens.extend(quote!(#path::__private));
    }
}
