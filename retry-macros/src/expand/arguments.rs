//! Giving each attempt the arguments as the caller passed them.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, TokenStreamExt, quote, quote_spanned};
use syn::{
    Block, Expr, Item, Macro, Stmt,
    visit_mut::{self, VisitMut},
};

use super::expansion::Expansion;
use crate::{
    errors::Errors,
    function::scope::{Scope, ValueKind, Variable},
    options::{Name, Options, Written},
    tokens::{error_span, local, rename_self},
};

/// How one variable is passed to each attempt.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Passing {
    /// The body borrows or copies it as it is.
    AsIs,
    /// Each attempt gets a clone, since the body moves or changes it.
    Cloned,
    /// All attempts share the value. They hold it by `&mut`, so that it need not be `Sync`.
    Kept,
    /// All attempts share what a `&mut` points to, and hold that by `&mut` too.
    Pointee,
    /// Each attempt gets a new `&mut`, since the body moves the one that it has.
    Reborrowed,
    /// Each attempt gets a new `Pin<&mut _>`.
    Repinned,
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

fn lists(list: Option<&Written<Vec<Name>>>, name: &Ident) -> bool {
    list.is_some_and(|list| list.value.iter().any(|listed| listed.0 == *name))
}

impl Expansion<'_> {
    pub(super) fn passing(&self, variable: &Variable) -> Passing {
        let Variable { name, kind, is_mut, .. } = variable;
        let (is_kept, is_moved) = (lists(self.options.keep.as_ref(), name), self.usage.moves(variable));
        match kind {
            _ if !self.usage.mentions(name) => Passing::AsIs,
            ValueKind::PinnedMutRef => Passing::Repinned,
            ValueKind::MutRef if *is_mut && is_kept => Passing::Pointee,
            ValueKind::MutRef if is_moved || *is_mut => Passing::Reborrowed,
            ValueKind::MutRef => Passing::Pointee,
            _ if is_kept => Passing::Kept,
            _ if *is_mut => Passing::Cloned,
            ValueKind::Owned if is_moved || lists(self.options.clone.as_ref(), name) => Passing::Cloned,
            ValueKind::Owned | ValueKind::Copy => Passing::AsIs,
        }
    }

    /// Whether the signature must say `mut self`, which unlike other variables cannot be bound again.
    pub(crate) fn needs_mut_self(&self) -> bool {
        let is_changed = |variable: &Variable| matches!(self.passing(variable), Passing::Kept | Passing::Repinned);
        self.scope
            .variables
            .iter()
            .any(|variable| variable.name == "self" && variable.kind != ValueKind::Copy && is_changed(variable))
    }

    /// The statements before the first attempt. Some only keep `unused_mut` and `needless_pass_by_value` from firing
    /// on a signature that was right for the body as written.
    pub(super) fn take_arguments(&self) -> TokenStream {
        let rt = self.runtime;
        let take = |variable: &Variable| {
            let Variable { name, cfgs, is_mut, kind, .. } = variable;
            let keep_mut_used = is_mut.then(|| quote!(#cfgs let _ = &mut #name;));
            match self.passing(variable) {
                Passing::AsIs | Passing::Pointee => None,
                Passing::Kept | Passing::Repinned if name != "self" && !is_mut => {
                    Some(quote!(#cfgs let mut #name = #rt::identity(#name);))
                }
                Passing::Cloned if name != "self" && *kind == ValueKind::Owned => {
                    Some(quote!(#keep_mut_used #cfgs let #name = #rt::identity(#name);))
                }
                _ => keep_mut_used,
            }
        };
        self.scope.variables.iter().filter_map(take).collect()
    }

    /// The statements that come before one attempt, and the attempt's block.
    pub(super) fn attempt_block(&self, body: &Block) -> (TokenStream, TokenStream) {
        let (rt, result_type, never) = (self.runtime, self.result, local("never"));
        let mut body = body.clone();
        let (mut before, mut inside) = (TokenStream::new(), TokenStream::new());
        for variable in &self.scope.variables {
            let Variable { name, cfgs, is_mut, .. } = variable;
            let passing = self.passing(variable);
            let fresh = match passing {
                Passing::Cloned => {
                    let rt = rt.at(error_span(name));
                    Some(quote_spanned!(error_span(name)=> #rt::repeat(&#name)))
                }
                Passing::Reborrowed => Some(quote!(&mut *#name)),
                Passing::Repinned => Some(quote!(#rt::Pin::as_mut(&mut #name))),
                Passing::AsIs | Passing::Kept | Passing::Pointee => None,
            };
            let seen_as = if fresh.is_some() && name == "self" { local("self") } else { name.clone() };
            if let Some(fresh) = fresh {
                let mutability = is_mut.then(|| quote!(mut));
                before.extend(quote!(#cfgs let #mutability #seen_as = #fresh;));
            }
            if seen_as != *name {
                RenameSelf(&seen_as).visit_block_mut(&mut body);
            }
            match passing {
                Passing::Kept if variable.kind == ValueKind::Owned => {
                    inside.extend(quote!(#cfgs let _ = &mut #seen_as;));
                }
                Passing::Pointee | Passing::Reborrowed => inside.extend(quote!(#cfgs let _ = &mut *#seen_as;)),
                _ => {}
            }
        }
        // An async block has no place for its type, and `?` needs one. A `return` that is never taken gives it.
        let typing =
            self.is_async.then(|| quote!(if let #rt::Some(#never) = #rt::None::<#result_type> { return #never; }));
        let mut block = TokenStream::new();
        // The user's braces carry their edition, which decides when the tail's temporaries drop.
        body.brace_token.surround(&mut block, |block| {
            block.extend([typing.to_token_stream(), inside]);
            // An item in the body could shadow a name in that type, so the body then keeps its own block.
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
