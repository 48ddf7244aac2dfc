//! The macros of `retry-runtime`. Depend on that crate, which exports them.

#![allow(clippy::ref_option, reason = "`Setting<T>` names an `Option`, and is passed by that name")]

mod enable;
mod errors;
mod expand;
mod function;
mod matcher;
mod options;
mod recover;
mod retryable;
mod rules;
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
pub fn matcher(input: TokenStream) -> TokenStream {
    matcher::expand(input.into()).into()
}

#[cfg(test)]
mod tests;
