//! The options of one `#[enable_retry(..)]`, and the state that its functions share.

use std::hash::{DefaultHasher, Hash, Hasher};

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::Item;

use crate::{
    errors::Errors,
    expand::Runtime,
    options::{BlockBreaker, Breaker, Defaults, Options, Value, Written},
    tokens::spelling,
};

#[derive(Clone)]
pub(super) struct Block {
    /// `None` if it has no option but `crate`.
    pub(super) defaults: Option<Defaults>,
    pub(super) runtime: Option<syn::Path>,
    has_own_breaker: bool,
}

impl Block {
    /// Reads the `arguments` of the attribute on `item`.
    pub(super) fn read(arguments: TokenStream, item: &Item, errors: &mut Errors) -> Self {
        let options = Options::read(arguments.clone(), errors);
        options.check_as_defaults(errors);
        let has_defaults = options.keys.iter().chain(&options.unset).any(|key| key != "crate");

        // Items in one module differ in their tokens, so their statics do in their names.
        let mut hasher = DefaultHasher::new();
        (arguments.to_string(), item.to_token_stream().to_string()).hash(&mut hasher);
        let name = match (&options.label, item) {
            (Some(Written { value: Value::Literal(label), .. }), _) => label.clone(),
            (_, Item::Impl(implementation)) => format!("::{}", spelling(&implementation.self_ty).replace(' ', "")),
            _ => String::new(),
        };
        let breaker = BlockBreaker { home: format_ident!("__RETRY_BREAKER_{:X}", hasher.finish()), name };
        Self {
            defaults: (has_defaults || !errors.is_empty()).then_some(Defaults { breaker, tokens: arguments }),
            runtime: options.runtime.map(|written| written.value),
            has_own_breaker: matches!(options.circuit_breaker, Some(Written { value: Breaker::Own(_), .. })),
        }
    }

    /// The `static` that holds the breaker of a `circuit_breaker(..)`.
    pub(super) fn shared_state(&self, rt: &Runtime) -> Option<Item> {
        let home = &self.defaults.as_ref().filter(|_| self.has_own_breaker)?.breaker.home;
        let public = rt.public();
        Some(Item::Verbatim(quote! {
            #rt::if_std! { { static #home: #rt::PerFunction<#public::CircuitBreaker> = #rt::PerFunction::empty(); } else {} }
        }))
    }
}
