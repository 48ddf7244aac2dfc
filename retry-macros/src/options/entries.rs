//! The grammar that every list of options shares: `key = value` and `key(..)`, between commas.

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{
    Token,
    ext::IdentExt,
    parse::{Parse, ParseStream, Parser, discouraged::Speculative},
    punctuated::Punctuated,
    token,
};

use super::{hints, keys::Key};
use crate::{
    errors::{Errors, refuse},
    tokens::{spelling, ungroup},
};

/// An option's key and value. As tokens it is the whole option, for an error to point at.
#[derive(Clone)]
pub(crate) struct Written<T> {
    pub(crate) key: Ident,
    pub(crate) value: T,
    source: TokenStream,
}

impl<T> Written<T> {
    pub(crate) fn with<U>(&self, value: U) -> Written<U> {
        Written { key: self.key.clone(), value, source: self.source.clone() }
    }
}

impl<T> ToTokens for Written<T> {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        self.source.to_tokens(tokens);
    }
}

/// An option whose key has been read, and whose value comes next.
pub(super) struct Entry<'a, 'b> {
    pub(super) key: Ident,
    name: String,
    example: &'static str,
    input: ParseStream<'b>,
    errors: &'a mut Errors,
}

/// Hands each option of the list `K` to `read`, and after a mistake goes on with the next option.
///
/// Returns the names of the options that could not be read.
pub(super) fn read_entries<K: Key>(
    tokens: TokenStream,
    errors: &mut Errors,
    mut read: impl FnMut(K, Entry<'_, '_>) -> syn::Result<()>,
) -> Vec<String> {
    let mut unreadable = Vec::new();
    let mut read_one = |input: ParseStream<'_>, errors: &mut Errors| {
        let Ok(key) = Ident::parse_any(input) else {
            return Err(input.error(format!(
                "expected an option, such as `{}`",
                K::LIST.rows().next().map_or("", |row| row.example)
            )));
        };
        let name = key.to_string();
        let Some((known, example)) = K::from_name(&name).zip(K::LIST.example(&name)) else {
            unreadable.extend(hints::suggestion(&name, &K::LIST).map(str::to_owned));
            // It may stand in the wrong list, and must not be asked for in the right one as well.
            unreadable.extend((name == "in_doubt").then(|| name.clone()));
            return refuse(&key, hints::unknown_option(&name, &K::LIST));
        };
        read(known, Entry { key, name: name.clone(), example, input, errors })
            .inspect_err(|_| unreadable.push(name.clone()))?;
        if at_end(input) { Ok(()) } else { Err(input.error(format!("expected a comma after the value of `{name}`"))) }
    };
    let read_all = |input: ParseStream<'_>| {
        while !input.is_empty() {
            let fork = input.fork();
            let result = read_one(&fork, errors);
            match errors.keep(result) {
                Some(()) => input.advance_to(&fork),
                None => skip_entry(input)?,
            }
            input.parse::<Option<Token![,]>>()?;
        }
        Ok(())
    };
    let result = read_all.parse2(tokens);
    errors.keep(result);
    unreadable
}

pub(super) fn at_end(input: ParseStream<'_>) -> bool {
    input.is_empty() || input.peek(Token![,])
}

fn skip_entry(input: ParseStream<'_>) -> syn::Result<()> {
    let starts_entry = || input.peek2(Ident::peek_any) && (input.peek3(Token![=]) || input.peek3(token::Paren));
    while !(input.is_empty() || (input.peek(Token![,]) && starts_entry())) {
        input.parse::<TokenTree>()?;
    }
    Ok(())
}

/// Reads `item` or `[item, ..]`.
pub(super) fn one_or_many<T: Parse>(input: ParseStream<'_>) -> syn::Result<Vec<T>> {
    if !input.peek(token::Bracket) {
        return Ok(vec![input.parse()?]);
    }
    let items = group_contents(input)?;
    Ok(Punctuated::<T, Token![,]>::parse_terminated.parse2(items)?.into_iter().collect())
}

