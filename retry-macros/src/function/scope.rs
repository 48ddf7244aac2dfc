//! The variables that the body can see: the arguments, and any `let` on the way to an async block.

use proc_macro2::{Ident, TokenStream};
use quote::ToTokens;
use syn::{Block, Expr, FnArg, Local, Pat, PatIdent, Receiver, ReceiverKind, Signature, Token, Type, visit::Visit};

use super::{cfgs, lending::lendable_arguments, types};
use crate::tokens::{idents, spelling, ungroup};

/// What a variable holds, as far as the spelling of its type shows.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ValueKind {
    Owned,
    /// A shared reference or a primitive.
    Copy,
    MutRef,
    PinnedMutRef,
}

impl ValueKind {
    pub(crate) fn of(ty: &Type) -> Self {
        match types::ungroup(ty) {
            Type::Reference(reference) if reference.mutability.is_some() => Self::MutRef,
            Type::Reference(_) => Self::Copy,
            _ if types::is_primitive(ty) => Self::Copy,
            _ => match types::last_segment(ty)
                .filter(|segment| segment.ident == "Pin")
                .and_then(|pin| types::type_arguments(pin).pop())
            {
                Some(pointer) if Self::of(pointer) == Self::MutRef => Self::PinnedMutRef,
                _ => Self::Owned,
            },
        }
    }

    pub(crate) fn of_receiver(receiver: &Receiver) -> Self {
        match &receiver.kind {
            ReceiverKind::Reference(_, _, Some(_)) => Self::MutRef,
            ReceiverKind::Reference(..) => Self::Copy,
            ReceiverKind::Typed(_, ty) => Self::of(ty),
            _ => Self::Owned,
        }
    }
}

/// An owned type whose spelling says more about how it moves.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Wrapper {
    /// Many methods of an `Option` take it by value.
    Option,
    OptionalMutRef,
    /// No field can be moved out of an `Rc` or an `Arc`.
    Shared,
}

impl Wrapper {
    fn of(ty: &Type) -> Option<Self> {
        let segment = types::last_segment(ty)?;
        let holds_mut_ref = types::type_arguments(segment).pop().map(ValueKind::of) == Some(ValueKind::MutRef);
        match segment.ident.to_string().as_str() {
            "Option" if holds_mut_ref => Some(Self::OptionalMutRef),
            "Option" => Some(Self::Option),
            "Rc" | "Arc" => Some(Self::Shared),
            _ => None,
        }
    }
}

#[derive(Clone)]
pub(crate) struct Variable {
    pub(crate) name: Ident,
    pub(crate) kind: ValueKind,
    pub(crate) mutability: Option<Token![mut]>,
    pub(crate) wrapper: Option<Wrapper>,
    pub(crate) cfgs: TokenStream,
}

/// An argument other than the receiver.
pub(crate) struct Argument {
    pub(crate) pattern: Pat,
    pub(crate) ty: Type,
    pub(crate) cfgs: TokenStream,
}

#[derive(Default)]
pub(crate) struct Scope {
    pub(crate) variables: Vec<Variable>,
    pub(crate) arguments: Vec<Argument>,
    /// The name of the receiver: `self`, or what async-trait has renamed it to.
    pub(crate) receiver: Option<Ident>,
    /// The names that the code before the async block mentions, and so may have moved.
    pub(crate) used_before: Vec<Ident>,
    /// The names that the code before the async block has bound to another value.
    pub(crate) replaced: Vec<Ident>,
    /// Whether the body is that of an `async move` block, which the function returns.
    pub(crate) is_in_move_block: bool,
    lendable: Vec<Ident>,
}

impl Scope {
    pub(crate) fn of(sig: &Signature) -> Self {
        let mut scope = Self::default();
        for input in &sig.inputs {
            match input {
                FnArg::Receiver(receiver) => {
                    let name = Ident::from(receiver.self_token);
                    scope.receiver = Some(name.clone());
                    let (kind, mutability) = (ValueKind::of_receiver(receiver), receiver.mutability);
                    let wrapper = if let ReceiverKind::Typed(_, ty) = &receiver.kind { Wrapper::of(ty) } else { None };
                    scope.variables.push(Variable { name, kind, mutability, wrapper, cfgs: TokenStream::new() });
                }
                FnArg::Typed(typed) => {
                    let cfgs = cfgs(&typed.attrs);
                    scope.bind(&typed.pat, Some(&typed.ty), ValueKind::Owned, &cfgs);
                    scope.arguments.push(Argument { pattern: (*typed.pat).clone(), ty: (*typed.ty).clone(), cfgs });
                }
            }
        }
        scope
    }

