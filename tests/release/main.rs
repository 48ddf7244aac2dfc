//! What must hold of the source for a release.

mod imports;
mod layers;
mod manual;
mod options;

use std::{
    fs,
    path::{Path, PathBuf},
};

fn in_checkout(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn read(path: impl AsRef<Path>) -> String {
    let path = in_checkout(path);
    fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display())).replace("\r\n", "\n")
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
