//! Which recover function is offered to which retried one.
//!
//! Syntax rules out what it can. Only the compiler sees through aliases, so it decides the rest.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{ExprPath, Signature, Type, parse_quote};

use super::members::{Member, Role};
use crate::{
    errors::Errors,
    expand::{Handler, Requirement, Runtime, sibling_name},
    function::{cfgs, parameters, scope::ValueKind, types},
    tokens::{error_span, local_at, mentions, nested_pairs, spelling},
};

pub(super) struct Pairing {
    /// For each member, what to put before its options.
    pub(super) prefixes: Vec<TokenStream>,
    /// Functions that do not compile if a recover function fits nothing, each with the index of the item to put it in.
    pub(super) checks: Vec<(usize, TokenStream)>,
}

/// `listed` has the recover functions that `retrying!` blocks name.
pub(super) fn pair(members: &[Member], listed: Vec<ExprPath>, rt: &Runtime, errors: &mut Errors) -> Pairing {
    let retried = || members.iter().enumerate().filter(|(_, member)| member.role == Role::Retryable);
    let mut listed: Vec<_> = listed.into_iter().map(|path| (path, None)).collect();
    for (_, member) in retried() {
        listed.extend(member.own_recovery().into_iter().flatten().map(|path| (path, member.owner.as_deref())));
    }
    let open: Vec<_> = retried().filter(|(_, member)| member.own_recovery().is_none()).collect();
    let mut pairings = vec![TokenStream::new(); members.len()];
    let (mut checks, mut is_refused) = (Vec::new(), false);
    for (place, recover) in members.iter().enumerate().filter(|(_, member)| member.role == Role::Recover) {
        let in_reach: Vec<_> = open
            .iter()
            .copied()
            .filter(|(_, retried)| recover.owner.is_none() || recover.owner == retried.owner)
            .collect();
        let mut candidates: Vec<_> =
            in_reach.iter().copied().filter(|(_, retried)| mismatch(&recover.sig, &retried.sig).is_none()).collect();
        let names = listed.iter().filter(|(path, owner)| may_name(path, *owner, recover, members));
        let names: Vec<_> = names.map(|(path, _)| path).collect();
        let must_fit = names.is_empty();
        let is_only_listed_bare = recover.owner.is_some() && names.iter().all(|path| path.path.get_ident().is_some());
        // Nothing else here could reach the method, so the name cannot be meant for a function outside.
        if !must_fit && is_only_listed_bare && candidates.is_empty() {
            let name = &recover.sig.ident;
            for path in names {
                errors.at(path, format!("`{name}` is a method; write `recover = Self::{name}`"));
            }
            is_refused = true;
        }
        // One that some function names is for that function, and for no other.
        if !must_fit {
            continue;
        }
        pairings[place] = quote!(+);
        candidates.dedup_by_key(|(_, retried)| (retried.item, &retried.sig.ident, retried.cfgs.to_string()));
        let is_required = candidates.len() == 1;
        let is_alike = |(_, retried): &(usize, &Member)| is_spelled_alike(&recover.sig, &retried.sig);
        if !is_required {
            candidates.retain(|candidate| is_nameable(recover, candidate.1) || is_alike(candidate));
        }
        // An async one that is offered to a function which it calls would be a recursion, whether or not it fits that.
        let is_choosy = types::eventual_output(&recover.sig).1 && candidates.iter().any(is_alike);
        let (offered, others): (Vec<_>, Vec<_>) =
            candidates.into_iter().partition(|candidate| !is_choosy || is_alike(candidate));
        let (cfgs, path, optional) = (&recover.cfgs, recover.path(), (!is_required).then(|| quote!(?)));
        // A function with two attributes stands twice among the members.
        let is_offered = |(_, member): &&(usize, &Member)| {
            offered.iter().any(|(_, other)| {
                other.item == member.item
                    && other.sig.ident == member.sig.ident
                    && spelling(&other.cfgs) == spelling(&member.cfgs)
            })
        };
        for candidate @ (index, _) in in_reach.iter().filter(is_offered) {
            let takes = if is_required || is_alike(candidate) { parameters(&recover.sig).skip(1).count() } else { 0 };
            pairings[*index].extend(quote!(#cfgs #path #takes #optional,));
        }
        if offered.is_empty() {
            errors.at(&recover.sig.ident, fits_nothing(recover, &in_reach));
        } else if !is_required {
            checks.push((recover.item, check(rt, recover, &offered, &others)));
        }
    }
    let prefix = |(member, pairing): (&Member, TokenStream)| match member.role {
        Role::Retryable if is_refused => quote!(@[#pairing] !),
        Role::Retryable => quote!(@[#pairing]),
        Role::Recover if member.owner.is_some() => quote!(@ #pairing),
        Role::Recover => pairing,
    };
    Pairing { prefixes: members.iter().zip(pairings).map(prefix).collect(), checks }
}

/// Whether `path`, written in a method of `owner`, may be `recover`. It is not if it is plainly a namesake among the `members`.
fn may_name(path: &ExprPath, owner: Option<&str>, recover: &Member, members: &[Member]) -> bool {
    let mut segments = path.path.segments.iter().rev().map(|segment| &segment.ident);
    let (name, qualifier) = (segments.next(), segments.next().map(ToString::to_string));
    let is_plainly = |member: &Member| match (qualifier.as_deref(), member.owner.as_deref()) {
        (Some("Self"), its_owner) => owner.is_some() && its_owner == owner,
        (qualifier, its_owner) => qualifier == its_owner,
    };
    let mut namesakes = members.iter().filter(|member| member.role == Role::Recover && name == Some(&member.sig.ident));
    name == Some(&recover.sig.ident) && (is_plainly(recover) || !namesakes.any(is_plainly))
}

fn fits_nothing(recover: &Member, in_reach: &[(usize, &Member)]) -> String {
    let name = &recover.sig.ident;
    let reasons: Vec<_> = in_reach
        .iter()
        .map(|(_, retried)| {
            format!(
                "`{}` {}",
                retried.sig.ident,
                mismatch(&recover.sig, &retried.sig).unwrap_or("spells its types differently")
            )
        })
        .collect();
    let why =
        if reasons.is_empty() { "there is none without a `recover` of its own".to_owned() } else { reasons.join("; ") };
    format!("the recover function `{name}` fits no `#[retryable]` function under this `#[enable_retry]`: {why}")
}

/// Why `recover` cannot serve `retried`, if syntax alone shows that.
fn mismatch(recover: &Signature, retried: &Signature) -> Option<&'static str> {
    if types::eventual_output(recover).1 && !types::eventual_output(retried).1 {
        return Some("is sync, so it cannot wait for an async one");
    }
    if parameters(recover).skip(1).count() > parameters(retried).count() {
        return Some("has fewer arguments than this takes after the error");
    }
    let taken = recover.receiver()?;
    let Some(given) = retried.receiver() else { return Some("has no `self` to give") };
    let is_plain_value = matches!(given.kind, syn::ReceiverKind::Value);
    let serves = match ValueKind::of_receiver(taken) {
        ValueKind::Copy => true,
        ValueKind::MutRef => is_plain_value || ValueKind::of_receiver(given) == ValueKind::MutRef,
        ValueKind::Owned | ValueKind::PinnedMutRef => match (&taken.kind, &given.kind) {
            (syn::ReceiverKind::Typed(_, taken), syn::ReceiverKind::Typed(_, given)) => {
                spelling(taken) == spelling(given)
            }
            (syn::ReceiverKind::Value, _) => is_plain_value,
            _ => false,
        },
    };
    (!serves).then_some("has another receiver")
}

fn is_spelled_alike(recover: &Signature, retried: &Signature) -> bool {
    let (returned, wanted) = (types::eventual_output(recover).0, types::eventual_output(retried).0);
    let success = types::last_segment(&wanted).and_then(|result| types::type_arguments(result).first().map(spelling));
    (spelling(&returned) == spelling(&wanted) || Some(spelling(&returned)) == success)
        && parameters(recover)
            .skip(1)
            .zip(parameters(retried))
            .all(|(taken, given)| spelling(&taken.ty) == spelling(&given.ty))
}

/// Whether the types of both can be written beside `recover`, so that the compiler can be asked if they fit.
fn is_nameable(recover: &Member, retried: &Member) -> bool {
    let is_out_of_scope = |(name, _): &(String, bool)| {
        mentions(&retried.sig, name) && !recover.impl_parameters.contains(&(name.clone(), true))
    };
    let needs_its_impl = retried.impl_parameters.iter().any(is_out_of_scope)
        || (recover.owner.is_none() && mentions(&retried.sig, "Self"));
    !types::is_generic(&retried.sig) && !types::is_generic(&recover.sig) && !needs_its_impl
}

/// A function that compiles only if `recover` fits one of those that it is `offered` to, and no second one of any.
///
/// A generic pair that is spelled alike counts as fitting.
fn check(rt: &Runtime, recover: &Member, offered: &[(usize, &Member)], others: &[(usize, &Member)]) -> TokenStream {
    let (span, path) = (error_span(&recover.sig.ident), recover.path());
    let [fits, retried_fn, causes] = ["fits", "retried_fn", "causes"].map(|name| local_at(name, span));
    let (ask, answer) = Handler {
        path: parse_quote!(#path),
        cfgs: TokenStream::new(),
        requirement: Requirement::Offered,
        argument_count: 0,
    }
    .question(rt, None);
    let trial = |(_, retried): &(usize, &Member)| {
        if !is_nameable(recover, retried) {
            let cfgs = &retried.cfgs;
            return quote!(#cfgs let #fits = #rt::one_more_fit(#fits););
        }
        let is_own =
            |lifetime: &syn::Lifetime| retried.sig.generics.lifetimes().any(|declared| declared.lifetime == *lifetime);
        let inferred = |ty: &Type| types::with_lifetimes(ty, is_own, &parse_quote!('_));
        let unconditional = parameters(&retried.sig).take_while(|parameter| cfgs(&parameter.attrs).is_empty());
        let given = nested_pairs(&unconditional.map(|parameter| inferred(&parameter.ty)).collect::<Vec<_>>());
        let (cfgs, result) = (&retried.cfgs, inferred(&types::eventual_output(&retried.sig).0));
        quote! {
            #cfgs let #fits = {
                let #retried_fn = #rt::retried_fn_of(#rt::PhantomData::<(#result, #given)>);
                let #causes = #retried_fn.causes().lookup();
                #ask
                #answer.or(#fits)
            };
        }
    };
    let (offered, others) = (offered.iter().map(trial), others.iter().map(trial));
    let (cfgs, name, blamed) = (&recover.cfgs, sibling_name("check", &recover.sig.ident), rt.at(span));
    let (some, single) =
        (quote_spanned!(span=> #blamed::require_fit(#fits)), quote_spanned!(span=> #blamed::require_single_fit(#fits)));
    quote!(#cfgs fn #name() { let #fits = #rt::FitsNone; #(#offered)* #some; #(#others)* #single; })
}
