//! `#[enable_retry]`: telling each `#[retryable]` function which `#[recover]` functions stand beside it.
//!
//! The inner attributes stay where they are. What they cannot see for themselves is put before their options.

mod members;
mod pairing;

use proc_macro2::TokenStream;
use quote::quote;
use syn::{
    ImplItem, Item, ItemImpl, Token,
    parse::{ParseStream, Parser},
    parse_quote,
};

use self::members::{Member, Role, each_function};
use crate::{
    errors::{Errors, refuse},
    expand::Runtime,
    function::cfgs,
    options::runtime_path,
    tokens::{mentions, nest_inner_attributes},
};

pub(crate) fn expand(arguments: TokenStream, item: &TokenStream) -> TokenStream {
    let mut errors = Errors::default();
    let runtime = errors.keep(read_runtime.parse2(arguments)).flatten();
    let Some(mut parsed) = errors.keep(read_item(item.clone())) else { return quote!(#errors #item) };
    let mut beside = Vec::new();
    match &mut parsed {
        Item::Mod(syn::ItemMod { content: Some((_, items)), .. }) => wire(items, runtime.as_ref(), &mut errors),
        implementation => {
            beside.push(implementation.clone());
            wire(&mut beside, runtime.as_ref(), &mut errors);
            *implementation = beside.remove(0);
        }
    }
    quote!(#errors #parsed #(#beside)*)
}

fn read_runtime(input: ParseStream<'_>) -> syn::Result<Option<syn::Path>> {
    if input.is_empty() {
        return Ok(None);
    }
    if !(input.peek(Token![crate]) && input.peek2(Token![=])) {
        return Err(
            input.error("`#[enable_retry]` takes only `crate = path`; the options of a retry go in `#[retryable(..)]`")
        );
    }
    input.parse::<Token![crate]>()?;
    input.parse::<Token![=]>()?;
    let path = runtime_path(input)?;
    input.parse::<Option<Token![,]>>()?;
    Ok(Some(path))
}

fn read_item(item: TokenStream) -> syn::Result<Item> {
    match syn::parse2(nest_inner_attributes(item))? {
        item @ (Item::Impl(_) | Item::Mod(syn::ItemMod { content: Some(_), .. })) => Ok(item),
        _ => refuse(
            quote!(enable_retry),
            "`#[enable_retry]` goes on an `impl` or an inline `mod` that holds `#[retryable]` and `#[recover]` functions",
        ),
    }
}

fn wire(items: &mut Vec<Item>, runtime: Option<&syn::Path>, errors: &mut Errors) {
    let mut members = Vec::new();
    each_function(items, |place, attrs, sig| members.extend(Member::all(place, attrs, sig, errors)));
    let pairing = pairing::pair(&members, &Runtime::new(runtime), errors);

    let mut prefixes = members.iter().zip(pairing.prefixes);
    each_function(items, |_, attrs, _| {
        for attr in attrs.iter_mut().filter(|attr| Role::of(attr).is_some()) {
            let Some((member, prefix)) = prefixes.next() else { return };
            let (path, options) = (attr.path(), &member.options);
            let runtime = runtime.filter(|_| !member.names_runtime()).map(|path| quote!(crate = #path,));
            attr.meta = parse_quote!(#path(#prefix #runtime #options));
        }
    });

    let mut added = Vec::new();
    for (index, item) in items.iter_mut().enumerate() {
        let checks = pairing.checks.iter().filter(|(home, _)| *home == index).map(|(_, check)| check.clone());
        match item {
            Item::Impl(implementation) => {
                implementation
                    .attrs
                    .retain(|attr| attr.path().segments.last().is_none_or(|name| name.ident != "enable_retry"));
                let mut inherent = implementation.trait_.is_some().then(|| move_recover_methods(implementation));
                inherent.as_mut().unwrap_or(implementation).items.extend(checks.map(ImplItem::Verbatim));
                added.extend(inherent.filter(|inherent| !inherent.items.is_empty()).map(Item::Impl));
            }
            _ => added.extend(checks.map(Item::Verbatim)),
        }
    }
    items.extend(added);
}

/// Moves the recover methods of a trait's impl into a new inherent one, since the trait does not declare them.
fn move_recover_methods(implementation: &mut ItemImpl) -> ItemImpl {
    let is_recover = |item: &ImplItem| matches!(item, ImplItem::Fn(method) if method.attrs.iter().any(|attr| Role::of(attr) == Some(Role::Recover)));
    let mut moved: Vec<_>;
    (moved, implementation.items) = implementation.items.drain(..).partition(is_recover);
    for item in &mut moved {
        syn::visit_mut::VisitMut::visit_impl_item_mut(&mut members::SpellOutAssociated(implementation), item);
    }
    // A parameter that only the trait mentions would be unconstrained.
    let (owner, mut generics) = (&implementation.self_ty, implementation.generics.clone());
    let parameters = members::impl_parameters(implementation);
    generics.params = generics
        .params
        .into_iter()
        .zip(&parameters)
        .filter_map(|(parameter, (_, is_kept))| is_kept.then_some(parameter))
        .collect();
    let bounds = generics.where_clause.iter().flat_map(|clause| &clause.predicates);
    let bounds = bounds.filter(|bound| parameters.iter().all(|(name, is_kept)| *is_kept || !mentions(bound, name)));
    let cfgs = cfgs(&implementation.attrs);
    let mut inherent: ItemImpl = parse_quote!(#cfgs impl #generics #owner where #(#bounds),* {});
    inherent.items = moved;
    inherent
}
