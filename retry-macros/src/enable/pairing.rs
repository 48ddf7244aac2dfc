//! Which recover function is offered to which retried one.
//!
//! Syntax rules out what it can. Only the compiler sees through aliases, so it decides the rest.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{Signature, Type, parse_quote};

use super::members::{Member, Role};
use crate::{
    errors::Errors,
    expand::{
        Runtime,
        recovery::{Handler, Wiring, sibling_name},
    },
    function::{conditions, scope::Holding, types},
    recover::{nested, parameters},
    tokens::{blame, located, mentions, spelling},
};

pub(super) struct Pairing {
    /// For each member, what to put before its options.
    pub(super) prefixes: Vec<TokenStream>,
    /// Functions that fail to compile if a recover function fits nothing, each with that one's item.
    pub(super) checks: Vec<(usize, TokenStream)>,
}

pub(super) fn pair(members: &[Member], rt: &Runtime, errors: &mut Errors) -> Pairing {
    let retried = || members.iter().enumerate().filter(|(_, member)| member.role == Role::Retryable);
    let listed: Vec<_> = retried().filter_map(|(_, member)| member.own_recovery()).flatten().collect();
    let open: Vec<_> = retried().filter(|(_, member)| member.own_recovery().is_none()).collect();
    let mut handlers = vec![TokenStream::new(); members.len()];
    let mut checks = Vec::new();
    for recover in members.iter().filter(|member| member.role == Role::Recover) {
        let in_reach: Vec<_> = open
            .iter()
            .copied()
            .filter(|(_, retried)| recover.owner.is_none() || recover.owner == retried.owner)
            .collect();
        let mut candidates: Vec<_> =
            in_reach.iter().copied().filter(|(_, retried)| misfit(&recover.sig, &retried.sig).is_none()).collect();
        let must_fit = !listed.contains(&recover.sig.ident);
        let is_required = must_fit && candidates.len() == 1;
        if !is_required && types::is_generic(&recover.sig) {
            candidates.retain(|(_, retried)| is_spelled_alike(&recover.sig, &retried.sig));
        }
        let (conditions, path, optional) = (&recover.conditions, recover.path(), (!is_required).then(|| quote!(?)));
        for (index, retried) in &candidates {
            let is_meant = is_required || is_spelled_alike(&recover.sig, &retried.sig);
            let takes = if is_meant { parameters(&recover.sig).skip(1).count() } else { 0 };
            handlers[*index].extend(quote!(#conditions #path #takes #optional,));
        }
        if must_fit && candidates.is_empty() {
            errors.at(&recover.sig.ident, fits_nothing(recover, &in_reach));
        } else if must_fit && !is_required {
            checks.extend(check(rt, recover, &candidates).map(|check| (recover.item, check)));
        }
    }
    let prefix = |(member, handlers): (&Member, TokenStream)| match member.role {
        Role::Retryable => quote!(@[#handlers]),
        Role::Recover if member.owner.is_some() => quote!(@),
        Role::Recover => TokenStream::new(),
    };
    Pairing { prefixes: members.iter().zip(handlers).map(prefix).collect(), checks }
}

fn fits_nothing(recover: &Member, in_reach: &[(usize, &Member)]) -> String {
    let name = &recover.sig.ident;
    let reasons: Vec<_> = in_reach
        .iter()
        .map(|(_, retried)| {
            format!(
                "`{}` {}",
                retried.sig.ident,
                misfit(&recover.sig, &retried.sig).unwrap_or("spells its types differently")
            )
        })
        .collect();
    let why =
        if reasons.is_empty() { "there is none without a `recover` of its own".to_owned() } else { reasons.join("; ") };
    format!("the recover function `{name}` fits no `#[retryable]` function under this `#[enable_retry]`: {why}")
}

/// What syntax alone shows to be wrong with a pair.
fn misfit(recover: &Signature, retried: &Signature) -> Option<&'static str> {
    if types::eventual_output(recover).1 && !types::eventual_output(retried).1 {
        return Some("is sync, so it cannot wait for an async one");
    }
    if parameters(recover).skip(1).count() > parameters(retried).count() {
        return Some("has fewer arguments than this takes after the error");
    }
    let taken = recover.receiver()?;
    let Some(given) = retried.receiver() else { return Some("has no `self` to give") };
    let is_plain_value = matches!(given.kind, syn::ReceiverKind::Value);
    let serves = match Holding::of_receiver(taken) {
        Holding::Copied => true,
        Holding::Unique => is_plain_value || Holding::of_receiver(given) == Holding::Unique,
        Holding::Owned | Holding::Pinned => match (&taken.kind, &given.kind) {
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

/// `None` if the spelling of a generic pair has already shown a fit.
fn check(rt: &Runtime, recover: &Member, candidates: &[(usize, &Member)]) -> Option<TokenStream> {
    let is_nameable = |retried: &Member| {
        let is_out_of_scope = |(name, _): &(String, bool)| {
            mentions(&retried.sig, name) && !recover.impl_parameters.contains(&(name.clone(), true))
        };
        let needs_its_impl = retried.impl_parameters.iter().any(is_out_of_scope)
            || (recover.owner.is_none() && mentions(&retried.sig, "Self"));
        !types::is_generic(&retried.sig) && !types::is_generic(&recover.sig) && !needs_its_impl
    };
    if candidates.iter().any(|(_, retried)| !is_nameable(retried) && is_spelled_alike(&recover.sig, &retried.sig)) {
        return None;
    }
    let (span, path) = (blame(&recover.sig.ident), recover.path());
    let [fits, site, causes] = ["fits", "site", "causes"].map(|name| located(name, span));
    let (ask, answer) =
        Handler { path: parse_quote!(#path), conditions: TokenStream::new(), wiring: Wiring::Offered, takes: 0 }
            .question(rt);
    let trials = candidates.iter().filter(|(_, retried)| is_nameable(retried)).map(|(_, retried)| {
        let is_own =
            |lifetime: &syn::Lifetime| retried.sig.generics.lifetimes().any(|declared| declared.lifetime == *lifetime);
        let inferred = |ty: &Type| types::with_lifetimes(ty, is_own, &parse_quote!('_));
        let unconditional = parameters(&retried.sig).take_while(|parameter| conditions(&parameter.attrs).is_empty());
        let given = nested(&unconditional.map(|parameter| inferred(&parameter.ty)).collect::<Vec<_>>());
        let (conditions, result) = (&retried.conditions, inferred(&types::eventual_output(&retried.sig).0));
        quote! {
            #conditions let #fits = {
                let #site = #rt::site_of(#rt::PhantomData::<(#result, #given)>);
                let #causes = #site.causes().way();
                #ask
                #answer.or(#fits)
            };
        }
    });
    let (conditions, name, blamed) = (&recover.conditions, sibling_name("check", &recover.sig.ident), rt.at(span));
    let verdict = quote_spanned!(span=> #blamed::require_fit(#fits));
    Some(quote!(#conditions fn #name() { let #fits = #rt::FitsNone; #(#trials)* #verdict; }))
}
