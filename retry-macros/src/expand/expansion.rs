//! What every part of an expansion is made from.

use std::cell::Cell;

use syn::Type;

use super::{handler::Handler, runtime::Runtime};
use crate::{
    function::{scope::Scope, types::Ownership, usage::Usage},
    options::Options,
};

/// All that is known of one retried function.
pub(crate) struct Expansion<'a> {
    pub(crate) options: &'a Options,
    pub(crate) runtime: &'a Runtime,
    pub(crate) handlers: &'a [Handler],
    pub(crate) scope: &'a Scope,
    pub(crate) usage: Usage,
    /// The function's `Result` type, with `_` in place of each `impl Trait`.
    pub(crate) result: &'a Type,
    /// Whether the error type may borrow.
    pub(crate) ownership: Ownership,
    pub(crate) is_async: bool,
    /// Whether another `#[retryable]` will put a loop around this expansion.
    pub(crate) is_retried_again: bool,
    /// Set once some option needs the local `expressions`, which must then be declared.
    pub(crate) reads_expressions: Cell<bool>,
    /// Set once some code names the function that clones, which must then be declared.
    pub(crate) makes_clones: Cell<bool>,
}
