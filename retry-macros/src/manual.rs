//! A page of the manual as rustdoc can show it, which has no way to link to a file.

use std::{env, fs, path::Path};

use proc_macro2::TokenStream;
use quote::quote;
use syn::LitStr;

/// Gives the text of the page at this path in the package that is being documented.
pub(crate) fn expand(input: TokenStream) -> TokenStream {
    let text = syn::parse2(input).and_then(|path: LitStr| {
        let package = env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default();
        fs::read_to_string(Path::new(&package).join(path.value())).map_err(|error| syn::Error::new(path.span(), error))
    });
    text.map(|text| with_rustdoc_links(&text)).map_or_else(syn::Error::into_compile_error, |text| quote!(#text))
}

fn with_rustdoc_links(page: &str) -> String {
    let (mut done, mut rest) = (String::new(), page);
    while let Some((before, after)) = rest.split_once("](") {
        match (before.rsplit_once('['), after.split_once(')')) {
            (Some((before, text)), Some((target, after))) if target.contains(['.', '/']) && !target.contains(' ') => {
                done += before.trim_end_matches('!');
                done += &link(text, target);
                rest = after;
            }
            _ => {
                done.extend([before, "]("]);
                rest = after;
            }
        }
    }
    done + rest
}

/// A page in the same folder is a module of `docs`. Any other file can only be named.
fn link(text: &str, target: &str) -> String {
    match target.split_once(".md").filter(|(page, _)| !page.contains('/')) {
        Some((page, anchor)) => format!("[{text}](crate::docs::{page}{anchor})"),
        None if target.contains("://") => format!("[{text}]({target})"),
        None => format!("{text} (`{}` in the repository)", target.trim_start_matches("../")),
    }
}
