//! `resume`: the loop becomes a future that the returned stream polls, and each attempt opens a stream and reads it.

use proc_macro2::{Ident, TokenStream};
use quote::{quote, quote_spanned};
use syn::{Type, parse_quote};

use super::{expansion::Expansion, runtime::Runtime};
use crate::{
    function::{stream::StreamOutput, types},
    tokens::{error_span, local},
};

/// What the attempts at a stream end with: nothing, or the error of its items.
pub(crate) fn result_of_attempts(stream: &StreamOutput, rt: &Runtime) -> Type {
    let item = &stream.item;
    let error = types::result_parts(item).map_or(quote!(<#item as #rt::IsResult>::Error), |(_, error)| quote!(#error));
    parse_quote!(::core::result::Result<(), #error>)
}

/// The type that the body gives. What it borrows is borrowed for one attempt.
pub(super) fn type_of_body(stream: &StreamOutput) -> Type {
    let whole = types::without_impl_trait(&stream.whole);
    types::with_lifetimes(&whole, |lifetime| lifetime.ident != "static", &parse_quote!('_))
}

impl Expansion<'_> {
    /// The function's stream, whose items come from the loop in `statements`.
    pub(super) fn as_stream(&self, stream: &StreamOutput, statements: &TokenStream) -> TokenStream {
        let (rt, [outlet, value], item) = (self.runtime, ["outlet", "value"].map(local), &stream.item);
        let item = types::without_impl_trait(item);
        let resumed = quote!(#rt::resumed(|#outlet: #rt::Outlet<#item>| async move { #statements }));
        let finished = if stream.is_boxed { quote!(#rt::Box::pin(#value)) } else { quote!(#value) };
        if !stream.can_fail_to_open {
            return quote!(let #value = #resumed; #finished);
        }
        let error = local("error");
        quote! {
            match #rt::opened(#resumed).await {
                #rt::Ok(#value) => #rt::Ok(#finished),
                #rt::Err(#error) => #rt::Err(#rt::same_error(#error)),
            }
        }
    }

    /// The future that runs `block`, and gives its stream in a `Result`.
    pub(super) fn opening(&self, stream: &StreamOutput, block: &TokenStream) -> TokenStream {
        let rt = self.runtime;
        if stream.can_fail_to_open { quote!(async #block) } else { quote!(async { #rt::Ok(async #block.await) }) }
    }

    /// The outcome of an attempt whose opening is `opened`. The cursors that the body was given are out of scope by then.
    pub(super) fn read_items(&self, opened: &TokenStream) -> TokenStream {
        let [call, attempt, outlet, value, error, outcome] =
            ["call", "attempt", "outlet", "value", "error", "outcome"].map(local);
        let (rt, resume) = (self.runtime, self.options.resume.as_ref().map(|resume| &resume.value.0));
        let label = syn::Lifetime::new("'__retry_items", proc_macro2::Span::mixed_site());
        let span = error_span(self.stream.map(|stream| &stream.whole));
        // An opening that cannot fail has no error type but the one that it gets here.
        let can_fail_to_open = self.stream.is_some_and(|stream| stream.can_fail_to_open);
        let as_item = if can_fail_to_open { quote!(#rt::same_error(#error)) } else { quote!(#error) };
        let read = quote_spanned!(span=> read_items(&mut #call, &mut #attempt, &#outlet, #value, #resume));
        let make_way = can_fail_to_open.then(|| quote!((&mut #call).note_opened(&mut #attempt);));
        let (items, result_type) = (self.unless_timed_out(&quote!(#rt::#read.await)), self.result);
        quote!({
            let #outcome: #result_type = #label: {
                let #value = match #opened {
                    #rt::Ok(#value) => #value,
                    #rt::Err(#error) => break #label #rt::Err(#as_item),
                };
                #make_way
                #items
            };
            #outcome
        })
    }

    /// Whether an option may change the argument itself, and not an attempt's copy of it.
    pub(super) fn is_changed_between_attempts(&self, name: &Ident) -> bool {
        self.options.before_retry_uses(name) || self.options.is_cursor(name, self.scope)
    }
}
