//! What the spelling of a type shows.

use proc_macro2::TokenTree;
use syn::{
    GenericArgument, Generics, Lifetime, PathArguments, PathSegment, ReturnType, Signature, Type, TypeParamBound,
    parse_quote,
    visit::Visit,
    visit_mut::{self, VisitMut},
};

use crate::tokens::{flatten, idents, is_one_of};

const PRIMITIVES: &[&str] = &[
    "bool", "char", "f32", "f64", "i8", "i16", "i32", "i64", "i128", "isize", "u8", "u16", "u32", "u64", "u128",
    "usize",
];

pub(crate) fn ungroup(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => ungroup(&group.elem),
        Type::Paren(paren) => ungroup(&paren.elem),
        other => other,
    }
}

pub(crate) fn last_segment(ty: &Type) -> Option<&PathSegment> {
    if let Type::Path(path) = ungroup(ty) { path.path.segments.last() } else { None }
}

fn arguments(segment: &PathSegment) -> impl Iterator<Item = &GenericArgument> {
    let bracketed =
        if let PathArguments::AngleBracketed(bracketed) = &segment.arguments { Some(&bracketed.args) } else { None };
    bracketed.into_iter().flatten()
}

pub(crate) fn type_arguments(segment: &PathSegment) -> Vec<&Type> {
    arguments(segment)
        .filter_map(|argument| if let GenericArgument::Type(ty) = argument { Some(ty) } else { None })
        .collect()
}

pub(crate) fn is_primitive(ty: &Type) -> bool {
    last_segment(ty).is_some_and(|segment| is_one_of(&segment.ident, PRIMITIVES))
}

pub(crate) fn returned(sig: &Signature) -> Type {
    match &sig.output {
        ReturnType::Default => parse_quote!(()),
        ReturnType::Type(_, ty) => (**ty).clone(),
    }
}

/// The function's output after any `.await`, and whether there must be one.
pub(crate) fn eventual_output(sig: &Signature) -> (Type, bool) {
    let returned = returned(sig);
    match future_output(&returned) {
        Some(output) if sig.asyncness.is_none() => (output.clone(), true),
        _ => (returned, sig.asyncness.is_some()),
    }
}

/// The `R` of `impl Future<Output = R>`, `Pin<Box<dyn Future<Output = R>>>` or `BoxFuture<'_, R>`.
pub(crate) fn future_output(ty: &Type) -> Option<&Type> {
    associated_type(ty, &["Future"], &["BoxFuture", "LocalBoxFuture"])
}

/// The one associated type of whichever of `traits` this is an `impl` or a boxed `dyn` of. `aliases` name such a box.
pub(super) fn associated_type<'a>(ty: &'a Type, traits: &[&str], aliases: &[&str]) -> Option<&'a Type> {
    let bounds = match ungroup(ty) {
        Type::ImplTrait(opaque) => &opaque.bounds,
        Type::TraitObject(object) => &object.bounds,
        _ => {
            let segment = last_segment(ty)?;
            let inner = type_arguments(segment).pop()?;
            if is_one_of(&segment.ident, &["Pin", "Box"]) {
                return associated_type(inner, traits, aliases);
            }
            return is_one_of(&segment.ident, aliases).then_some(inner);
        }
    };
    let named = bounds
        .iter()
        .filter_map(|bound| if let TypeParamBound::Trait(bound) = bound { bound.path.segments.last() } else { None });
    named.filter(|segment| is_one_of(&segment.ident, traits)).flat_map(arguments).find_map(|argument| match argument {
        GenericArgument::AssocType(associated) => Some(&associated.ty),
        _ => None,
    })
}

/// Whether the spelling shows that this is not a `Result`. An alias can hide one, so most types are left to rustc.
pub(crate) fn is_clearly_not_result(ty: &Type) -> bool {
    match ungroup(ty) {
        Type::Path(_) => {
            is_primitive(ty)
                || last_segment(ty).is_some_and(|segment| is_one_of(&segment.ident, &["Option", "String", "Vec"]))
        }
        Type::Macro(_) | Type::Verbatim(_) => false,
        _ => true,
    }
}

/// `T` and `E`, where the type is spelled `Result<T, E>`.
pub(crate) fn result_parts(ty: &Type) -> Option<(&Type, &Type)> {
    match type_arguments(last_segment(ty).filter(|segment| segment.ident == "Result")?)[..] {
        [value, error] => Some((value, error)),
        _ => None,
    }
}

/// What the spelling of a type shows of its lifetime. Only a `'static` one can be downcast.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Ownership {
    Owning,
    /// A type parameter or an associated type.
    Generic,
    Borrowing,
}

pub(crate) fn error_ownership(result: &Type, generics: &Generics) -> Ownership {
    let is_plain_alias = last_segment(result).is_some_and(|alias| {
        alias.ident.to_string().ends_with("Result")
            && type_arguments(alias).len() == arguments(alias).count()
            && arguments(alias).count() < 2
    });
    if is_plain_alias {
        Ownership::Owning
    } else {
        ownership(result_parts(result).map_or(result, |(_, error)| error), generics)
    }
}

