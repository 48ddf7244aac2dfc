//! Giving each attempt the arguments as the caller passed them.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, TokenStreamExt, quote, quote_spanned};
use syn::{
    Block, Expr, Item, Macro, Stmt,
    visit_mut::{self, VisitMut},
};

use super::Expansion;
use crate::{
    errors::Errors,
    function::scope::{Holding, Scope, Variable},
    options::{Name, Options, Written},
    tokens::{blame, local, rename_self},
};

/// What an attempt gets of one variable.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Supply {
    /// The body borrows or copies it as it is.
    Itself,
    Cloned,
    /// One value for all attempts, held by `&mut` so that it need not be `Sync`.
    Kept,
    /// What a `&mut` points to, likewise.
    Pointee,
    /// A new `&mut`, since the body gives the one it has away.
    Reborrowed,
    Repinned,
}

pub(crate) fn check_names(options: &Options, scope: &Scope, errors: &mut Errors) {
    for list in [&options.keep, &options.clone].into_iter().flatten() {
        for Name(name) in &list.value {
            match scope.variable(name) {
                None => errors
                    .at(name, format!("`{}` lists arguments, and this function has none named `{name}`", list.key)),
                Some(variable)
                    if list.key == "clone" && matches!(variable.holding, Holding::Unique | Holding::Pinned) =>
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

fn lists(list: Option<&Written<Vec<Name>>>, name: &Ident) -> bool {
    list.is_some_and(|list| list.value.iter().any(|listed| listed.0 == *name))
}

impl Expansion<'_> {
    pub(super) fn supply(&self, variable: &Variable) -> Supply {
        let Variable { name, holding, is_mut, .. } = variable;
        let (is_kept, is_given_away) = (lists(self.options.keep.as_ref(), name), self.usage.gives_away(variable));
        match holding {
            _ if !self.usage.mentions(name) => Supply::Itself,
            Holding::Pinned => Supply::Repinned,
            Holding::Unique if *is_mut && is_kept => Supply::Pointee,
            Holding::Unique if is_given_away || *is_mut => Supply::Reborrowed,
            Holding::Unique => Supply::Pointee,
            _ if is_kept => Supply::Kept,
            _ if *is_mut => Supply::Cloned,
            Holding::Owned if is_given_away || lists(self.options.clone.as_ref(), name) => Supply::Cloned,
            Holding::Owned | Holding::Copied => Supply::Itself,
        }
    }

    /// Whether the signature must say `mut self`, which unlike other variables cannot be bound again.
    pub(crate) fn needs_mut_self(&self) -> bool {
        let is_changed = |variable: &Variable| matches!(self.supply(variable), Supply::Kept | Supply::Repinned);
        self.scope
            .variables
            .iter()
            .any(|variable| variable.name == "self" && variable.holding != Holding::Copied && is_changed(variable))
    }

    /// What comes before the first attempt. Some of it only keeps true the lints about `mut` and
    /// about passing by value.
    pub(super) fn take_arguments(&self) -> TokenStream {
        let rt = self.runtime;
        let take = |variable: &Variable| {
            let Variable { name, conditions, is_mut, holding, .. } = variable;
            let keep_mut_used = is_mut.then(|| quote!(#conditions let _ = &mut #name;));
            match self.supply(variable) {
                Supply::Itself | Supply::Pointee => None,
                Supply::Kept | Supply::Repinned if name != "self" && !is_mut => {
                    Some(quote!(#conditions let mut #name = #rt::identity(#name);))
                }
                Supply::Cloned if name != "self" && *holding == Holding::Owned => {
                    Some(quote!(#keep_mut_used #conditions let #name = #rt::identity(#name);))
                }
                _ => keep_mut_used,
            }
        };
        self.scope.variables.iter().filter_map(take).collect()
    }

    /// The statements that come before one attempt, and the attempt's block.
    pub(super) fn supplied(&self, body: &Block) -> (TokenStream, TokenStream) {
        let (rt, result_type, never) = (self.runtime, self.result, local("never"));
        let mut body = body.clone();
        let (mut before, mut inside) = (TokenStream::new(), TokenStream::new());
        for variable in &self.scope.variables {
            let Variable { name, conditions, is_mut, .. } = variable;
            let supply = self.supply(variable);
            let fresh = match supply {
                Supply::Cloned => {
                    let rt = rt.at(blame(name));
                    Some(quote_spanned!(blame(name)=> #rt::repeat(&#name)))
                }
                Supply::Reborrowed => Some(quote!(&mut *#name)),
                Supply::Repinned => Some(quote!(#rt::Pin::as_mut(&mut #name))),
                Supply::Itself | Supply::Kept | Supply::Pointee => None,
            };
            let seen_as = if fresh.is_some() && name == "self" { local("self") } else { name.clone() };
            if let Some(fresh) = fresh {
                let mutability = is_mut.then(|| quote!(mut));
                before.extend(quote!(#conditions let #mutability #seen_as = #fresh;));
            }
            if seen_as != *name {
                RenameSelf(&seen_as).visit_block_mut(&mut body);
            }
            match supply {
                Supply::Kept if variable.holding == Holding::Owned => {
                    inside.extend(quote!(#conditions let _ = &mut #seen_as;));
                }
                Supply::Pointee | Supply::Reborrowed => inside.extend(quote!(#conditions let _ = &mut *#seen_as;)),
                _ => {}
            }
        }
        // An async block has no place for its type, so a `return` that is never taken tells it to `?`.
        let typing =
            self.is_async.then(|| quote!(if let #rt::Some(#never) = #rt::None::<#result_type> { return #never; }));
        let mut block = TokenStream::new();
        // The user's braces carry their edition, which decides when the tail's temporaries drop.
        body.brace_token.surround(&mut block, |block| {
            block.extend([typing.to_token_stream(), inside]);
            // An item of the body could shadow a name in the type.
            if typing.is_some() && body.stmts.iter().any(|statement| matches!(statement, Stmt::Item(_))) {
                body.to_tokens(block);
            } else {
                block.append_all(&body.stmts);
            }
        });
        (before, block)
    }
}

struct RenameSelf<'a>(&'a Ident);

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
