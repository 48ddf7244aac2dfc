//! Lists the public API from the source, since stable rustdoc has no output for programs.

use std::{collections::BTreeSet, fmt::Write};

use syn::{Attribute, Fields, ImplItem, Item, ItemImpl, TraitItem, Type, UseTree, Visibility, parse_quote};

use crate::read;

const LISTING: &str = "tests/release/public_api.txt";
const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/retry-runtime/src");

#[test]
fn the_public_api_is_as_listed() {
    let listing = features() + &options() + &items();
    if std::env::var_os("UPDATE_API").is_some() {
        std::fs::write(LISTING, &listing).unwrap();
    }
    assert!(
        listing == read(LISTING),
        "the public API has changed: run this test with UPDATE_API=1, and check that the diff of {LISTING} only adds"
    );
}

fn features() -> String {
    let manifest: toml::Table = read("retry-runtime/Cargo.toml").parse().unwrap();
    let features = manifest["features"].as_table().unwrap();
    let names: Vec<_> = features.keys().filter(|name| *name != "default").map(String::as_str).collect();
    format!("// features: {}\n// default: {}\n", names.join(", "), features["default"])
}

/// The attribute's options, from the lists that its parser reads.
fn options() -> String {
    let source = read("retry-macros/src/options/mod.rs") + &read("retry-macros/src/options/nested.rs");
    let mut listing = String::new();
    for list in source.split("= Vocabulary {").skip(1).map(|rest| rest.split_once("};").unwrap().0) {
        let first_string = |text: &str| text.split('"').nth(1).unwrap().to_owned();
        let keys: Vec<_> = list.match_indices("(\"").map(|(at, _)| first_string(&list[at..])).collect();
        writeln!(listing, "// {}({})", first_string(list), keys.join(", ")).unwrap();
    }
    listing
}

fn items() -> String {
    let parse = |path: &std::path::Path| syn::parse_file(&read(path)).unwrap().items;
    let mut exported = BTreeSet::new();
    let mut listed = Vec::new();
    for module in ["lib.rs", "idempotency/mod.rs", "policy.rs"] {
        for mut item in parse(&std::path::Path::new(SOURCE).join(module)) {
            if export(&mut item, &mut exported) {
                listed.push(item);
            }
        }
    }
    let files = walkdir::WalkDir::new(SOURCE).sort_by_file_name().into_iter().map(Result::unwrap);
    let items = files.filter(|file| file.file_type().is_file()).flat_map(|file| parse(file.path()));
    let print = |items| prettyplease::unparse(&syn::File { items, ..parse_quote!() });
    // Sorted, so that moving an item to another file changes nothing.
    let outlines: BTreeSet<_> =
        items.filter_map(|item| outline(item, &exported)).map(|item| print(vec![item])).collect();
    print(listed) + &outlines.into_iter().collect::<String>()
}

/// Notes the names that `item` exports. Returns whether it is a `use` or a module to list.
fn export(item: &mut Item, exported: &mut BTreeSet<String>) -> bool {
    fn leaves(tree: &UseTree) -> Vec<String> {
        match tree {
            UseTree::Path(path) => leaves(&path.tree),
            UseTree::Group(group) => group.items.iter().flat_map(leaves).collect(),
            UseTree::Name(name) => vec![name.ident.to_string()],
            UseTree::Rename(_) | UseTree::Glob(_) => panic!("export each item by its own name"),
        }
    }
    match item {
        Item::Use(item) if is_public(&item.vis) => {
            exported.extend(leaves(&item.tree));
            tidy(&mut item.attrs)
        }
        Item::Mod(module) if is_public(&module.vis) => {
            module.content.iter_mut().for_each(|(_, items)| items.retain_mut(|item| export(item, exported)));
            tidy(&mut module.attrs)
        }
        Item::Struct(syn::ItemStruct { vis, ident, .. })
        | Item::Enum(syn::ItemEnum { vis, ident, .. })
        | Item::Trait(syn::ItemTrait { vis, ident, .. })
            if is_public(vis) =>
        {
            exported.insert(ident.to_string());
            false
        }
        _ => false,
    }
}

/// What users see of `item`, if they see it.
fn outline(mut item: Item, exported: &BTreeSet<String>) -> Option<Item> {
    let (visibility, name, attrs) = match &mut item {
        Item::Struct(item) => {
            if let Fields::Named(fields) = &mut item.fields {
                fields.named = fields.named.iter().filter(|field| is_public(&field.vis)).cloned().collect();
            }
            (&item.vis, &item.ident, &mut item.attrs)
        }
        Item::Enum(item) => {
            for variant in &mut item.variants {
                tidy(&mut variant.attrs);
                variant.fields.iter_mut().for_each(|field| field.attrs.clear());
            }
            (&item.vis, &item.ident, &mut item.attrs)
        }
        Item::Trait(item) => {
            item.items.retain_mut(|member| {
                let TraitItem::Fn(method) = member else { return true };
                method.default.iter_mut().for_each(|body| body.stmts.clear());
                tidy(&mut method.attrs)
            });
            (&item.vis, &item.ident, &mut item.attrs)
        }
        Item::Fn(item) => {
            item.block.stmts.clear();
            (&item.vis, &item.sig.ident, &mut item.attrs)
        }
        Item::Type(item) => (&item.vis, &item.ident, &mut item.attrs),
        Item::Impl(implementation) => return outline_impl(implementation, exported).then_some(item),
        _ => return None,
    };
    (is_public(visibility) && exported.contains(&name.to_string()) && tidy(attrs)).then_some(item)
}

fn outline_impl(implementation: &mut ItemImpl, exported: &BTreeSet<String>) -> bool {
    tidy(&mut implementation.attrs);
    if implementation.trait_.is_some() {
        implementation.items.clear();
        let header = prettyplease::unparse(&parse_quote!(#implementation));
        return header.split(|c: char| !c.is_alphanumeric()).any(|word| exported.contains(word));
    }
    implementation.items.retain_mut(|member| {
        let ImplItem::Fn(method) = member else { return true };
        method.block.stmts.clear();
        is_public(&method.vis) && tidy(&mut method.attrs)
    });
    let Type::Path(owner) = &*implementation.self_ty else { return false };
    exported.contains(&owner.path.segments[0].ident.to_string()) && !implementation.items.is_empty()
}

fn is_public(visibility: &Visibility) -> bool {
    matches!(visibility, Visibility::Public(_))
}

/// Keeps the attributes that are part of the API. Returns false for a hidden item.
fn tidy(attrs: &mut Vec<Attribute>) -> bool {
    let is_hidden = attrs.iter().any(|attr| attr.path().is_ident("doc") && attr.meta.require_list().is_ok());
    attrs.retain(|attr| ["cfg", "derive", "non_exhaustive"].iter().any(|kept| attr.path().is_ident(kept)));
    !is_hidden
}