/// Reads a group in any brackets, and gives the tokens inside.
fn group_contents(input: ParseStream<'_>) -> syn::Result<TokenStream> {
    let mut group: proc_macro2::Group = match input.parse()? {
        TokenTree::Group(group) => group,
        other => return refuse(other, "expected brackets"),
    };
    while group.delimiter() == proc_macro2::Delimiter::None {
        group = syn::parse2(group.stream())?;
    }
    Ok(group.stream())
}

impl Entry<'_, '_> {
    pub(super) fn is_nested(&self) -> bool {
        self.input.peek(token::Paren)
    }

    /// The expression after the `=`, which stays to be read.
    pub(super) fn peek_value(&self) -> Option<syn::Expr> {
        let fork = self.input.fork();
        fork.parse::<Token![=]>().and_then(|_| fork.parse()).ok()
    }

    /// Reads `= None`, if that is the value.
    pub(super) fn take_none(&self) -> bool {
        let is_none = |value: &syn::Expr| {
            matches!(value, syn::Expr::Path(_)) && spelling(value).trim_start_matches("Option::") == "None"
        };
        !self.input.peek2(syn::Lit)
            && self.peek_value().is_some_and(|value| is_none(ungroup(&value)))
            && self.input.parse::<Token![=]>().and_then(|_| self.input.parse::<syn::Expr>()).is_ok()
    }

    pub(super) fn wrong_form<T>(&self) -> syn::Result<T> {
        refuse(&self.key, format!("`{}` is written as in `{}`", self.name, self.example))
    }

    /// Reads `= value`.
    pub(super) fn assign<T>(
        self,
        slot: &mut Option<Written<T>>,
        parse: impl FnOnce(ParseStream<'_>) -> syn::Result<T>,
    ) -> syn::Result<()> {
        self.convert(slot, parse, |_, value| Ok(value))
    }

    /// Reads `= value` with `parse`, then has `convert` check it. An error of `parse` is shown with the example.
    pub(super) fn convert<Syntax, T>(
        self,
        slot: &mut Option<Written<T>>,
        parse: impl FnOnce(ParseStream<'_>) -> syn::Result<Syntax>,
        convert: impl FnOnce(&str, Syntax) -> syn::Result<T>,
    ) -> syn::Result<()> {
        let start = self.input.cursor();
        if self.input.parse::<Token![=]>().is_err() || at_end(self.input) {
            return self.wrong_form();
        }
        let syntax = parse(self.input).map_err(|error| {
            syn::Error::new(error.span(), format!("{error}; `{}` is written as in `{}`", self.name, self.example))
        })?;
        let value = convert(&self.name, syntax)?;
        self.store(slot, value, start)
    }

    /// Reads `(..)`.
    pub(super) fn nest<T>(
        self,
        slot: &mut Option<Written<T>>,
        read: impl FnOnce(TokenStream, &mut Errors) -> T,
    ) -> syn::Result<()> {
        let start = self.input.cursor();
        if !self.is_nested() {
            return self.wrong_form();
        }
        let value = read(group_contents(self.input)?, self.errors);
        self.store(slot, value, start)
    }

    fn store<T>(self, slot: &mut Option<Written<T>>, value: T, mut cursor: syn::buffer::Cursor<'_>) -> syn::Result<()> {
        let key = self.key;
        if let Some(first) = slot {
            let both =
                if first.key == key { String::new() } else { format!(" (`{}` is another name for it)", first.key) };
            return refuse(&key, format!("`{key}` is given twice{both}; keep one"));
        }
        let mut source = quote!(#key);
        while let Some((token, rest)) = cursor.token_tree().filter(|_| cursor < self.input.cursor()) {
            source.extend([token]);
            cursor = rest;
        }
        *slot = Some(Written { key, value, source });
        Ok(())
    }
}