/// Whether `ty` may borrow. The macro cannot see an enclosing `impl`, so a single capital counts as its parameter.
pub(crate) fn ownership(ty: &Type, generics: &Generics) -> Ownership {
    struct Search<'a>(&'a Generics, Ownership);

    impl Visit<'_> for Search<'_> {
        fn visit_type(&mut self, ty: &Type) {
            let is_generic = |path: &syn::TypePath| {
                let first = path.path.segments.first().map(|segment| segment.ident.to_string()).unwrap_or_default();
                let is_type = first.starts_with(char::is_uppercase);
                path.qself.is_some()
                    || first == "Self"
                    || (is_type && (first.len() == 1 || path.path.segments.len() > 1))
                    || self.0.type_params().any(|parameter| parameter.ident == first)
            };
            self.1 = self.1.max(match ty {
                Type::Reference(reference) if reference.lifetime.is_none() => Ownership::Borrowing,
                Type::ImplTrait(_) => Ownership::Generic,
                Type::Path(path) if is_generic(path) => Ownership::Generic,
                _ => Ownership::Owning,
            });
            syn::visit::visit_type(self, ty);
        }

        fn visit_lifetime(&mut self, lifetime: &Lifetime) {
            if lifetime.ident != "static" {
                self.1 = Ownership::Borrowing;
            }
        }
    }

    let mut search = Search(generics, Ownership::Owning);
    search.visit_type(ty);
    search.1
}

pub(crate) fn is_generic(sig: &Signature) -> bool {
    let output = eventual_output(sig).0;
    sig.generics.params.len() > sig.generics.lifetimes().count()
        || idents(&sig.inputs).chain(idents(output)).any(|word| word == "impl")
}

pub(crate) fn has_lifetime(tokens: impl quote::ToTokens, name: &str) -> bool {
    let is_lifetime = |pair: &[TokenTree]| matches!(pair, [TokenTree::Punct(tick), TokenTree::Ident(word)] if tick.as_char() == '\'' && word == name);
    flatten(tokens).windows(2).any(is_lifetime)
}

/// The type with `change` applied to each of its parts, outermost first.
pub(crate) fn rewritten(ty: &Type, change: impl FnMut(&mut Type)) -> Type {
    struct Rewrite<F>(F);

    impl<F: FnMut(&mut Type)> VisitMut for Rewrite<F> {
        fn visit_type_mut(&mut self, ty: &mut Type) {
            (self.0)(ty);
            visit_mut::visit_type_mut(self, ty);
        }
    }

    let mut ty = ty.clone();
    Rewrite(change).visit_type_mut(&mut ty);
    ty
}

/// The type with `_` in place of each `impl Trait`, so that a `let` can name it.
pub(crate) fn without_impl_trait(ty: &Type) -> Type {
    rewritten(ty, |part| {
        if matches!(part, Type::ImplTrait(_)) {
            *part = parse_quote!(_);
        }
    })
}

/// Whether the type is a name with no arguments, or a pointer to a `dyn` of such names. No parameter can hide in it.
pub(crate) fn is_plain_name(ty: &Type) -> bool {
    let is_plain = |path: &syn::Path| path.segments.iter().all(|segment| segment.arguments.is_none());
    let is_plain_object = |inner: &Type| {
        matches!(ungroup(inner), Type::TraitObject(object) if object.bounds.iter().all(|bound| match bound {
            TypeParamBound::Trait(bound) => is_plain(&bound.path),
            _ => true,
        }))
    };
    match ungroup(ty) {
        Type::Path(path) if is_plain(&path.path) => true,
        Type::Reference(reference) => is_plain_name(&reference.elem),
        _ => last_segment(ty)
            .is_some_and(|pointer| matches!(type_arguments(pointer)[..], [inner] if is_plain_object(inner))),
    }
}

/// An alias of a `Result`, in a form whose error type cannot have taken a lifetime or a parameter from its argument.
pub(crate) fn with_plain_arguments(alias: &Type) -> Option<Type> {
    let name = last_segment(alias)?;
    match type_arguments(name)[..] {
        [] => Some(alias.clone()),
        // The aliases that go by this name take any success type.
        [_] if name.ident == "Result" => {
            let mut is_whole = true;
            Some(rewritten(ungroup(alias), |part| {
                if !std::mem::take(&mut is_whole) && !matches!(part, Type::Tuple(unit) if unit.elems.is_empty()) {
                    *part = parse_quote!(());
                }
            }))
        }
        [value] => {
            let mut is_inferred = false;
            rewritten(value, |part| is_inferred |= matches!(part, Type::Infer(_) | Type::Macro(_)));
            (!is_inferred && ownership(value, &Generics::default()) == Ownership::Owning).then(|| alias.clone())
        }
        _ => None,
    }
}

/// Replaces with `new` each lifetime for which `applies` is true. An elided lifetime is passed to it as `'_`.
pub(crate) fn with_lifetimes(ty: &Type, applies: impl Fn(&Lifetime) -> bool, new: &Lifetime) -> Type {
    struct Replace<'a, F>(F, &'a Lifetime);

    impl<F: Fn(&Lifetime) -> bool> VisitMut for Replace<'_, F> {
        fn visit_type_reference_mut(&mut self, reference: &mut syn::TypeReference) {
            reference.lifetime.get_or_insert_with(|| parse_quote!('_));
            visit_mut::visit_type_reference_mut(self, reference);
        }

        fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
            if (self.0)(lifetime) {
                lifetime.clone_from(self.1);
            }
        }
    }

    let mut ty = ty.clone();
    Replace(applies, new).visit_type_mut(&mut ty);
    ty
}
