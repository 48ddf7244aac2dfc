//! The macros of `retry-runtime`. Depend on that crate, which exports them.

#![allow(clippy::ref_option, reason = "`Setting<T>` names an `Option`, and is passed by that name")]

// `rules.rs` is shared with the runtime, which may have no `std`.
extern crate alloc;

mod durations;
mod enable;
mod errors;
mod expand;
mod function;
mod matcher;
mod options;
mod recover;
mod retryable;
mod retrying;
mod rules;
mod tokens;

use proc_macro::TokenStream;

// The docs below are pages of the manual. Their samples use other crates, so the workspace's tests run them.

/// Runs a function's body again when it fails, sync or async.
///
#[cfg_attr(not(doctest), doc = include_str!("../doc/options.md"))]
///
#[cfg_attr(not(doctest), doc = include_str!("../doc/matching.md"))]
#[proc_macro_attribute]
pub fn retryable(options: TokenStream, item: TokenStream) -> TokenStream {
    retryable::expand(options.into(), &item.into()).into()
}

/// Marks a fallback, which runs when a [`#[retryable]`](macro@retryable) function stops with an error.
///
#[cfg_attr(not(doctest), doc = include_str!("../doc/recovery.md"))]
///
#[cfg_attr(not(doctest), doc = include_str!("../doc/matching.md"))]
#[proc_macro_attribute]
pub fn recover(matchers: TokenStream, item: TokenStream) -> TokenStream {
    recover::expand(matchers.into(), &item.into()).into()
}

/// Gives the [`#[retryable]`](macro@retryable) functions of an `impl` or an inline `mod` default options, and the
/// [`#[recover]`](macro@recover) functions there that fit them.
///
#[cfg_attr(not(doctest), doc = include_str!("../doc/defaults.md"))]
///
#[cfg_attr(not(doctest), doc = include_str!("../doc/recovery.md"))]
#[proc_macro_attribute]
pub fn enable_retry(options: TokenStream, item: TokenStream) -> TokenStream {
    enable::expand(options.into(), &item.into()).into()
}

/// Retries a block in place, with the options of [`#[retryable]`](macro@retryable).
///
#[cfg_attr(not(doctest), doc = include_str!("../doc/blocks.md"))]
#[proc_macro]
pub fn retrying(input: TokenStream) -> TokenStream {
    retrying::expand(input.into()).into()
}

/// Makes a `Matcher<E>` for a template, from the matchers that [`#[retryable]`](macro@retryable) takes.
///
#[cfg_attr(not(doctest), doc = include_str!("../doc/matching.md"))]
#[proc_macro]
pub fn matcher(input: TokenStream) -> TokenStream {
    matcher::expand(input.into()).into()
}

#[cfg(test)]
mod tests;
