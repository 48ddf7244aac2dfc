//! A call's plan as it is being written: a base, and a layer for each further option.

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};

use super::runtime::Runtime;
use crate::tokens::local;

#[derive(Default)]
pub(super) struct Plan {
    /// The statements that evaluate the options. They come before the plan, which borrows from them.
    pub(super) setup: TokenStream,
    /// Each layer's type and value, the innermost first.
    layers: Vec<(Ident, TokenStream)>,
}

impl Plan {
    /// Sets an option to `value`. `layer` is the one that the option's row names in the runtime's `call/options.rs`.
    pub(super) fn add(&mut self, layer: &str, value: TokenStream) {
        self.layers.push((format_ident!("{layer}"), value));
    }

    /// As [`Self::add`], but `value` is evaluated among the `setup` statements, into a local named for `key`.
    pub(super) fn add_evaluated(&mut self, layer: &str, key: &Ident, value: &TokenStream) {
        let value = self.bind(&key.to_string(), value);
        self.add(layer, quote!(#value));
    }

    /// Evaluates `value` into a local, and gives that local.
    pub(super) fn bind(&mut self, name: &str, value: &TokenStream) -> Ident {
        let name = local(name);
        self.setup.extend(quote!(let #name = #value;));
        name
    }

    pub(super) fn has_layers(&self) -> bool {
        !self.layers.is_empty()
    }

    /// The expression that makes the plan, from that of its base.
    pub(super) fn around(&self, base: TokenStream, rt: &Runtime) -> TokenStream {
        self.layers.iter().fold(base, |inner, (layer, value)| quote!(#rt::#layer::new(#inner, #value)))
    }
}
