//! Helpers for raw tokens, and the names of the locals in an expansion.

use proc_macro2::{Group, Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::Expr;

/// A local variable of the expansion. The user's code cannot see it.
pub(crate) fn local(name: &str) -> Ident {
    local_at(name, Span::mixed_site())
}

/// The same variable as [`local`] gives, at a span from [`error_span`].
pub(crate) fn local_at(name: &str, span: Span) -> Ident {
    Ident::new(&format!("__retry_{name}"), span)
}

/// A span for generated code whose errors should point at `culprit`. Lints still know the code as generated.
pub(crate) fn error_span(culprit: impl ToTokens) -> Span {
    let last = culprit.into_token_stream().into_iter().last();
    last.map_or_else(Span::mixed_site, |token| Span::mixed_site().located_at(token.span()))
}

/// Every token, with each group replaced by the tokens inside it.
pub(crate) fn flatten(tokens: impl ToTokens) -> Vec<TokenTree> {
    let open = |token| match token {
        TokenTree::Group(group) => flatten(group.stream()),
        leaf => vec![leaf],
    };
    tokens.into_token_stream().into_iter().flat_map(open).collect()
}

pub(crate) fn idents(tokens: impl ToTokens) -> impl Iterator<Item = Ident> {
    flatten(tokens).into_iter().filter_map(|token| if let TokenTree::Ident(word) = token { Some(word) } else { None })
}

/// Each `ident == text` would turn the identifier into text again.
pub(crate) fn is_one_of(ident: &Ident, words: &[&str]) -> bool {
    words.contains(&ident.to_string().as_str())
}

pub(crate) fn mentions(tokens: impl ToTokens, word: &str) -> bool {
    idents(tokens).any(|found| found == word)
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

/// Turns `async { #![a] .. }` into `async { { #![a] .. } }`, since syn cannot parse the first.
pub(crate) fn nest_inner_attributes(tokens: TokenStream) -> TokenStream {
    let with_stream = |group: &Group, stream| {
        let mut new = Group::new(group.delimiter(), stream);
        new.set_span(group.span());
        TokenTree::from(new)
    };
    let mut follows_async = false;
    let nest = |token| {
        let is_word = |word| matches!(&token, TokenTree::Ident(found) if found == word);
        let is_async_body = follows_async;
        follows_async = is_word("async") || (follows_async && is_word("move"));
        let TokenTree::Group(group) = &token else { return token };
        if !mentions(group, "async") && !is_async_body {
            return token;
        }
        let inside = with_stream(group, nest_inner_attributes(group.stream()));
        let start: String = group.stream().into_iter().take(2).map(|token| token.to_string()).collect();
        if is_async_body && start == "#!" { with_stream(group, inside.into()) } else { inside }
    };
    tokens.into_iter().map(nest).collect()
}

/// The tokens as text, spaced as a person would write them, for comparing and for error messages.
pub(crate) fn spelling(tokens: impl ToTokens) -> String {
    let spaced = tokens.into_token_stream().to_string().split_whitespace().collect::<Vec<_>>().join(" ");
    [(" ::", "::"), (":: ", "::"), (" (", "("), (" ,", ","), ("{..", "{ .."), ("..}", ".. }")]
        .into_iter()
        .fold(spaced, |text, (loose, tight)| text.replace(loose, tight))
}

/// The expression inside parentheses, and inside the invisible ones that `macro_rules!` adds.
pub(crate) fn ungroup(expr: &Expr) -> &Expr {
    match expr {
        Expr::Group(group) => ungroup(&group.expr),
        Expr::Paren(paren) => ungroup(&paren.expr),
        other => other,
    }
}

pub(crate) fn ungroup_mut(expr: &mut Expr) -> &mut Expr {
    match expr {
        Expr::Group(group) => ungroup_mut(&mut group.expr),
        Expr::Paren(paren) => ungroup_mut(&mut paren.expr),
        other => other,
    }
}

/// Writes `a, b` as `(a, (b, ()))`. In that form a trait can ask whether one list starts with another.
pub(crate) fn nested_pairs(items: &[impl ToTokens]) -> TokenStream {
    items.iter().rev().fold(quote!(()), |rest, item| quote!((#item, #rest)))
}

/// Whether these options have `crate = ..`.
pub(crate) fn names_crate(options: &TokenStream) -> bool {
    let tokens: Vec<_> = options.clone().into_iter().collect();
    tokens.windows(2).any(|pair| matches!(pair, [TokenTree::Ident(key), TokenTree::Punct(equals)] if key == "crate" && equals.as_char() == '='))
}

/// The `options`, with `crate = ::retry_durable` unless they name another. What `#[enable_retry]` has put first stays first.
pub(crate) fn through_durable(options: TokenStream) -> TokenStream {
    let mut tokens: Vec<_> = options.clone().into_iter().collect();
    let is_mark = |token: &TokenTree| matches!(token, TokenTree::Punct(mark) if matches!(mark.as_char(), '@' | '!'));
    let is_prefix = |at: &usize| {
        is_mark(&tokens[*at]) || (matches!(tokens[*at], TokenTree::Group(_)) && *at > 0 && is_mark(&tokens[at - 1]))
    };
    let rest = tokens.split_off((0..tokens.len()).take_while(is_prefix).count());
    if names_crate(&options) { options } else { quote::quote!(#(#tokens)* crate = ::retry_durable, #(#rest)*) }
}
