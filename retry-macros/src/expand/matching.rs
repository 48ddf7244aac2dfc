//! Matchers as code.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::Pat;

use super::runtime::Runtime;
use crate::{
    function::types::Ownership,
    options::Matcher,
    tokens::{error_span, local},
};

/// The name of the runtime's method that picks a `CauseLookup` without asking that the error be `'static`.
pub(super) fn bound_free_lookup(ownership: Ownership) -> TokenStream {
    match ownership {
        Ownership::Owning => quote!(lookup),
        Ownership::Generic => quote!(lookup_if_generic),
        Ownership::Borrowing => quote!(lookup_if_borrowing),
    }
}

/// The expression that tests the local `subject` against `matchers`, and gives its `Matches`.
pub(crate) fn matches(rt: &Runtime, matchers: &[Matcher], ownership: Ownership) -> TokenStream {
    let union = |is_of_kind: fn(&Matcher) -> bool| {
        let each: Vec<_> = matchers
            .iter()
            .filter(|matcher| is_of_kind(matcher))
            .map(|matcher| links(rt, matcher, ownership))
            .collect();
        if each.is_empty() { quote!(0) } else { quote!(#(#each)|*) }
    };
    let patterns = union(|matcher| matches!(matcher, Matcher::Pattern { .. } | Matcher::Not { .. }));
    let variants = union(|matcher| matches!(matcher, Matcher::Variant(_) | Matcher::Constant(_)));
    let types = union(|matcher| matches!(matcher, Matcher::Type(_)));
    quote!(#rt::Matches { by_pattern: #patterns, by_variant: #variants, by_type: #types })
}

/// The expression that gives the `Links` in the error's chain which one matcher matches.
fn links(rt: &Runtime, matcher: &Matcher, ownership: Ownership) -> TokenStream {
    let subject = local("subject");
    if let Matcher::Not { others, .. } = matcher {
        let others = matches(rt, others, ownership);
        return quote!(#rt::match_error_itself(#subject, |_| !#others.any()));
    }
    let (infer, test) = closures(matcher);
    let Some(infer) = infer else { return quote!(#rt::match_error_itself(#subject, #test)) };
    let (causes, bound_free_lookup) = (quote!(#rt::causes_of(#subject)), bound_free_lookup(ownership));
    let lifetime =
        if ownership == Ownership::Owning { quote!(Owning) } else { quote!(MayBorrow(#causes.#bound_free_lookup())) };
    let method = quote_spanned!(error_span(matcher)=> links);
    quote!(#rt::search(#subject, #causes.lookup(), #rt::#lifetime, #infer).#method(#subject, #test))
}

/// The expression that says whether `#[error(transparent)]` could hide what `matcher` names, if that names a type.
/// `subject` is an `Option` of a `Subject`, which gives the error's type.
pub(crate) fn visibility(rt: &Runtime, matcher: &Matcher, subject: &TokenStream) -> Option<TokenStream> {
    let infer = closures(matcher).0?;
    Some(quote!(#rt::could_hide(#subject, #infer).visibility()))
}

/// A closure from which the compiler infers the type that `matcher` names, if it names one; and one that tests a link.
fn closures(matcher: &Matcher) -> (Option<TokenStream>, TokenStream) {
    let link = local("link");
    let test =
        |scrutinee: TokenStream, arm: TokenStream| quote!(|#link: &_| match #scrutinee { #arm => true, _ => false });
    match matcher {
        Matcher::Type(ty) => (Some(quote!(|_: &#ty| true)), quote!(|_| true)),
        Matcher::Variant(path) => {
            let test = test(quote!(#link), quote!(#path { .. }));
            (Some(test.clone()), test)
        }
        Matcher::Constant(path) => {
            // The `let` checks that the constant exists. Without one, its name as a pattern would match every error.
            let infer = test(quote!(*#link), quote!(#path));
            (Some(quote!({ let _ = #path; #infer })), infer)
        }
        Matcher::Pattern { pattern, .. } => {
            (outline(pattern).map(|outline| test(quote!(#link), outline)), test(quote!(#link), quote!(#matcher)))
        }
        Matcher::Not { .. } => (None, TokenStream::new()),
    }
}

/// The part of a pattern that names its type, without its bindings. `None` if no part does.
fn outline(pattern: &Pat) -> Option<TokenStream> {
    match pattern {
        Pat::Ident(binding) => match &binding.subpat {
            Some((_, inner)) => outline(inner),
            None => binding.ident.to_string().starts_with(char::is_uppercase).then(|| quote!(#pattern)),
        },
        Pat::Struct(syn::PatStruct { qself: None, path, .. })
        | Pat::TupleStruct(syn::PatTupleStruct { qself: None, path, .. }) => Some(quote!(#path { .. })),
        Pat::Or(alternatives) => alternatives.cases.iter().find_map(outline),
        Pat::Paren(paren) => outline(&paren.pat),
        Pat::Reference(reference) => outline(&reference.pat),
        Pat::Lit(_) | Pat::Range(_) | Pat::Path(_) => Some(quote!(#pattern)),
        _ => None,
    }
}
