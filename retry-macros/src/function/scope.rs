//! The variables that the body can see: the arguments, and any `let` on the way to an async block.

use proc_macro2::{Ident, TokenStream};
use quote::ToTokens;
use syn::{Expr, FnArg, Local, Pat, PatIdent, Receiver, ReceiverKind, Signature, Type, visit::Visit};

use super::{conditions, types};
use crate::tokens::{bare, spelling, words};

/// How a variable holds its value, as far as its spelling shows.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Holding {
    Owned,
    /// A shared reference or a primitive.
    Copied,
    Unique,
    Pinned,
}

impl Holding {
    pub(crate) fn of(ty: &Type) -> Self {
        match types::bare(ty) {
            Type::Reference(reference) if reference.mutability.is_some() => Self::Unique,
            Type::Reference(_) => Self::Copied,
            _ if types::is_primitive(ty) => Self::Copied,
            _ => match types::last_segment(ty)
                .filter(|segment| segment.ident == "Pin")
                .and_then(|pin| types::type_arguments(pin).pop())
            {
                Some(pointer) if Self::of(pointer) == Self::Unique => Self::Pinned,
                _ => Self::Owned,
            },
        }
    }

    pub(crate) fn of_receiver(receiver: &Receiver) -> Self {
        match &receiver.kind {
            ReceiverKind::Reference(_, _, Some(_)) => Self::Unique,
            ReceiverKind::Reference(..) => Self::Copied,
            ReceiverKind::Typed(_, ty) => Self::of(ty),
            _ => Self::Owned,
        }
    }
}

#[derive(Clone)]
pub(crate) struct Variable {
    pub(crate) name: Ident,
    pub(crate) holding: Holding,
    pub(crate) is_mut: bool,
    pub(crate) is_option: bool,
    pub(crate) conditions: TokenStream,
}

/// An argument other than the receiver.
pub(crate) struct Argument {
    pub(crate) pattern: Pat,
    pub(crate) ty: Type,
    pub(crate) conditions: TokenStream,
}

#[derive(Default)]
pub(crate) struct Scope {
    pub(crate) variables: Vec<Variable>,
    pub(crate) arguments: Vec<Argument>,
    /// `self`, or what async-trait has renamed it to.
    pub(crate) receiver: Option<Ident>,
    /// What the user's code before the async block mentions, and so may have used up.
    pub(crate) used_before: Vec<Ident>,
    /// What that code has given another value.
    pub(crate) replaced: Vec<Ident>,
}

impl Scope {
    pub(crate) fn of(sig: &Signature) -> Self {
        let mut scope = Self::default();
        for input in &sig.inputs {
            match input {
                FnArg::Receiver(receiver) => {
                    let name = Ident::from(receiver.self_token);
                    scope.receiver = Some(name.clone());
                    let (holding, is_mut) = (Holding::of_receiver(receiver), receiver.mutability.is_some());
                    scope.variables.push(Variable {
                        name,
                        holding,
                        is_mut,
                        is_option: false,
                        conditions: TokenStream::new(),
                    });
                }
                FnArg::Typed(typed) => {
                    let conditions = conditions(&typed.attrs);
                    scope.bind(&typed.pat, Some(&typed.ty), Holding::Owned, &conditions);
                    scope.arguments.push(Argument {
                        pattern: (*typed.pat).clone(),
                        ty: (*typed.ty).clone(),
                        conditions,
                    });
                }
            }
        }
        scope
    }

    pub(crate) fn variable(&self, name: &Ident) -> Option<&Variable> {
        self.variables.iter().find(|variable| variable.name == *name)
    }

