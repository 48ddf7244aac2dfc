//! Giving each attempt the arguments as the caller passed them.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, TokenStreamExt, quote, quote_spanned};
use syn::{Block, Pat, PatIdent, Stmt, visit_mut::VisitMut};

use super::{
    expansion::{Expansion, Retried},
    moves::RenameSelf,
    passing::Passing,
    stream::type_of_body,
};
use crate::{
    errors::Errors,
    function::{
        scope::{ValueKind, Variable},
        types,
        usage::Usage,
    },
    tokens::{error_span, local, mentions, spelling},
};

/// The function that makes each clone. rustc words the error for a type that is not `Clone`, and shows this name in it.
const CLONE_FUNCTION: &str = "cloned_for_each_attempt_unless_borrowed_and_listed_in_keep";

/// The code of one attempt.
pub(super) struct AttemptCode {
    pub(super) before: TokenStream,
    pub(super) block: TokenStream,
    /// The statements around all of that, if a clone must take the place of `self`.
    pub(super) around: Option<[TokenStream; 2]>,
}

impl Expansion<'_> {
    /// The statements before the first attempt. Some only keep `unused_mut` and `needless_pass_by_value` from firing
    /// on a signature that was right for the body as written.
    pub(super) fn take_arguments(&self) -> TokenStream {
        let (rt, Retried::Function { is_retried_again }) = (self.runtime, self.retried) else {
            return TokenStream::new();
        };
        let take = |variable: &Variable| {
            let Variable { name, cfgs, mutability, kind, .. } = variable;
            let keep_mut_used = mutability.map(|_| quote!(#cfgs let _ = &mut #name;));
            let seem_to_move = || (!is_retried_again).then(|| quote!(#cfgs if false { #rt::consume(#name) }));
            match self.passing(variable) {
                // A `move` block takes only the fields that it names, and must not be made to take the rest.
                Passing::AsIs if self.shares_owned(variable) && self.usage.moves_fields(name) => {
                    seem_to_move().filter(|_| !self.scope.is_in_move_block)
                }
                Passing::Lent => seem_to_move(),
                Passing::AsIs | Passing::Pointee | Passing::ReborrowedAtEachMove => None,
                Passing::Kept | Passing::Repinned | Passing::ReborrowedInOption
                    if name != "self" && mutability.is_none() =>
                {
                    Some(quote!(#cfgs let mut #name = #rt::identity(#name);))
                }
                Passing::Cloned
                    if name != "self" && *kind == ValueKind::Owned && !self.is_changed_between_attempts(name) =>
                {
                    let allow = allow_shadowing();
                    Some(quote!(#keep_mut_used #cfgs #allow let #name = #rt::identity(#name);))
                }
                _ => keep_mut_used,
            }
        };
        self.scope.variables.iter().filter_map(take).collect()
    }

    /// The name of the function that clones, for a call whose error should point at `culprit`.
    pub(super) fn clone_function(&self, culprit: impl ToTokens) -> Ident {
        self.makes_clones.set(true);
        Ident::new(CLONE_FUNCTION, error_span(culprit))
    }

    /// The declaration of that function, if it has been named.
    pub(super) fn declare_clone_function(&self) -> Option<TokenStream> {
        let (rt, name, value) = (self.runtime, Ident::new(CLONE_FUNCTION, Span::mixed_site()), local("value"));
        self.makes_clones.get().then(|| {
            quote!(#[inline] fn #name<__Value: #rt::Clone>(#value: &__Value) -> __Value { #rt::Clone::clone(#value) })
        })
    }

    pub(super) fn clone_of(&self, name: &Ident) -> TokenStream {
        let clone = self.clone_function(name);
        quote_spanned!(error_span(name)=> #clone(&#name))
    }

    pub(super) fn attempt_code(&self, body: &Block) -> AttemptCode {
        let rt = self.runtime;
        let mut body = body.clone();
        let (mut before, mut inside) = (TokenStream::new(), TokenStream::new());
        if self.replace_moves(&mut body) {
            before.extend(quote!(use #rt::{GrabCopy as _, GrabMut as _};));
        }
        let around = self.cloned_self().map(|this| {
            // The clone goes into `self` itself, since format strings and macros would not follow another name.
            let (original, fresh) = (local("original"), local("fresh"));
            let clone = self.clone_of(&self.listeners_owner().unwrap_or_else(|| this.clone()));
            [quote!(let #fresh = #clone; let #original = #this; #this = #fresh;), quote!(#this = #original;)]
        });
        for variable in &self.scope.variables {
            let Variable { name, cfgs, mutability, .. } = variable;
            let passing = self.passing(variable);
            let fresh = self.fresh_value(name, passing);
            let seen_as =
                if fresh.is_some() && name == "self" { Ident::new("this", Span::mixed_site()) } else { name.clone() };
            if let Some(fresh) = fresh {
                let allow = allow_shadowing();
                let mutability = mutability.map(|own| if seen_as == *name { quote!(#own) } else { quote!(mut) });
                // With the user's own `mut name`, rustc can still tell them that the `mut` is needless. Inside the
                // block, it can tell them of a value that is never read too.
                if mutability.is_some() && (can_be_a_local(variable, &body) || self.may_point_at_local(variable)) {
                    before.extend(quote!(#cfgs #allow let #seen_as = #fresh;));
                    inside.extend(quote!(#cfgs #allow let #mutability #seen_as = #seen_as;));
                } else {
                    before.extend(quote!(#cfgs #allow let #mutability #seen_as = #fresh;));
                }
                // The `mut` may be there for an option alone.
                if mutability.is_some() && self.is_changed_between_attempts(name) {
                    inside.extend(quote!(#cfgs let _ = &mut #seen_as;));
                }
            }
            if seen_as != *name {
                RenameSelf(&seen_as).visit_block_mut(&mut body);
            }
            match passing {
                Passing::Kept if variable.kind == ValueKind::Owned => {
                    inside.extend(quote!(#cfgs let _ = &mut #seen_as;));
                }
                Passing::Pointee | Passing::Reborrowed | Passing::ReborrowedAtEachMove => {
                    inside.extend(quote!(#cfgs let _ = &mut *#seen_as;));
                }
                _ => {}
            }
        }
        AttemptCode { before, block: self.attempt_block(&body, inside), around }
    }

    /// Whether the variable is an argument with a reference in it, which the body can point at one of its own locals.
    fn may_point_at_local(&self, variable: &Variable) -> bool {
        self.scope.arguments.iter().any(|argument| {
            matches!(&argument.pattern, Pat::Ident(bound) if bound.ident == variable.name)
                && spelling(&argument.ty).contains(['&', '\''])
        })
    }

    /// Sending a `RequestBuilder` uses it up, which no syntax shows, and rustc would only report the move.
    pub(crate) fn check_request_builders(&self, body: &Block, errors: &mut Errors) {
        let senders = ["send", "send_retrying", "fetch_retrying", "build"];
        let is_sent = || senders.iter().any(|method| mentions(body, method)) && !mentions(body, "try_clone");
        for argument in &self.scope.arguments {
            let Pat::Ident(PatIdent { ident: name, .. }) = &argument.pattern else { continue };
            let is_builder = types::last_segment(&argument.ty).is_some_and(|last| last.ident == "RequestBuilder");
            let is_shared = self.scope.variable(name).is_some_and(|variable| self.passing(variable) == Passing::AsIs);
            if is_builder && is_shared && is_sent() && self.usage.mentions(name) {
                errors.at(name, format!("the first attempt would use up `{name}`; take the client and build the request in the body, or write `{name}.try_clone()` there"));
            }
        }
    }

    /// The value that an attempt gets under the variable's name, unless it uses the variable itself.
    fn fresh_value(&self, name: &Ident, passing: Passing) -> Option<TokenStream> {
        let rt = self.runtime;
        match passing {
            Passing::Cloned => (name != "self").then(|| self.clone_of(name)),
            Passing::Lent => Some(quote!(&#name)),
            Passing::Reborrowed => Some(quote!(&mut *#name)),
            Passing::Repinned => Some(quote!(#rt::Pin::as_mut(&mut #name))),
            Passing::ReborrowedInOption => Some(quote!(#rt::Option::as_deref_mut(&mut #name))),
            Passing::AsIs | Passing::Kept | Passing::Pointee | Passing::ReborrowedAtEachMove => None,
        }
    }

    /// The user's block, with `first` before its own statements.
    fn attempt_block(&self, body: &Block, first: TokenStream) -> TokenStream {
        let (rt, of_stream) = (self.runtime, self.stream.map(type_of_body));
        let result_type = of_stream.as_ref().unwrap_or(self.result);
        // An async block has no place for its type, and `?` needs one. A `return` that is never taken gives it.
        let typing = match self.retried {
            Retried::Function { .. } => {
                self.is_async.then(|| quote!(if false { return #rt::of_type::<#result_type>(); }))
            }
            Retried::Block { .. } => {
                let [expected, never] = ["expected", "never"].map(local);
                Some(quote!(if let #rt::Some(#never) = #rt::none_of_type(#expected) { return #never; }))
            }
        };
        let mut block = TokenStream::new();
        // The user's braces carry their edition, which decides when the tail's temporaries drop.
        body.brace_token.surround(&mut block, |block| {
            block.extend([typing.to_token_stream(), first]);
            // An item in the body could shadow a name in that type, so the body then keeps its own block.
            if typing.is_some() && body.stmts.iter().any(|statement| matches!(statement, Stmt::Item(_))) {
                body.to_tokens(block);
            } else {
                block.append_all(&body.stmts);
            }
        });
        block
    }
}

/// Whether it makes no difference if the variable ends with the block. Before edition 2024, the temporaries of the
/// block's last expression outlive its locals, but not the function's arguments.
fn can_be_a_local(variable: &Variable, body: &Block) -> bool {
    let mut tail = Block { brace_token: body.brace_token, stmts: body.stmts.last().cloned().into_iter().collect() };
    variable.kind == ValueKind::Copy && !Usage::of(&mut tail).borrows(&variable.name)
}

/// Stands before a `let` that binds one of the user's names again.
fn allow_shadowing() -> TokenStream {
    quote!(#[allow(clippy::shadow_reuse, clippy::shadow_same, clippy::shadow_unrelated)])
}
