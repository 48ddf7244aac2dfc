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

/// The text of a page of the manual, for `#[doc = ..]`.
#[doc(hidden)]
#[proc_macro]
pub fn manual_page(input: TokenStream) -> TokenStream {
    manual::expand(input.into()).into()
}

#[cfg(test)]
mod tests;
