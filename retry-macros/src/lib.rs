//! The macros of `retry-runtime`. Depend on that crate, which exports and documents them.

#![allow(clippy::ref_option, reason = "`Setting<T>` names an `Option`, and is passed by that name")]

mod enable;
mod errors;
mod expand;
mod function;
mod manual;
mod matcher;
mod options;
mod recover;
mod retryable;
mod retrying;
mod tokens;

use proc_macro::TokenStream;

#[proc_macro_attribute]
pub fn retryable(options: TokenStream, item: TokenStream) -> TokenStream {
    retryable::expand(options.into(), &item.into()).into()
}

#[proc_macro_attribute]
pub fn recover(matchers: TokenStream, item: TokenStream) -> TokenStream {
    recover::expand(matchers.into(), &item.into()).into()
}

#[proc_macro_attribute]
pub fn enable_retry(options: TokenStream, item: TokenStream) -> TokenStream {
    enable::expand(options.into(), &item.into()).into()
}

#[proc_macro]
pub fn retrying(input: TokenStream) -> TokenStream {
    retrying::expand(input.into()).into()
}

#[proc_macro]
pub fn matcher(input: TokenStream) -> TokenStream {
    matcher::expand(input.into()).into()
}

// retry-durable exports these under the names above, so that its users need no other crate.

#[doc(hidden)]
#[proc_macro_attribute]
pub fn retryable_through_durable(options: TokenStream, item: TokenStream) -> TokenStream {
    retryable(tokens::through_durable(options.into()).into(), item)
}

#[doc(hidden)]
#[proc_macro_attribute]
pub fn recover_through_durable(matchers: TokenStream, item: TokenStream) -> TokenStream {
    recover(tokens::through_durable(matchers.into()).into(), item)
}

#[doc(hidden)]
#[proc_macro_attribute]
pub fn enable_retry_through_durable(options: TokenStream, item: TokenStream) -> TokenStream {
    if options.to_string() == "@" { item } else { enable_retry(tokens::through_durable(options.into()).into(), item) }
}

#[doc(hidden)]
#[proc_macro]
pub fn retrying_through_durable(input: TokenStream) -> TokenStream {
    retrying(tokens::through_durable(input.into()).into())
}

#[doc(hidden)]
#[proc_macro]
pub fn matcher_through_durable(input: TokenStream) -> TokenStream {
    let input = proc_macro2::TokenStream::from(input);
    let comma = (!input.to_string().ends_with(',')).then(|| quote::quote!(,));
    let runtime = (!tokens::names_crate(&input)).then(|| quote::quote!(#comma crate = ::retry_durable));
    matcher::expand(quote::quote!(#input #runtime)).into()
}

/// The text of a page of the manual, for `#[doc = ..]`.
#[doc(hidden)]
#[proc_macro]
pub fn manual_page(input: TokenStream) -> TokenStream {
    manual::expand(input.into()).into()
}

#[cfg(test)]
mod tests;
