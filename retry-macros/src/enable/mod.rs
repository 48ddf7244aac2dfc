//! `#[enable_retry]`: telling each `#[retryable]` function its defaults, and which `#[recover]` functions stand beside it.
//!
//! The inner attributes stay where they are. What they cannot see for themselves is put before their options.

mod block;
mod members;
mod pairing;

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Attribute, ImplItem, Item, ItemImpl, parse_quote};

use self::{
    block::Block,
    members::{Member, Role, arguments_of, each_function, named_by_blocks},
};
use crate::{
    errors::{Errors, refuse},
    expand::Runtime,
    function::cfgs,
    tokens::{mentions, nest_inner_attributes, spelling},
};

pub(crate) fn expand(arguments: TokenStream, item: &TokenStream) -> TokenStream {
    if spelling(&arguments) == "@" {
        return item.clone();
    }
    let mut errors = Errors::default();
    let Some(mut parsed) = errors.keep(read_item(item.clone())) else { return quote!(#errors #item) };
    let block = Block::read(arguments, &parsed, &mut errors);
    let mut beside = Vec::new();
    match &mut parsed {
        Item::Mod(syn::ItemMod { content: Some((_, items)), .. }) => wire(items, &block, &mut errors),
        implementation => {
            beside.push(implementation.clone());
            wire(&mut beside, &block, &mut errors);
            *implementation = beside.remove(0);
        }
    }
    quote!(#errors #parsed #(#beside)*)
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

/// Takes the `#[enable_retry]` attributes off an `impl` inside the block, and reads them, the innermost first.
fn take_inner_blocks(item: &mut Item, errors: &mut Errors) -> Vec<Block> {
    let Item::Impl(implementation) = item else { return Vec::new() };
    let is_ours = |attr: &Attribute| attr.path().segments.last().is_some_and(|name| name.ident == "enable_retry");
    let ours: Vec<_>;
    (ours, implementation.attrs) = implementation.attrs.drain(..).partition(is_ours);
    let whole = Item::Impl(implementation.clone());
    let blocks: Vec<_> = ours.iter().rev().map(|attr| Block::read(arguments_of(attr), &whole, errors)).collect();
    // With `@` it does nothing, but keeps the user's import of it from being reported as unused.
    if let (Some(path), true) = (ours.first().map(Attribute::path), blocks.iter().any(|block| block.defaults.is_some()))
    {
        implementation.attrs.push(parse_quote!(#[#path(@)]));
    }
    blocks
}

fn wire(items: &mut Vec<Item>, outer: &Block, errors: &mut Errors) {
    let inner: Vec<_> = items.iter_mut().map(|item| take_inner_blocks(item, errors)).collect();
    let blocks_around = |item: usize| inner[item].iter().chain([outer]);
    let runtime_around = |item| blocks_around(item).find_map(|block| block.runtime.as_ref());

    let mut members = Vec::new();
    each_function(items, |place, attrs, sig| members.extend(Member::all(place, attrs, sig, errors)));
    for member in &mut members {
        member.defaults = blocks_around(member.item).filter_map(|block| block.defaults.clone()).collect();
    }
    if let Some(defaults) = outer.defaults.as_ref().filter(|_| errors.is_empty()) {
        if members.iter().all(|member| member.role != Role::Retryable) {
            errors.at(
                &defaults.tokens,
                "no function takes these defaults; write `#[retryable]` on each one that is to retry",
            );
        }
    }
    for item in items.iter().filter(|item| outer.defaults.is_some() && mentions(item, "retryable")) {
        if let Item::Trait(syn::ItemTrait { ident: name, .. }) | Item::Mod(syn::ItemMod { ident: name, .. }) = item {
            errors.at(name, format!("the block's defaults would not reach the `#[retryable]` functions in `{name}`; move it out of the block"));
        }
    }
    let pairing =
        pairing::pair(&members, named_by_blocks(quote!(#(#items)*)), &Runtime::new(outer.runtime.as_ref()), errors);

    let mut prefixes = members.iter().zip(pairing.prefixes);
    each_function(items, |_, attrs, _| {
        for attr in attrs.iter_mut().filter(|attr| Role::of(attr).is_some()) {
            let Some((member, prefix)) = prefixes.next() else { return };
            let (path, options) = (attr.path(), &member.options);
            let defaults = member.defaults.iter().filter(|_| member.role == Role::Retryable);
            let runtime =
                runtime_around(member.item).filter(|_| !member.names_runtime()).map(|path| quote!(crate = #path,));
            attr.meta = parse_quote!(#path(#prefix #(#defaults)* #runtime #options));
        }
    });

    let mut added: Vec<_> = outer.shared_state(&Runtime::new(outer.runtime.as_ref())).into_iter().collect();
    for (index, item) in items.iter_mut().enumerate() {
        added.extend(inner[index].iter().filter_map(|block| block.shared_state(&Runtime::new(runtime_around(index)))));
        let checks = pairing.checks.iter().filter(|(home, _)| *home == index).map(|(_, check)| check.clone());
        match item {
            Item::Impl(implementation) => {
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
