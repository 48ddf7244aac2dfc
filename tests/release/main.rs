//! What must hold of the source for a release.

mod imports;
mod layers;
mod options_and_features;

use std::{fs, path::Path};

fn read(path: impl AsRef<Path>) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display())).replace("\r\n", "\n")
}

#[test]
fn both_crates_have_the_same_rules() {
    assert!(
        read("retry-macros/src/rules.rs") == read("retry-runtime/src/settings/rules.rs"),
        "copy the `rules.rs` that you changed over the other"
    );
}

#[test]
fn every_page_of_the_manual_is_compiled_and_listed() {
    let (samples, readme) = (read("docs/samples.rs"), read("README.md"));
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/docs")).unwrap().map(|file| file.unwrap().path());
    let pages: Vec<_> = files.filter(|file| file.extension().is_some_and(|extension| extension == "md")).collect();
    assert!(!pages.is_empty());
    for page in pages {
        let name = page.file_name().unwrap().display();
        assert!(samples.contains(&format!("\"{name}\"")), "add {name} to docs/samples.rs");
        assert!(readme.contains(&format!("(docs/{name})")), "add {name} to the README's table");
    }
}

#[test]
fn the_readme_shows_a_real_compile_error() {
    let readme = read("README.md");
    let (_, rest) = readme.split_once("```text\nerror").unwrap();
    let (shown, _) = rest.split_once("```").unwrap();
    assert_eq!(format!("error{shown}"), read("tests/ui/readme.stderr").replace("tests/ui/readme.rs", "src/main.rs"));
}
