//! Small questions about raw tokens, and names that user code cannot see.

use proc_macro2::{Group, Ident, Span, TokenStream, TokenTree};
use quote::ToTokens;
use syn::Expr;

/// A local variable of the expansion.
pub(crate) fn local(name: &str) -> Ident {
    located(name, Span::mixed_site())
}

/// The same variable as [`local`] gives, at a span from [`blame`].
pub(crate) fn located(name: &str, span: Span) -> Ident {
    Ident::new(&format!("__retry_{name}"), span)
}

/// For generated code that rustc should blame on `culprit`, while lints still know it as generated.
pub(crate) fn blame(culprit: impl ToTokens) -> Span {
    let last = culprit.into_token_stream().into_iter().last();
    last.map_or_else(Span::mixed_site, |token| Span::mixed_site().located_at(token.span()))
}

/// Every token, those inside groups too.
pub(crate) fn flatten(tokens: impl ToTokens) -> Vec<TokenTree> {
    let open = |token| match token {
        TokenTree::Group(group) => flatten(group.stream()),
        leaf => vec![leaf],
    };
    tokens.into_token_stream().into_iter().flat_map(open).collect()
}

pub(crate) fn words(tokens: impl ToTokens) -> impl Iterator<Item = Ident> {
    flatten(tokens).into_iter().filter_map(|token| if let TokenTree::Ident(word) = token { Some(word) } else { None })
}

pub(crate) fn mentions(tokens: impl ToTokens, word: &str) -> bool {
    words(tokens).any(|found| found == word)
}

/// Writes `name` for each `self` that is a value and not the start of a path.
pub(crate) fn rename_self(tokens: TokenStream, name: &Ident) -> TokenStream {
    let tokens: Vec<_> = tokens.into_iter().collect();
    let is_colon = |index: usize| matches!(tokens.get(index), Some(TokenTree::Punct(punct)) if punct.as_char() == ':');
    let rename = |(index, token): (usize, &TokenTree)| match token {
        TokenTree::Ident(word) if word == "self" && !(is_colon(index + 1) && is_colon(index + 2)) => {
            Ident::new(&name.to_string(), name.span().located_at(word.span())).into()
        }
        TokenTree::Group(group) => {
            let mut renamed = Group::new(group.delimiter(), rename_self(group.stream(), name));
            renamed.set_span(group.span());
            renamed.into()
        }
        other => other.clone(),
    };
    tokens.iter().enumerate().map(rename).collect()
}

/// The tokens much as a person writes them, to compare and to quote.
pub(crate) fn spelling(tokens: impl ToTokens) -> String {
    let spaced = tokens.into_token_stream().to_string().split_whitespace().collect::<Vec<_>>().join(" ");
    [(" ::", "::"), (":: ", "::"), (" (", "("), (" ,", ","), ("{..", "{ .."), ("..}", ".. }")]
        .into_iter()
        .fold(spaced, |text, (loose, tight)| text.replace(loose, tight))
}

/// The expression inside parentheses, and inside the invisible ones that `macro_rules!` adds.
pub(crate) fn bare(expr: &Expr) -> &Expr {
    match expr {
        Expr::Group(group) => bare(&group.expr),
        Expr::Paren(paren) => bare(&paren.expr),
        other => other,
    }
}
