//! A recover function as the retried function sees it: a path, and the two hidden siblings at that path.

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::{
    Attribute, ExprPath, Token,
    ext::IdentExt,
    parse::{Parse, ParseStream},
};

use super::runtime::Runtime;
use crate::{
    function::cfgs,
    tokens::{error_span, local_at},
};

/// A recover function that a retried one may call.
pub(crate) struct Handler {
    pub(crate) path: ExprPath,
    pub(crate) cfgs: TokenStream,
    pub(crate) requirement: Requirement,
    /// How many of the retried function's arguments it is known to take.
    pub(crate) argument_count: usize,
}

/// Whether it is an error if a handler does not fit the retried function.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Requirement {
    /// It is named in `recover`, so it must fit. The user may have forgotten its `#[recover]`.
    Listed,
    /// It must fit, as when `#[enable_retry]` has found no other function for it.
    Required,
    /// It serves this function if it fits.
    Offered,
}

/// Reads what `#[enable_retry]` writes: `#[cfg(..)] path argument_count`, with `?` after an offered one.
impl Parse for Handler {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let cfgs = cfgs(&Attribute::parse_outer(input)?);
        let (path, argument_count) = (input.parse()?, input.parse::<syn::LitInt>()?.base10_parse()?);
        let requirement = input.parse::<Option<Token![?]>>()?.map_or(Requirement::Required, |_| Requirement::Offered);
        Ok(Self { path, cfgs, requirement, argument_count })
    }
}

/// The name of a method's sibling. A free function's siblings are `describe` and `run`.
pub(crate) fn sibling_name(role: &str, method: &Ident) -> Ident {
    Ident::new(&format!("__retry_{role}_{}", method.unraw()), error_span(method))
}

impl Handler {
    /// The handler that `recover = path` names.
    pub(crate) fn listed(path: &ExprPath) -> Self {
        Self { path: path.clone(), cfgs: TokenStream::new(), requirement: Requirement::Listed, argument_count: 0 }
    }

    fn method(&self) -> Option<&Ident> {
        let mut names = self.path.path.segments.iter().rev().map(|segment| &segment.ident);
        let name = names.next()?;
        (self.path.qself.is_some()
            || names.next().is_some_and(|owner| owner.to_string().starts_with(char::is_uppercase)))
        .then_some(name)
    }

    /// Calls a sibling. If `#[recover]` is missing, the call reaches the runtime's `Unmarked`, whose error says so.
    pub(crate) fn call(&self, rt: &Runtime, role: &str, arguments: &TokenStream) -> TokenStream {
        let span = error_span(&self.path);
        let mut path = self.path.clone();
        if let Some(last) = path.path.segments.last_mut() {
            last.arguments = syn::PathArguments::None;
            last.ident = self.method().map_or_else(|| last.ident.clone(), |method| sibling_name(role, method));
        }
        let (role, owner) = (Ident::new(role, span), Ident::new("__RetryHandler", span));
        match (self.method(), self.requirement) {
            (Some(_), _) => quote_spanned!(span=> #path(#arguments)),
            (None, Requirement::Listed) => {
                quote_spanned!(span=> { use #rt::Unmarked as #owner; { use #path as #owner; #owner::#role(#arguments) } })
            }
            (None, _) => quote_spanned!(span=> #path::#role(#arguments)),
        }
    }

    /// A trait that gives every type the siblings of this method, as `Unmarked`. Real siblings take precedence.
    pub(super) fn stand_in(&self, rt: &Runtime, index: usize) -> Option<TokenStream> {
        let method = self.method().filter(|_| self.requirement == Requirement::Listed)?;
        let (name, describe, run) =
            (format_ident!("__RetryUnmarked{index}"), sibling_name("describe", method), sibling_name("run", method));
        Some(quote! {
            trait #name {
                fn #describe(_: &mut #rt::UnmarkedHandler) -> #rt::Unmarked { #rt::Unmarked }
                fn #run(_: #rt::NoReceiver, (): (), (): (), (): ()) -> #rt::Unmarked { #rt::Unmarked }
            }
            impl<__RetryOwner: ?#rt::Sized> #name for __RetryOwner {}
        })
    }

    /// An expression for the handler's `Signature`, and whether it takes the context. Both have no size.
    pub(super) fn introduction(&self, rt: &Runtime) -> TokenStream {
        let span = error_span(&self.path);
        let [handler, wants] = ["handler", "wants"].map(|name| local_at(name, span));
        let (describe, rt) = (self.call(rt, "describe", &quote!(&mut #handler)), rt.at(span));
        quote_spanned!(span=> {
            let mut #handler = #rt::Handler::unknown();
            let #wants = #rt::Described::wants_context(#describe);
            (#handler.signature, #wants)
        })
    }

    /// Statements that ask whether the handler fits the local `retried_fn`, and an expression for the answer.
    ///
    /// `signature` is that of an earlier introduction, whose generic types are inferred here.
    pub(crate) fn question(&self, rt: &Runtime, signature: Option<&Ident>) -> (TokenStream, TokenStream) {
        let span = error_span(&self.path);
        let [retried_fn, causes, handler, described, param_match] =
            ["retried_fn", "causes", "handler", "described", "param_match"].map(|name| local_at(name, span));
        let (describe, rt) = (self.call(rt, "describe", &quote!(&mut #handler)), rt.at(span));
        let signature = signature.map(|signature| quote!(#handler.signature = #signature;));
        let checks = (self.requirement == Requirement::Listed)
            .then(|| quote_spanned!(span=> #rt::require_marked(#described); #rt::require_unpaired(#described);));
        let statements = quote_spanned! {span=>
            let mut #handler = #rt::Handler::unknown();
            #signature
            let #described = #describe;
            #checks
            let #retried_fn = { use #rt::Described as _; #described.if_described(&#retried_fn) };
            let #param_match = #retried_fn.param(#causes, #handler.signature).receive();
        };
        (statements, quote_spanned!(span=> #retried_fn.pair(#causes, #handler.signature, &#param_match)))
    }
}
