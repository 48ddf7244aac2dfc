//! Matchers: a type, a variant or a pattern.

use proc_macro2::{Delimiter, Ident, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::{
    Expr, Pat, Token, Type, TypePath,
    parse::{Parse, ParseStream, discouraged::Speculative},
    token,
};

use super::{
    entries::{at_end, one_or_many},
    list::List,
};

#[derive(Clone)]
pub(crate) enum Matcher {
    Type(Box<Type>),
    Variant(syn::Path),
    Constant(syn::Path),
    Pattern {
        pattern: Box<Pat>,
        guard: Option<Box<Expr>>,
    },
    /// `not(..)`: every error that none of these matches.
    Not {
        word: Ident,
        others: Vec<Self>,
    },
}

impl Matcher {
    pub(crate) fn list(input: ParseStream<'_>) -> syn::Result<Vec<Self>> {
        let start = input.span();
        let matchers = one_or_many(input)?;
        if matchers.is_empty() { Err(syn::Error::new(start, "an empty list matches nothing")) } else { Ok(matchers) }
    }

    /// Reads a list that may inherit, and that would mean nothing if it were empty.
    pub(crate) fn filled_list(input: ParseStream<'_>) -> syn::Result<List<Self>> {
        let (start, list) = (input.span(), input.parse::<List<Self>>()?);
        if list.is_empty() { Err(syn::Error::new(start, "an empty list matches nothing")) } else { Ok(list) }
    }

    fn from_path(mut path: syn::Path) -> Self {
        let mut names = path.segments.iter().rev().map(|segment| segment.ident.to_string());
        let last = names.next().unwrap_or_default();
        let is_constant = !last.contains(char::is_lowercase) && last.matches(char::is_uppercase).count() > 1;
        if !is_constant && !names.next().is_some_and(|owner| owner.starts_with(char::is_uppercase)) {
            return Self::Type(Box::new(syn::parse_quote!(#path)));
        }
        for segment in &mut path.segments {
            if let syn::PathArguments::AngleBracketed(arguments) = &mut segment.arguments {
                arguments.colon2_token.get_or_insert_default();
            }
        }
        if is_constant { Self::Constant(path) } else { Self::Variant(path) }
    }

    /// Reads a matcher that parses as a type. Its capitals tell whether it is a type, a variant or a constant.
    fn spelled_as_type(input: ParseStream<'_>) -> syn::Result<Self> {
        if input.parse::<Option<Token![<]>>()?.is_some() {
            let forced = input.parse()?;
            input.parse::<Token![>]>()?;
            return Ok(Self::Type(forced));
        }
        let mut spelled: Type = input.parse()?;
        while let Type::Group(group) = spelled {
            spelled = *group.elem;
        }
        match spelled {
            Type::Path(TypePath { qself: None, path, .. }) => Ok(Self::from_path(path)),
            Type::Reference(_) => Ok(Self::Type(Box::new(spelled))),
            _ => Err(input.error("not a type")),
        }
    }
}

impl Parse for Matcher {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        // A fragment from `macro_rules!` comes in invisible brackets, which a trial parse must not enter.
        let fork = input.fork();
        match fork.parse() {
            Ok(TokenTree::Group(fragment)) if fragment.delimiter() == Delimiter::None && at_end(&fork) => {
                input.advance_to(&fork);
                return syn::parse2(fragment.stream());
            }
            _ => {}
        }
        let fork = input.fork();
        if let (Ok(word), true) = (fork.parse::<Ident>(), fork.peek(token::Paren)) {
            if word == "not" {
                let inside;
                input.advance_to(&fork);
                syn::parenthesized!(inside in input);
                let others = Self::list(&inside)?;
                inside.parse::<Option<Token![,]>>()?;
                if !inside.is_empty() {
                    return Err(inside.error("several matchers go in brackets; write `not([first, second])`"));
                }
                return Ok(Self::Not { word, others });
            }
        }
        let fork = input.fork();
        if let Some(matcher) = Self::spelled_as_type(&fork).ok().filter(|_| at_end(&fork)) {
            input.advance_to(&fork);
            return Ok(matcher);
        }
        let start = input.span();
        let pattern =
            Pat::parse_multi(input).map_err(|_| syn::Error::new(start, "expected a type, a variant or a pattern"))?;
        let guard = input.parse::<Option<Token![if]>>()?.map(|_| input.parse()).transpose()?;
        Ok(Self::Pattern { pattern: Box::new(pattern), guard })
    }
}

impl ToTokens for Matcher {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        match self {
            Self::Type(named) => named.to_tokens(tokens),
            Self::Variant(path) | Self::Constant(path) => path.to_tokens(tokens),
            Self::Pattern { pattern, guard: None } => pattern.to_tokens(tokens),
            Self::Pattern { pattern, guard: Some(guard) } => tokens.extend(quote!(#pattern if #guard)),
            Self::Not { word, others } => tokens.extend(quote_spanned!(word.span()=> #word([#(#others),*]))),
        }
    }
}
