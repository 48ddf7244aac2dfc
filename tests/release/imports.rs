//! Reading which files of a crate import from which.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Item, UseTree, Visibility};

use crate::read;

/// A module's path from the crate root, such as `["time", "clock"]`.
pub type Module = Vec<String>;

/// For each file's module, the other files whose items it names.
pub type Imports = BTreeMap<Module, BTreeSet<Module>>;

#[derive(Default)]
struct File {
    /// Every path that the file's code names, from the crate root.
    paths: Vec<Module>,
    /// Each name that a `pub use` passes on, with the path that it comes from.
    reexports: BTreeMap<String, Module>,
}

/// Reads the crate whose `src` folder this is. A re-export is followed to the file that defines the item, and is not
/// itself an import.
pub fn of_crate(source: &str) -> Imports {
    let mut files = BTreeMap::new();
    read_module(Path::new(source), &Module::new(), &mut files);
    let imports_of = |(module, file): (&Module, &File)| {
        let sources = file.paths.iter().map(|path| defining_file(path, &files));
        (module.clone(), sources.filter(|source| source != module).collect())
    };
    files.iter().map(imports_of).collect()
}

fn read_module(source: &Path, module: &Module, files: &mut BTreeMap<Module, File>) {
    let stem = source.join(module.join("/"));
    let candidates = [stem.join("lib.rs"), stem.join("mod.rs"), stem.with_extension("rs")];
    let path = candidates.into_iter().find(|path| path.exists()).unwrap();
    let items = syn::parse_file(&read(path)).unwrap().items;
    let children = items.iter().filter_map(|item| match item {
        Item::Mod(child) if child.content.is_none() => Some(child.ident.to_string()),
        _ => None,
    });
    let children: Vec<_> = children.collect();
    let mut file = File::default();
    file.read_items(&items, module, &children);
    files.insert(module.clone(), file);
    for child in children {
        read_module(source, &[module.clone(), vec![child]].concat(), files);
    }
}

impl File {
    fn read_items(&mut self, items: &[Item], module: &Module, children: &[String]) {
        for item in items {
            match item {
                Item::Use(import) => {
                    for (name, path) in leaves(&import.tree) {
                        let Some(path) = absolute(&path, module, children) else { continue };
                        // A public `use` of something outside this module is an import all the same.
                        if matches!(import.vis, Visibility::Inherited) || !path.starts_with(module) {
                            self.paths.push(path.clone());
                        }
                        self.reexports.insert(name, path);
                    }
                }
                Item::Mod(inline) if inline.content.is_some() => {
                    let inner = [module.clone(), vec![inline.ident.to_string()]].concat();
                    let mut nested = Self::default();
                    nested.read_items(&inline.content.as_ref().unwrap().1, &inner, &[]);
                    self.paths.append(&mut nested.paths);
                }
                _ => {
                    let paths = paths_in(item.to_token_stream());
                    self.paths.extend(paths.iter().filter_map(|path| absolute(path, module, children)));
                }
            }
        }
    }
}

/// Each name that a `use` brings in, with its path as written.
fn leaves(tree: &UseTree) -> Vec<(String, Vec<String>)> {
    match tree {
        UseTree::Path(parent) => {
            let prepend = |(name, path)| (name, [vec![parent.ident.to_string()], path].concat());
            leaves(&parent.tree).into_iter().map(prepend).collect()
        }
        UseTree::Group(group) => group.items.iter().flat_map(leaves).collect(),
        UseTree::Name(leaf) => vec![(leaf.ident.to_string(), vec![leaf.ident.to_string()])],
        UseTree::Rename(leaf) => vec![(leaf.rename.to_string(), vec![leaf.ident.to_string()])],
        UseTree::Glob(_) => vec![("*".to_owned(), Vec::new())],
    }
}

/// Every `a::b` in the tokens, those inside macros too. A `use` in a block is read as any other.
fn paths_in(tokens: TokenStream) -> Vec<Vec<String>> {
    let tokens: Vec<_> = tokens.into_iter().collect();
    let is_colon = |token: &TokenTree| matches!(token, TokenTree::Punct(punct) if punct.as_char() == ':');
    let mut paths: Vec<Vec<String>> = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        let follows_name = matches!(&tokens[..index], [.., TokenTree::Ident(_), a, b] if is_colon(a) && is_colon(b));
        match token {
            TokenTree::Ident(name) if follows_name => paths.last_mut().unwrap().push(name.to_string()),
            TokenTree::Ident(name) => paths.push(vec![name.to_string()]),
            TokenTree::Group(group) => {
                let prefix = if follows_name { paths.pop().unwrap() } else { Vec::new() };
                paths.extend(paths_in(group.stream()).into_iter().map(|path| [prefix.clone(), path].concat()));
            }
            TokenTree::Punct(_) | TokenTree::Literal(_) => {}
        }
    }
    paths
}

/// The path from the crate root, or `None` for one that does not start in a module of this crate.
fn absolute(path: &[String], module: &Module, children: &[String]) -> Option<Module> {
    let [first, _, ..] = path else { return None };
    if !(["crate", "self", "super"].contains(&first.as_str()) || children.contains(first)) {
        return None;
    }
    let mut absolute = module.clone();
    for segment in path {
        match segment.as_str() {
            "crate" => absolute.clear(),
            "super" => drop(absolute.pop()),
            "self" => {}
            _ => absolute.push(segment.clone()),
        }
    }
    Some(absolute)
}

fn defining_file(path: &[String], files: &BTreeMap<Module, File>) -> Module {
    let depth = (0..=path.len()).rev().find(|depth| files.contains_key(&path[..*depth])).unwrap();
    let (module, rest) = path.split_at(depth);
    match rest.first().and_then(|name| files[module].reexports.get(name)) {
        Some(origin) => defining_file(&[origin, &rest[1..]].concat(), files),
        None => module.to_vec(),
    }
}
