//! What the table says of one option.

use alloc::{format, string::String};

/// One option. Start from [`Row::new`], which is an option that is inherited, needs nothing and conflicts with nothing.
#[derive(Clone, Copy)]
#[must_use]
pub struct Row {
    pub name: &'static str,
    /// The option as an attribute has it, for error messages.
    pub example: &'static str,
    pub inheritance: Inheritance,
    pub requires: Requires,
    /// Each option that this one cannot stand beside, with the reason.
    pub conflicts: &'static [(&'static str, &'static str)],
    /// False if the attribute has it under another name, and only templates and files under this one.
    pub is_in_attribute: bool,
}

/// Whether a function takes the option from its `#[enable_retry(..)]` block or its template.
#[derive(Clone, Copy, PartialEq)]
pub enum Inheritance {
    Inherited,
    /// `= None` takes an inherited one back.
    InheritedUnlessNone,
    /// It must be chosen for one function, for this reason.
    NotInherited(&'static str),
}

/// What the option needs of the target.
#[derive(Clone, Copy, PartialEq)]
pub enum Requires {
    Nothing,
    /// Locks or thread-locals.
    Std,
    /// `std`, and in a browser the feature `wasm`.
    Clock,
}

impl Row {
    pub const fn new(name: &'static str, example: &'static str) -> Self {
        let (inheritance, requires) = (Inheritance::Inherited, Requires::Nothing);
        Self { name, example, inheritance, requires, conflicts: &[], is_in_attribute: true }
    }

    pub(crate) const fn unless_none(self) -> Self {
        Self { inheritance: Inheritance::InheritedUnlessNone, ..self }
    }

    pub(crate) const fn not_inherited(self, reason: &'static str) -> Self {
        Self { inheritance: Inheritance::NotInherited(reason), ..self }
    }

    pub(crate) const fn requires(self, requires: Requires) -> Self {
        Self { requires, ..self }
    }

    pub(crate) const fn conflicts(self, conflicts: &'static [(&'static str, &'static str)]) -> Self {
        Self { conflicts, ..self }
    }

    pub(crate) const fn not_in_attribute(self) -> Self {
        Self { is_in_attribute: false, ..self }
    }
}

/// Two options that are both set, and cannot be.
#[derive(Clone, Copy)]
pub struct Conflict {
    /// The one whose row lists the conflict.
    pub option: &'static str,
    pub beside: &'static str,
    pub(crate) reason: &'static str,
}

impl Conflict {
    /// What is wrong, without advice.
    pub fn problem(self) -> String {
        let Self { option, beside, reason } = self;
        format!("`{beside}` cannot be combined with `{option}`, since {reason}")
    }

    pub fn message(self) -> String {
        // Some reasons end in advice of their own.
        if self.reason.contains("; ") { self.problem() } else { format!("{}; remove one of them", self.problem()) }
    }
}