    fn bind(&mut self, pattern: &Pat, ty: Option<&Type>, unless_typed: Holding, conditions: &TokenStream) {
        match (pattern, ty.map(types::bare)) {
            (Pat::Type(typed), _) => self.bind(&typed.pat, Some(&typed.ty), unless_typed, conditions),
            (Pat::Tuple(parts), Some(Type::Tuple(types))) if parts.elems.len() == types.elems.len() => {
                for (part, ty) in parts.elems.iter().zip(&types.elems) {
                    self.bind(part, Some(ty), Holding::Owned, conditions);
                }
            }
            (Pat::Reference(reference), _) => self.bind(&reference.pat, None, Holding::Copied, conditions),
            _ => {
                for binding in bindings(pattern) {
                    let holding = match (binding.by_ref, binding.mutability) {
                        (Some(_), Some(_)) => Holding::Unique,
                        (Some(_), None) => Holding::Copied,
                        (None, _) => ty.map_or(unless_typed, Holding::of),
                    };
                    // Under other conditions, two variables can have one name.
                    self.variables.retain(|old| {
                        old.name != binding.ident || old.conditions.to_string() != conditions.to_string()
                    });
                    let is_mut = binding.mutability.is_some() && binding.by_ref.is_none();
                    let is_option = ty.and_then(types::last_segment).is_some_and(|segment| segment.ident == "Option");
                    self.variables.push(Variable {
                        name: binding.ident.clone(),
                        holding,
                        is_mut,
                        is_option,
                        conditions: conditions.clone(),
                    });
                }
            }
        }
    }

    /// A `let` of the user's, before their async block.
    pub(crate) fn declare(&mut self, local: &Local) {
        let value = local.init.as_ref().map(|init| spelling(&init.expr).replace(' ', "")).unwrap_or_default();
        let names = bindings(&local.pat).into_iter().map(|binding| binding.ident.clone());
        self.replaced.extend(names.filter(|name| *name != value.trim_end_matches(".clone()")));
        let holding = match local.init.as_ref().map(|init| bare(&init.expr)) {
            Some(Expr::Reference(reference)) if reference.mutability.is_some() => Holding::Unique,
            Some(Expr::Reference(_)) => Holding::Copied,
            Some(Expr::Path(path)) => {
                path.path.get_ident().and_then(|name| self.variable(name)).map_or(Holding::Owned, |old| old.holding)
            }
            _ => Holding::Owned,
        };
        self.bind(&local.pat, None, holding, &conditions(&local.attrs));
    }

    /// A `let` by which async-trait moves an argument into its future.
    pub(crate) fn redeclare(&mut self, local: &Local) {
        let Some(source) = local.init.as_ref().and_then(|init| words(&init.expr).last()) else { return };
        if let (true, Pat::Ident(renamed)) = (source == "self", &local.pat) {
            for variable in self.variables.iter_mut().filter(|variable| variable.name == "self") {
                variable.name = renamed.ident.clone();
                variable.is_mut = renamed.mutability.is_some() && variable.holding != Holding::Unique;
            }
            self.receiver = Some(renamed.ident.clone());
            return;
        }
        let conditions = conditions(&local.attrs);
        let is_source = |argument: &&mut Argument| {
            source == argument.pattern.to_token_stream().to_string()
                && argument.conditions.to_string() == conditions.to_string()
        };
        let Some(argument) = self.arguments.iter_mut().find(is_source) else { return };
        argument.pattern = local.pat.clone();
        let ty = argument.ty.clone();
        self.bind(&local.pat, Some(&ty), Holding::Owned, &conditions);
    }
}

/// The variables that a pattern binds. A capitalised name is a constant or a variant.
pub(crate) fn bindings(pattern: &Pat) -> Vec<&PatIdent> {
    struct Collect<'a>(Vec<&'a PatIdent>);

    impl<'a> Visit<'a> for Collect<'a> {
        fn visit_pat_ident(&mut self, binding: &'a PatIdent) {
            if !binding.ident.to_string().starts_with(char::is_uppercase) {
                self.0.push(binding);
            }
            syn::visit::visit_pat_ident(self, binding);
        }

        fn visit_expr(&mut self, _guard: &'a Expr) {}
    }

    let mut collect = Collect(Vec::new());
    collect.visit_pat(pattern);
    collect.0
}
