//! How an expansion names the runtime crate.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};

/// The path of the runtime crate. As tokens, it is that crate's `__private` module.
pub(crate) struct Runtime {
    public: TokenStream,
    /// An expansion writes this many times, and single tokens are appended without a call into the compiler.
    private: Vec<TokenTree>,
}

impl Runtime {
    pub(crate) fn new(written: Option<&syn::Path>) -> Self {
        let public = written.map_or_else(|| quote!(::retry_runtime), |path| quote!(#path));
        Self { private: quote!(#public::__private).into_iter().collect(), public }
    }

    /// The crate itself, for items of its public API.
    pub(crate) fn public(&self) -> &TokenStream {
        &self.public
    }

    /// The path of `__private`, for a call whose errors should point at the user's tokens at `span`.
    pub(crate) fn at(&self, span: Span) -> TokenStream {
        let relocate = |mut token: TokenTree| {
            token.set_span(token.span().located_at(span));
            token
        };
        self.private.iter().cloned().map(relocate).collect()
    }
}

impl ToTokens for Runtime {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        tokens.extend(self.private.iter().cloned());
    }
}