    /// The scope of a block, which knows only the locals that it is to clone.
    pub(crate) fn of_locals<'a>(names: impl Iterator<Item = &'a Ident>) -> Self {
        let variable = |name: &Ident| Variable {
            name: name.clone(),
            kind: ValueKind::Owned,
            mutability: None,
            wrapper: None,
            cfgs: TokenStream::new(),
        };
        Self { variables: names.map(variable).collect(), ..Self::default() }
    }

    pub(crate) fn find_lendable(&mut self, sig: &Signature, body: &Block) {
        self.lendable = lendable_arguments(sig, body);
    }

    /// Whether `name` is an argument for which a reference does as well as the value.
    pub(crate) fn is_lendable(&self, name: &Ident) -> bool {
        self.lendable.contains(name) && !self.replaced.contains(name)
    }

    pub(crate) fn variable(&self, name: &Ident) -> Option<&Variable> {
        self.variables.iter().find(|variable| variable.name == *name)
    }

    fn bind(&mut self, pattern: &Pat, ty: Option<&Type>, unless_typed: ValueKind, cfgs: &TokenStream) {
        match (pattern, ty.map(types::ungroup)) {
            (Pat::Type(typed), _) => self.bind(&typed.pat, Some(&typed.ty), unless_typed, cfgs),
            (Pat::Tuple(parts), Some(Type::Tuple(types))) if parts.elems.len() == types.elems.len() => {
                for (part, ty) in parts.elems.iter().zip(&types.elems) {
                    self.bind(part, Some(ty), ValueKind::Owned, cfgs);
                }
            }
            (Pat::Reference(reference), _) => self.bind(&reference.pat, None, ValueKind::Copy, cfgs),
            _ => {
                for binding in bindings(pattern) {
                    let kind = match (binding.by_ref, binding.mutability) {
                        (Some(_), Some(_)) => ValueKind::MutRef,
                        (Some(_), None) => ValueKind::Copy,
                        (None, _) => ty.map_or(unless_typed, ValueKind::of),
                    };
                    // Under other conditions, two variables can have one name.
                    self.variables.retain(|old| old.name != binding.ident || old.cfgs.to_string() != cfgs.to_string());
                    let mutability = binding.mutability.filter(|_| binding.by_ref.is_none());
                    self.variables.push(Variable {
                        name: binding.ident.clone(),
                        kind,
                        mutability,
                        wrapper: ty.and_then(Wrapper::of),
                        cfgs: cfgs.clone(),
                    });
                }
            }
        }
    }

    /// Takes note of a `let` that the user wrote before the async block.
    pub(crate) fn declare(&mut self, local: &Local) {
        let value = local.init.as_ref().map(|init| spelling(&init.expr).replace(' ', "")).unwrap_or_default();
        let names = bindings(&local.pat).into_iter().map(|binding| binding.ident.clone());
        self.replaced.extend(names.filter(|name| *name != value.trim_end_matches(".clone()")));
        let kind = match local.init.as_ref().map(|init| ungroup(&init.expr)) {
            Some(Expr::Reference(reference)) if reference.mutability.is_some() => ValueKind::MutRef,
            Some(Expr::Reference(_)) => ValueKind::Copy,
            Some(Expr::Path(path)) => {
                path.path.get_ident().and_then(|name| self.variable(name)).map_or(ValueKind::Owned, |old| old.kind)
            }
            _ => ValueKind::Owned,
        };
        self.bind(&local.pat, None, kind, &cfgs(&local.attrs));
    }

    /// Takes note of a `let` by which async-trait moves an argument into its future.
    pub(crate) fn redeclare(&mut self, local: &Local) {
        let Some(source) = local.init.as_ref().and_then(|init| idents(&init.expr).last()) else { return };
        if let (true, Pat::Ident(renamed)) = (source == "self", &local.pat) {
            for variable in self.variables.iter_mut().filter(|variable| variable.name == "self") {
                variable.name = renamed.ident.clone();
                variable.mutability = renamed.mutability.filter(|_| variable.kind != ValueKind::MutRef);
            }
            self.receiver = Some(renamed.ident.clone());
            return;
        }
        let cfgs = cfgs(&local.attrs);
        let is_source = |argument: &&mut Argument| {
            source == argument.pattern.to_token_stream().to_string() && argument.cfgs.to_string() == cfgs.to_string()
        };
        let Some(argument) = self.arguments.iter_mut().find(is_source) else { return };
        argument.pattern = local.pat.clone();
        let ty = argument.ty.clone();
        self.bind(&local.pat, Some(&ty), ValueKind::Owned, &cfgs);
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
