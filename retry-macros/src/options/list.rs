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
    pub(crate) dots: Option<Token![..]>,
    /// Whether an inherited list is yet to be added.
    pub(crate) inherits: bool,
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
        let (mut list, is_bracketed) =
            (Self { dots: None, inherits: false, items: Vec::new() }, input.peek(token::Bracket));
        for (index, item) in one_or_many(input)?.into_iter().enumerate() {
            match item {
                Item::Own(item) => list.items.push(item),
                Item::Inherited(dots) if index == 0 && is_bracketed => (list.dots, list.inherits) = (Some(dots), true),
                Item::Inherited(dots) => {
                    return refuse(dots, "`..` stands for the inherited list, and comes first inside `[]`");
                }
            }
        }
        Ok(list)
    }
}

impl<T: Parse> List<T> {
    /// Reads a list of errors that must not be retried or recovered. Unless it is `[]`, it adds to the inherited one.
    pub(super) fn adding(input: ParseStream<'_>) -> syn::Result<Self> {
        input.parse().map(|list: Self| Self { inherits: !list.is_empty(), ..list })
    }
}

impl<T> List<T> {
    pub(crate) fn is_empty(&self) -> bool {
        !self.inherits && self.items.is_empty()
    }

    /// Puts a block's list in the place of `..`.
    pub(super) fn inherit(&mut self, default: Self) {
        if self.inherits {
            (self.dots, self.inherits) = (default.dots, default.inherits);
            self.items.splice(..0, default.items);
        }
    }
}
