//! Deciding how each variable is passed to the attempts.

use proc_macro2::Ident;

use super::expansion::Expansion;
use crate::{
    errors::Errors,
    function::scope::{Scope, ValueKind, Variable, Wrapper},
    options::{Name, Options},
};

/// How one variable is passed to each attempt.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Passing {
    /// The body borrows or copies it as it is.
    AsIs,
    /// Each attempt gets a clone, since the body moves or changes it.
    Cloned,
    /// Each attempt gets a reference, which has all the traits that the body knows the value by.
    Lent,
    /// All attempts share the value. They hold it by `&mut`, so that it need not be `Sync`.
    Kept,
    /// All attempts share what a `&mut` points to, and hold that by `&mut` too.
    Pointee,
    /// Each attempt gets a new `&mut`, since the body moves the one that it has.
    Reborrowed,
    /// As `Pointee`, for a `&mut self` that the body moves but that must keep its name. This is stricter than
    /// `Reborrowed`, since each move becomes a mutable borrow.
    ReborrowedAtEachMove,
    /// Each attempt gets a new `Pin<&mut _>`.
    Repinned,
    /// Each attempt gets a new `Option<&mut _>`.
    ReborrowedInOption,
}

/// Checks that `keep` and `clone` name arguments which they can apply to.
pub(crate) fn check_names(options: &Options, scope: &Scope, errors: &mut Errors) {
    for list in [&options.keep, &options.clone].into_iter().flatten() {
        for Name(name) in &list.value {
            match scope.variable(name) {
                None => errors
                    .at(name, format!("`{}` lists arguments, and this function has none named `{name}`", list.key)),
                Some(variable)
                    if list.key == "clone" && matches!(variable.kind, ValueKind::MutRef | ValueKind::PinnedMutRef) =>
                {
                    errors.at(
                        name,
                        format!(
                            "`{name}` is a `&mut`, which is reborrowed and cannot be cloned; remove it from `clone`"
                        ),
                    );
                }
                Some(_) => {}
            }
        }
    }
}

impl Expansion<'_> {
    pub(super) fn passing(&self, variable: &Variable) -> Passing {
        let Variable { name, kind, .. } = variable;
        let (is_mut, is_moved) = (variable.mutability.is_some(), self.usage.moves(variable));
        match kind {
            _ if !self.usage.mentions(name) => Passing::AsIs,
            ValueKind::PinnedMutRef => Passing::Repinned,
            ValueKind::MutRef if is_mut && self.options.keeps(name) => Passing::Pointee,
            ValueKind::MutRef if is_moved && !is_mut && self.is_self_in_format_string(name) => {
                Passing::ReborrowedAtEachMove
            }
            ValueKind::MutRef if is_moved || is_mut => Passing::Reborrowed,
            ValueKind::MutRef => Passing::Pointee,
            _ if self.options.keeps(name) => Passing::Kept,
            _ if variable.wrapper == Some(Wrapper::OptionalMutRef) && (is_moved || is_mut) => {
                Passing::ReborrowedInOption
            }
            _ if is_mut => Passing::Cloned,
            ValueKind::Owned if self.options.clones(name) => Passing::Cloned,
            ValueKind::Owned if is_moved && self.scope.is_lendable(name) => Passing::Lent,
            ValueKind::Owned if is_moved => Passing::Cloned,
            ValueKind::Owned | ValueKind::Copy => Passing::AsIs,
        }
    }

    fn is_self_in_format_string(&self, name: &Ident) -> bool {
        name == "self" && self.usage.formats(name) && self.usage.can_replace_moves(name)
    }

    /// Whether all attempts share this owned value, so that none may move a field out of it.
    pub(super) fn shares_owned(&self, variable: &Variable) -> bool {
        variable.kind == ValueKind::Owned
            && variable.wrapper != Some(Wrapper::Shared)
            && matches!(self.passing(variable), Passing::AsIs | Passing::Kept)
    }

    /// The receiver, if a clone takes its place during each attempt.
    pub(super) fn cloned_self(&self) -> Option<&Ident> {
        let is_it = |variable: &&Variable| variable.name == "self" && self.passing(variable) == Passing::Cloned;
        self.scope.variables.iter().find(is_it).map(|variable| &variable.name)
    }

    /// Whether the signature must say `mut self`, which unlike other variables cannot be bound again.
    pub(crate) fn needs_mut_self(&self) -> bool {
        let is_changed = |variable: &Variable| match self.passing(variable) {
            Passing::Kept => variable.kind != ValueKind::Copy,
            passing => matches!(passing, Passing::Cloned | Passing::Repinned),
        };
        self.scope.variables.iter().any(|variable| variable.name == "self" && is_changed(variable))
    }
}
