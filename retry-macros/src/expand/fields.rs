//! A call's `Options` as they are being written.

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};

use crate::tokens::local;

#[derive(Default)]
pub(super) struct Fields {
    /// The statements that evaluate the options. They come first, since the fields borrow from them.
    pub(super) setup: TokenStream,
    /// Each field that is set, with its value, and whether that is a reference to a constant.
    values: Vec<(Ident, TokenStream, bool)>,
    /// Whether a field borrows a local.
    borrows_locals: bool,
}

impl Fields {
    /// Sets a field to a value that depends on no local.
    pub(super) fn set(&mut self, field: &str, value: TokenStream) {
        self.values.push((format_ident!("{field}"), value, false));
    }

    /// Sets a field to a reference to a constant, which is then never made at run time.
    pub(super) fn set_to_constant(&mut self, field: &str, value: &TokenStream) {
        self.values.push((format_ident!("{field}"), quote!(&#value), true));
    }

    /// Sets a field to a value that depends on the `setup`.
    pub(super) fn set_to_local(&mut self, field: &str, value: TokenStream) {
        self.borrows_locals = true;
        self.set(field, value);
    }

    /// Evaluates `value` into a local, and gives that local.
    pub(super) fn bind(&mut self, name: &str, value: &TokenStream) -> Ident {
        let name = local(name);
        self.setup.extend(quote!(let #name = #value;));
        name
    }

    /// A reference to the `ty` that has these fields, and the others of `inherited` or else none.
    pub(super) fn options(&self, ty: &TokenStream, inherited: Option<&Ident>) -> TokenStream {
        let is_constant = !self.borrows_locals && inherited.is_none();
        let fields = self.values.iter().map(|(name, value, is_reference_to_constant)| {
            if *is_reference_to_constant && !is_constant {
                quote!(#name: const { #value })
            } else {
                quote!(#name: #value)
            }
        });
        let base = inherited.map_or_else(|| quote!(#ty::UNSET), |inherited| quote!(#inherited));
        let options = quote!(&#ty { #(#fields,)* ..#base });
        if is_constant { quote!(const { #options }) } else { options }
    }
}
