//! The code that takes the place of a retried function's body.
//!
//! ```text
//! let mut call = Call::new(plan);                     // plan.rs, shared.rs, values.rs
//! let result = loop {                                 // attempts.rs
//!     let outcome = { clones; once(|| BODY) };        // arguments.rs
//!     let Some(wait) = call.failed_or_succeeded(&outcome) else { break outcome };
//!     call.wait(wait);
//! };
//! recover(result)                                     // recovery.rs
//! ```

mod arguments;
mod attempts;
pub(crate) mod matching;
mod plan;
pub(crate) mod recovery;
mod shared;
pub(crate) mod summary;
mod values;

use std::cell::Cell;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::{Block, Type};

pub(crate) use self::arguments::check_names;
use self::recovery::Handler;
use crate::{
    function::{scope::Scope, types::Ownership, usage::Usage},
    options::{Options, runtime_or_default},
    tokens::{blame, local, located},
};

/// The path of the runtime crate. As tokens, it is the module that expansions call.
pub(crate) struct Runtime(TokenStream);

impl Runtime {
    pub(crate) fn new(written: Option<&syn::Path>) -> Self {
        Self(runtime_or_default(written))
    }

    pub(crate) fn public(&self) -> &TokenStream {
        &self.0
    }

    /// The same path, for a call that rustc should blame on the user's tokens at `span`.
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

/// All that is known of one retried function.
pub(crate) struct Expansion<'a> {
    pub(crate) options: &'a Options,
    pub(crate) runtime: &'a Runtime,
    pub(crate) handlers: &'a [Handler],
    pub(crate) scope: &'a Scope,
    pub(crate) usage: Usage,
    /// The `Result`, as a `let` can name it.
    pub(crate) result: &'a Type,
    pub(crate) ownership: Ownership,
    pub(crate) is_async: bool,
    pub(crate) reads_values: Cell<bool>,
}

impl Expansion<'_> {
    /// The statements that stand in for `body`.
    pub(crate) fn statements(&self, body: &Block) -> TokenStream {
        let (rt, result_type, result) = (self.runtime, self.result, local("result"));
        let timer = self.require_timer();
        let arguments = self.take_arguments();
        let entry = self.enter();
        let attempts = self.idempotent(self.attempts(body));
        let ending = if self.handlers.is_empty() {
            attempts
        } else {
            let recovery = self.recovery();
            quote!(let #result: #result_type = #attempts; #recovery)
        };
        let statements = quote! {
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

    fn require_timer(&self) -> Option<TokenStream> {
        let rt = self.runtime;
        let message = "an async function needs a timer for its waits; enable the `tokio` feature of retry-runtime, or add `sleeper = smol::Timer::after`";
        let has_own = self.options.sleeper.is_some() || self.options.template.is_some();
        (self.is_async && !has_own).then(|| quote!(#rt::require_timer! { ::core::compile_error! { #message } }))
    }

    /// Runs a future that never suspends in a sync call.
    fn finish(&self, future: &TokenStream) -> TokenStream {
        let rt = self.runtime;
        if self.is_async { quote!(#future.await) } else { quote!(#rt::finish_now(#future)) }
    }

    /// Turns the `RetryError` in `error` into the function's own.
    fn convert(&self, error: &impl ToTokens) -> TokenStream {
        let (rt, call) = (self.runtime, local("call"));
        match (&self.options.map_error, self.options.error_maker()) {
            (Some(written), _) => {
                let map = &written.value;
                quote!(#rt::map_error(#error, #map))
            }
            (None, Some(maker)) => {
                let (span, rt, made) = (blame(maker), rt.at(blame(maker)), located("made", blame(maker)));
                quote_spanned!(span=> #call.convert_or(#error, |#made| #rt::from_retry_error(#made)))
            }
            (None, None) => quote!(#call.convert(#error)),
        }
    }

    /// Puts the idempotency layer around `attempts`, if it is asked for.
    fn idempotent(&self, attempts: TokenStream) -> TokenStream {
        let Some(option) = &self.options.idempotent else { return attempts };
        let [call, request, codec, acquired, result, error, leaving, value] =
            ["call", "request", "codec", "acquired", "result", "error", "leaving", "value"].map(local);
        let (rt, result_type, converted) = (self.runtime, self.result, self.convert(&error));
        let (span, blamed) = (blame(&option.key), rt.at(blame(&option.key)));
        let make_codec = quote_spanned!(span=> #blamed::codec_for(#blamed::PhantomData::<#result_type>));
        let acquire = self.finish(&quote!(#call.acquire(#request)));
        let leave = self.finish(&quote!(#leaving));
        quote! {
            '__retry_idempotent: {
                let #codec = #make_codec;
                let #acquired = #acquire;
                match #call.enter(#acquired, #codec) {
                    #rt::Some(#rt::Ok(#value)) => break '__retry_idempotent #rt::Ok(#value),
                    #rt::Some(#rt::Err(#error)) => break '__retry_idempotent #rt::Err(#converted),
                    #rt::None => {}
                }
                let #result: #result_type = #attempts;
                let #leaving = #call.leave(&#result, #codec);
                #leave;
                #result
            }
        }
    }
}
