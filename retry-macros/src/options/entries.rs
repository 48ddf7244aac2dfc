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

use super::hints;
use crate::errors::{Errors, refuse};

/// An option's value, with the tokens to blame for it.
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

/// The options of one list, each with an example of its use.
pub(crate) struct Vocabulary {
    pub(crate) name: &'static str,
    pub(crate) options: &'static [(&'static str, &'static str)],
}

impl Vocabulary {
    pub(crate) fn example(&self, key: &str) -> Option<&'static str> {
        self.options.iter().find(|(name, _)| *name == key).map(|(_, example)| *example)
    }
}

/// An option whose key has been read.
pub(crate) struct Entry<'a, 'b> {
    pub(crate) key: Ident,
    pub(crate) name: String,
    example: &'static str,
    input: ParseStream<'b>,
    pub(crate) errors: &'a mut Errors,
}

/// Hands each known option to `read`. After a mistake it goes on with the next. Returns the keys
/// that were mistaken, so that nobody reports them again as missing.
pub(crate) fn read_entries(
    tokens: TokenStream,
    vocabulary: &Vocabulary,
    errors: &mut Errors,
    mut read: impl FnMut(Entry<'_, '_>) -> syn::Result<()>,
) -> Vec<String> {
    let mut mistaken = Vec::new();
    let mut read_one = |input: ParseStream<'_>, errors: &mut Errors| {
        let Ok(key) = Ident::parse_any(input) else {
            return Err(input.error(format!("expected an option, such as `{}`", vocabulary.options[0].1)));
        };
        let name = key.to_string();
        let Some(example) = vocabulary.example(&name) else {
            mistaken.extend(hints::meant(&name, vocabulary).map(str::to_owned));
            return refuse(&key, hints::unknown(&name, vocabulary));
        };
        read(Entry { key, name: name.clone(), example, input, errors }).inspect_err(|_| mistaken.push(name.clone()))?;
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
    mistaken
}

pub(crate) fn at_end(input: ParseStream<'_>) -> bool {
    input.is_empty() || input.peek(Token![,])
}

fn skip_entry(input: ParseStream<'_>) -> syn::Result<()> {
    let starts_entry = || input.peek2(Ident::peek_any) && (input.peek3(Token![=]) || input.peek3(token::Paren));
    while !(input.is_empty() || (input.peek(Token![,]) && starts_entry())) {
        input.parse::<TokenTree>()?;
    }
    Ok(())
}

/// `item` or `[item, ..]`.
pub(crate) fn one_or_many<T: Parse>(input: ParseStream<'_>) -> syn::Result<Vec<T>> {
    if !input.peek(token::Bracket) {
        return Ok(vec![input.parse()?]);
    }
    let items = group_contents(input)?;
    Ok(Punctuated::<T, Token![,]>::parse_terminated.parse2(items)?.into_iter().collect())
}

/// The inside of the group that comes next.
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
    pub(crate) fn is_nested(&self) -> bool {
        self.input.peek(token::Paren)
    }

    fn misused<T>(&self) -> syn::Result<T> {
        refuse(&self.key, format!("`{}` is written as in `{}`", self.name, self.example))
    }

    /// Reads `= value`.
    pub(crate) fn assign<T>(
        self,
        slot: &mut Option<Written<T>>,
        parse: impl FnOnce(ParseStream<'_>) -> syn::Result<T>,
    ) -> syn::Result<()> {
        self.convert(slot, parse, |_, value| Ok(value))
    }

    /// Reads `= value`, and judges the value apart from its syntax.
    pub(crate) fn convert<Syntax, T>(
        self,
        slot: &mut Option<Written<T>>,
        parse: impl FnOnce(ParseStream<'_>) -> syn::Result<Syntax>,
        judge: impl FnOnce(&str, Syntax) -> syn::Result<T>,
    ) -> syn::Result<()> {
        let start = self.input.cursor();
        if self.input.parse::<Token![=]>().is_err() || at_end(self.input) {
            return self.misused();
        }
        let syntax = parse(self.input).map_err(|error| {
            syn::Error::new(error.span(), format!("{error}; `{}` is written as in `{}`", self.name, self.example))
        })?;
        let value = judge(&self.name, syntax)?;
        self.store(slot, value, start)
    }

    /// Reads `(..)`.
    pub(crate) fn nest<T>(
        self,
        slot: &mut Option<Written<T>>,
        read: impl FnOnce(TokenStream, &mut Errors) -> T,
    ) -> syn::Result<()> {
        let start = self.input.cursor();
        if !self.is_nested() {
            return self.misused();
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
