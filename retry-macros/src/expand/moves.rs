//! Changing the places where the body would use up something that the next attempt needs.

use proc_macro2::Ident;
use quote::quote_spanned;
use syn::{
    Block, Expr, Item, Macro,
    ext::IdentExt,
    visit_mut::{self, VisitMut},
};

use super::{expansion::Expansion, passing::Passing};
use crate::{
    function::walk::{Move, Observer, Taken, walk},
    tokens::{error_span, rename_self, ungroup},
};

impl Expansion<'_> {
    /// Has `body` clone each field that it moves out of a shared argument, and reborrow a `&mut self` that it passes on.
    ///
    /// Returns whether any field is cloned, for which the runtime's `field` traits must be in scope.
    pub(super) fn replace_moves(&self, body: &mut Block) -> bool {
        let may_be_moved =
            |variable| self.shares_owned(variable) || self.passing(variable) == Passing::ReborrowedAtEachMove;
        let mut replacer = Replacer { expansion: self, takes_fields: false };
        if self.scope.variables.iter().any(may_be_moved) {
            walk(body, &mut replacer);
        }
        replacer.takes_fields
    }
}

struct Replacer<'a> {
    expansion: &'a Expansion<'a>,
    takes_fields: bool,
}

impl Observer for Replacer<'_> {
    fn replace(&mut self, moved: &Move<'_>) -> Option<Expr> {
        let (expansion, place, span) = (self.expansion, moved.place, error_span(moved.place));
        let variable = expansion.scope.variables.iter().find(|variable| variable.name.unraw() == moved.variable)?;
        if !moved.is_field() {
            let is_reborrowed =
                expansion.passing(variable) == Passing::ReborrowedAtEachMove && moved.taken != Taken::PerhapsIfOption;
            return is_reborrowed.then(|| Expr::Verbatim(quote_spanned!(span=> (&mut *#place))));
        }
        // A field that is `Copy` needs no change, and a message that quotes it must not show ours.
        // The type of a `let` may not have been inferred yet, so only arguments are asked about.
        if moved.is_quoted || !expansion.shares_owned(variable) || expansion.scope.replaced.contains(&variable.name) {
            return None;
        }
        // Another type's method could take `&mut self`, if the body can change the field.
        let is_direct = matches!(place, Expr::Field(field) if matches!(ungroup(&field.base), Expr::Path(_)));
        let is_fixed = is_direct && expansion.passing(variable) == Passing::AsIs;
        let rt = expansion.runtime.at(span);
        let field = quote_spanned!(span=> #rt::field(&raw const #place));
        let grabbed = quote_spanned!(span=> #place.__retry_grab());
        let taken = match moved.taken {
            Taken::Whole => {
                let clone = expansion.clone_function(place);
                quote_spanned!(span=> #field.__retry_value(#grabbed).finish(#clone))
            }
            Taken::AsReceiver { is_common_name } if is_fixed || !is_common_name => {
                quote_spanned!(span=> #field.__retry_receiver(#grabbed))
            }
            Taken::AsReceiver { .. } | Taken::Perhaps | Taken::PerhapsIfOption => return None,
        };
        self.takes_fields = true;
        Some(Expr::Verbatim(taken))
    }
}

/// Writes another name for `self`, in macros too.
pub(super) struct RenameSelf<'a>(pub(super) &'a Ident);

impl VisitMut for RenameSelf<'_> {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        match expr {
            Expr::Path(path) if path.path.is_ident("self") => {
                let name = &mut path.path.segments[0].ident;
                *name = Ident::new(&self.0.to_string(), self.0.span().located_at(name.span()));
            }
            _ => visit_mut::visit_expr_mut(self, expr),
        }
    }

    fn visit_macro_mut(&mut self, invocation: &mut Macro) {
        invocation.tokens = rename_self(std::mem::take(&mut invocation.tokens), self.0);
    }

    fn visit_item_mut(&mut self, item: &mut Item) {
        // Any other item has a `self` of its own.
        if let Item::Macro(definition) = item {
            self.visit_macro_mut(&mut definition.mac);
        }
    }
}
