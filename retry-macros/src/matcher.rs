//! `matcher!`: the attribute's matchers as a value.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{
    Generics, Token, Type,
    parse::{ParseStream, Parser},
};

use crate::{
    errors::refuse,
    expand::{Runtime, matches, visibility},
    function::types,
    options::{List, Matcher, runtime_path},
    tokens::{local, spelling},
};

pub(crate) fn expand(input: TokenStream) -> TokenStream {
    read.parse2(input).unwrap_or_else(syn::Error::into_compile_error)
}

fn read(input: ParseStream<'_>) -> syn::Result<TokenStream> {
    let start = input.span();
    let (Ok(error), Ok(_)) = (input.parse::<Type>(), input.parse::<Token![=>]>()) else {
        return Err(syn::Error::new(
            start,
            "name the error type first; write `matcher!(ApiError => [ApiError::Timeout, io::Error])`",
        ));
    };
    let List { dots, inherits, items: matchers } = input.parse::<List<Matcher>>()?;
    if matchers.is_empty() && inherits {
        return refuse(dots, "`[..]` adds nothing; write `[.., ApiError::Timeout]`");
    }
    let mut runtime = None;
    if input.parse::<Option<Token![,]>>()?.is_some() && !input.is_empty() {
        if input.parse::<Token![crate]>().and_then(|_| input.parse::<Token![=]>()).is_err() {
            return Err(input.error("several matchers go in brackets; write `=> [first, second]`"));
        }
        runtime = Some(runtime_path(input)?);
        input.parse::<Option<Token![,]>>()?;
    }
    let (rt, subject, spellings) = (Runtime::new(runtime.as_ref()), local("subject"), matchers.iter().map(spelling));
    let test = matches(&rt, &matchers, types::ownership(&error, &Generics::default()));
    let is_hidden = matchers.iter().map(|matcher| {
        visibility(&rt, matcher, &quote!(#rt::None::<#rt::Subject<'_, #error>>))
            .map_or(quote!(false), |visibility| quote!(#visibility.is_hidden()))
    });
    Ok(quote!(#rt::new_matcher::<#error>(&[#(#spellings),*], &[#(#is_hidden),*], #inherits, move |#subject| #test)))
}
