//! What a body does with the variables from outside it.

use proc_macro2::Ident;
use syn::{Block, Expr, ext::IdentExt};

use super::{
    scope::{Variable, Wrapper},
    walk::{Move, Observer, Taken, Use, walk},
};

#[derive(Default)]
pub(crate) struct Usage {
    mentioned: Vec<Ident>,
    borrowed: Vec<Ident>,
    in_format_strings: Vec<Ident>,
    moved: Vec<Ident>,
    /// Those among `moved` that are moved where the code cannot be changed.
    moved_out_of_reach: Vec<Ident>,
    moved_if_option: Vec<Ident>,
    with_moved_fields: Vec<Ident>,
}

impl Usage {
    pub(crate) fn of(block: &mut Block) -> Self {
        let mut usage = Self::default();
        walk(block, &mut usage);
        usage
    }

    pub(crate) fn mentions(&self, name: &Ident) -> bool {
        self.mentioned.contains(&name.unraw())
    }

    pub(crate) fn borrows(&self, name: &Ident) -> bool {
        self.borrowed.contains(&name.unraw())
    }

    pub(crate) fn formats(&self, name: &Ident) -> bool {
        self.in_format_strings.contains(&name.unraw())
    }

    pub(crate) fn moves(&self, variable: &Variable) -> bool {
        let name = variable.name.unraw();
        let is_option = matches!(variable.wrapper, Some(Wrapper::Option | Wrapper::OptionalMutRef));
        self.moved.contains(&name) || (is_option && self.moved_if_option.contains(&name))
    }

    /// Whether each move of the variable is an expression that can be replaced.
    pub(crate) fn can_replace_moves(&self, name: &Ident) -> bool {
        !self.moved_out_of_reach.contains(&name.unraw())
    }

    /// Whether a field of the variable is taken by value. It may turn out to be `Copy`.
    pub(crate) fn moves_fields(&self, name: &Ident) -> bool {
        self.with_moved_fields.contains(&name.unraw())
    }
}

impl Observer for Usage {
    fn variable(&mut self, name: &Ident, used: Use) {
        self.mentioned.push(name.clone());
        match used {
            Use::Borrowed => self.borrowed.push(name.clone()),
            Use::InFormatString => self.in_format_strings.push(name.clone()),
            Use::MovedIfOption => self.moved_if_option.push(name.clone()),
            Use::Moved => self.moved.push(name.clone()),
            Use::MovedOutOfReach => {
                self.moved.push(name.clone());
                self.moved_out_of_reach.push(name.clone());
            }
        }
    }

    fn replace(&mut self, moved: &Move<'_>) -> Option<Expr> {
        if moved.is_field() && matches!(moved.taken, Taken::Whole | Taken::AsReceiver { .. }) {
            self.with_moved_fields.push(moved.variable.clone());
        }
        None
    }
}
