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
    for file in ["rules.rs", "durations.rs"] {
        assert!(
            read(format!("retry-macros/src/{file}")) == read(format!("retry-runtime/src/settings/{file}")),
            "copy the `{file}` that you changed over the other"
        );
    }
}

/// A package holds only its own folder, and a checkout without symlinks would put a path in place of each one.
#[test]
fn the_packages_have_true_copies_of_their_docs_and_licences() {
    let pages = ["blocks", "defaults", "functions", "matching", "options", "recovery"]
        .map(|page| (format!("docs/{page}.md"), format!("retry-macros/doc/{page}.md")));
    let licences = ["retry-macros", "retry-runtime"].into_iter().flat_map(|package| {
        ["LICENSE-APACHE", "LICENSE-MIT"].map(|name| (name.to_owned(), format!("{package}/{name}")))
    });
    for (original, copy) in pages.into_iter().chain(licences) {
        assert!(!Path::new(env!("CARGO_MANIFEST_DIR")).join(&copy).is_symlink(), "{copy} is a symlink");
        assert!(read(&original) == read(&copy), "run `cp {original} {copy}`");
    }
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

/// rustc's closing notes name the trait or function that it checked, but no headline or suggestion may.
#[test]
fn no_compile_error_tells_the_user_to_write_a_hidden_name() {
    let files =
        fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/ui/typed")).unwrap().map(|file| file.unwrap().path());
    let snapshots: Vec<_> =
        files.filter(|file| file.extension().is_some_and(|extension| extension == "stderr")).collect();
    assert!(snapshots.iter().any(|file| file.ends_with("generic_without_bounds.stderr")));
    for snapshot in snapshots {
        let text = read(&snapshot);
        // A suggestion is shown as a numbered line of the user's code.
        let is_advice = |line: &&str| line.starts_with("error") || line.trim_start().starts_with(char::is_numeric);
        for line in text.lines().filter(is_advice) {
            let mut paths = line.split("retry_runtime::").skip(1);
            let is_in_a_module = |path: &str| {
                path.split_once("::")
                    .is_some_and(|(name, _)| name.chars().all(|next| next == '_' || next.is_lowercase()))
            };
            assert!(!paths.any(is_in_a_module) && !line.contains("__retry"), "{}: {line}", snapshot.display());
        }
    }
}
