//! What every part of an expansion is made from.

use std::cell::Cell;

use syn::Type;

use super::{handler::Handler, runtime::Runtime};
use crate::{
    function::{scope::Scope, stream::StreamOutput, types::Ownership, usage::Usage},
    options::Options,
};

/// What the loop goes around.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Retried {
    Function {
        /// Whether another `#[retryable]` will put a loop around this expansion.
        is_retried_again: bool,
    },
    /// The block of a `retrying!`. Its locals and their types are not known.
    Block {
        /// Whether the compiler will learn the error type only from the code after it.
        hides_error_type: bool,
    },
}

/// All that is known of one retried function or block.
pub(crate) struct Expansion<'a> {
    pub(crate) options: &'a Options,
    pub(crate) runtime: &'a Runtime,
    pub(crate) handlers: &'a [Handler],
    pub(crate) scope: &'a Scope,
    pub(crate) usage: Usage,
    /// The function's `Result` type, with `_` in place of each `impl Trait`.
    pub(crate) result: &'a Type,
    /// Set under `resume`. `result` is then that of the attempts, which has no value.
    pub(crate) stream: Option<&'a StreamOutput>,
    /// Whether the error type may borrow.
    pub(crate) ownership: Ownership,
    pub(crate) is_async: bool,
    pub(crate) retried: Retried,
    /// Set once some option needs the local `expressions`, which must then be declared.
    pub(crate) reads_expressions: Cell<bool>,
    /// Set once some code names the function that clones, which must then be declared.
    pub(crate) makes_clones: Cell<bool>,
}
