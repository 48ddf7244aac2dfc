//! The generic arguments for which a reference does as well as the value.

use proc_macro2::Ident;
use quote::ToTokens;
use syn::{Block, Pat, Signature, Type, TypeParamBound, WherePredicate};

use super::{parameters, types};
use crate::tokens::{idents, spelling};

/// Traits that `&T` has whenever `T` does, and with the same effect.
#[rustfmt::skip]
const FORWARDED: &[&str] = &[
    "AsRef", "ToSocketAddrs", "Fn", "Display", "Debug", "Error", "Hash", "Eq", "Ord", "AsFd", "AsHandle", "AsSocket",
    "Serialize", "ToSql", "ToRedisArgs",
];

/// The arguments that can be lent to each attempt, though the body takes them by value.
pub(crate) fn lendable_arguments(sig: &Signature, body: &Block) -> Vec<Ident> {
    let lendable = parameters(sig).filter_map(|parameter| {
        let Pat::Ident(binding) = &*parameter.pat else { return None };
        let bounds = match types::ungroup(&parameter.ty) {
            Type::ImplTrait(opaque) => opaque.bounds.iter().collect(),
            Type::Path(path) => bounds_of_parameter(path.path.get_ident()?, sig, body)?,
            _ => return None,
        };
        hold_for_a_reference(&bounds).then(|| binding.ident.clone())
    });
    lendable.collect()
}

/// The bounds of the function's own type parameter `name`. `None` if other code names it, and so may need that very type.
fn bounds_of_parameter<'a>(name: &Ident, sig: &'a Signature, body: &Block) -> Option<Vec<&'a TypeParamBound>> {
    let is_bare = |ty: &Type| *name == spelling(ty);
    let declared = sig.generics.type_params().find(|parameter| parameter.ident == *name)?;
    let predicates = sig.generics.where_clause.iter().flat_map(|clause| &clause.predicates);
    let clauses: Vec<_> = predicates
        .filter_map(|predicate| if let WherePredicate::Type(typed) = predicate { Some(typed) } else { None })
        .filter(|typed| is_bare(&typed.bounded_ty))
        .collect();

    let count = |tokens: &dyn ToTokens| idents(tokens).filter(|word| word == name).count();
    let expected = 1 + clauses.len() + parameters(sig).filter(|parameter| is_bare(&parameter.ty)).count();
    (count(sig) == expected && count(body) == 0)
        .then(|| declared.bounds.iter().chain(clauses.into_iter().flat_map(|clause| &clause.bounds)).collect())
}

fn hold_for_a_reference(bounds: &[&TypeParamBound]) -> bool {
    let name = |bound: &&TypeParamBound| match bound {
        TypeParamBound::Trait(bound) => {
            bound.path.segments.last().map(|last| last.ident.to_string()).unwrap_or_default()
        }
        other => spelling(other),
    };
    let names: Vec<_> = bounds.iter().map(name).collect();
    let has = |wanted: &str| names.iter().any(|name| name == wanted);
    let holds = |name: &String| match name.as_str() {
        "Send" => has("Sync"),
        "ToString" => has("Display"),
        "Sync" | "Sized" | "Unpin" | "'async_trait" => true,
        other => FORWARDED.contains(&other),
    };
    // With no trait to use it through, the body can only want the value itself, as it would a guard to drop.
    FORWARDED.iter().any(|name| has(name)) && names.iter().all(holds)
}
