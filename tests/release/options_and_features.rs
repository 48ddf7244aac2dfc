//! The listing of the attribute's options and the features, which are public API too.

use std::fmt::Write;

use crate::read;

const LISTING: &str = "tests/release/options_and_features.txt";

#[test]
fn they_are_as_listed() {
    let listing = features() + &options();
    if std::env::var_os("UPDATE_API").is_some() {
        std::fs::write(LISTING, &listing).unwrap();
    }
    assert!(
        listing == read(LISTING),
        "the options or features have changed: run this test with UPDATE_API=1, and check that the diff of {LISTING} only adds"
    );
}

fn features() -> String {
    let manifest: toml::Table = read("retry-runtime/Cargo.toml").parse().unwrap();
    let features = manifest["features"].as_table().unwrap();
    let names: Vec<_> = features.keys().filter(|name| *name != "default").map(String::as_str).collect();
    format!("features: {}\ndefault: {}\n", names.join(", "), features["default"])
}

/// The attribute's options, from the table that its parser is made from.
fn options() -> String {
    let source = read("retry-macros/src/options/keys.rs");
    let (_, table) = source.split_once("\nkeys! {").unwrap();
    let first_string = |text: &str| text.split('"').nth(1).unwrap().to_owned();
    let mut listing = String::new();
    for list in table.split("Key in ").skip(1) {
        let keys: Vec<_> = list.split(" => ").skip(1).map(first_string).collect();
        writeln!(listing, "{}({})", first_string(list), keys.join(", ")).unwrap();
    }
    listing
}
