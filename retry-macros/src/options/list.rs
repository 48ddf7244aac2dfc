//! The lists that can add to an inherited one, as in `exclude = [.., ApiError::Denied]`.

use syn::{
    Token,
    parse::{Parse, ParseStream},
    token,
};

use super::entries::{at_end, one_or_many};
use crate::errors::refuse;

pub(crate) struct List<T> {
    /// The `..`, unless it has been replaced by a block's list.
    pub(crate) inherits: Option<Token![..]>,
    pub(crate) items: Vec<T>,
}

enum Item<T> {
    Inherited(Token![..]),
    Own(T),
}

impl<T: Parse> Parse for Item<T> {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        // With more after it, `..` starts a range.
        let fork = input.fork();
        if fork.parse::<Token![..]>().is_ok() && at_end(&fork) {
            input.parse().map(Self::Inherited)
        } else {
            input.parse().map(Self::Own)
        }
    }
}

impl<T: Parse> Parse for List<T> {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let (mut list, is_bracketed) = (Self { inherits: None, items: Vec::new() }, input.peek(token::Bracket));
        for (index, item) in one_or_many(input)?.into_iter().enumerate() {
            match item {
                Item::Own(item) => list.items.push(item),
                Item::Inherited(dots) if index == 0 && is_bracketed => list.inherits = Some(dots),
                Item::Inherited(dots) => {
                    return refuse(dots, "`..` stands for the inherited list, and comes first inside `[]`");
                }
            }
        }
        Ok(list)
    }
}

impl<T> List<T> {
    pub(crate) fn is_empty(&self) -> bool {
        self.inherits.is_none() && self.items.is_empty()
    }

    /// Puts a block's list in the place of `..`.
    pub(super) fn inherit(&mut self, default: Self) {
        if self.inherits.is_some() {
            self.inherits = default.inherits;
            self.items.splice(..0, default.items);
        }
    }
}
