//! Imports go one way: down the layers that `docs/architecture.md` draws, and in no circle among files.

use crate::{
    imports::{self, Imports, Module},
    read,
};

const CRATES: [&str; 6] = [
    "retry-options",
    "retry-runtime",
    "retry-macros",
    "integrations/retry-http",
    "integrations/retry-sqlx",
    "integrations/retry-durable",
];

/// The top-level modules in a crate's diagram, one layer to a row, the highest first.
fn layers(name: &str) -> Vec<Vec<String>> {
    let page = read("docs/architecture.md");
    let (_, diagram) = page.split_once(&format!("```text\n{name}/src\n")).unwrap();
    let (diagram, _) = diagram.split_once("```").unwrap();
    let rows = diagram.lines().filter_map(|line| line.split('│').nth(1));
    rows.map(|row| row.split_whitespace().map(str::to_owned).collect()).collect()
}

#[test]
fn a_module_imports_only_from_the_layers_below_it() {
    for name in CRATES {
        let (layers, imports) = (layers(name), imports::of_crate(&format!("{name}/src")));
        let height = |module: &String| {
            let layer = layers.iter().rev().position(|layer| layer.contains(module));
            layer.unwrap_or_else(|| panic!("add `{module}` to the diagram of {name} in docs/architecture.md"))
        };
        for drawn in layers.iter().flatten() {
            assert!(imports.contains_key(std::slice::from_ref(drawn)), "{name} has no module `{drawn}`");
        }
        // The crate root is above them all, and unit tests may import anything.
        for (file, sources) in imports.iter().filter(|(file, _)| file.first().is_some_and(|top| top != "tests")) {
            let own_height = height(&file[0]);
            for source in sources.iter().filter(|source| source.first().is_some_and(|top| *top != file[0])) {
                let (file, from) = (file.join("::"), &source[0]);
                assert!(height(from) < own_height, "in {name}, `{file}` imports from `{from}`, which is not below it");
            }
        }
    }
}

#[test]
fn no_files_import_from_each_other_in_a_circle() {
    for name in CRATES {
        let imports = imports::of_crate(&format!("{name}/src"));
        assert!(imports.values().any(|sources| !sources.is_empty()), "no import was read in {name}");
        let circle = find_circle(imports).map(|files| files.iter().map(|file| file.join("::")).collect::<Vec<_>>());
        assert_eq!(circle, None, "in {name}, each of these imports from the next, and the last from the first");
    }
}

fn find_circle(mut imports: Imports) -> Option<Vec<Module>> {
    // Removing each file whose imports have all been removed leaves only those that lead into a circle.
    let is_free = |file: &&Module, imports: &Imports| imports[*file].iter().all(|source| !imports.contains_key(source));
    while let Some(free) = imports.keys().find(|file| is_free(file, &imports)).cloned() {
        imports.remove(&free);
    }
    let mut walk = vec![imports.keys().next()?];
    loop {
        let next = imports[*walk.last()?].iter().find(|source| imports.contains_key(*source))?;
        if let Some(start) = walk.iter().position(|file| *file == next) {
            return Some(walk.drain(start..).cloned().collect());
        }
        walk.push(next);
    }
}
