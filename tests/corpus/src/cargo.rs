//! Running cargo on a copy of a published crate.

use std::{
    fmt, fs,
    io::Write,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Diagnostic {
    pub file: String,
    pub line: usize,
    pub is_error: bool,
    message: String,
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}", self.file, self.line, self.message)
    }
}

/// The copies share one target folder, beside them.
fn cargo(folder: &Path) -> Command {
    let mut command = Command::new("cargo");
    command
        .current_dir(folder)
        .env("CARGO_TARGET_DIR", folder.with_file_name("target"))
        .env("CARGO_PROFILE_DEV_DEBUG", "0");
    command
}

/// Makes a fresh copy of a crate that depends on `runtime`, and gives its folder.
pub fn copy_crate(here: &Path, name: &str, runtime: &Path) -> Result<PathBuf> {
    let listing: Value =
        serde_json::from_slice(&cargo(here).args(["metadata", "--format-version=1"]).output()?.stdout)?;
    let mut packages = listing["packages"].as_array().into_iter().flatten();
    let manifest =
        packages.find(|package| package["name"] == name).and_then(|package| package["manifest_path"].as_str());
    let published = Path::new(manifest.with_context(|| format!("cargo has not fetched {name}"))?).with_file_name(".");

    let copy = here.join("target/crates").join(name);
    if copy.exists() {
        fs::remove_dir_all(&copy)?;
    }
    fs::create_dir_all(&copy)?;
    ensure!(Command::new("cp").arg("-R").args([&published, &copy]).status()?.success(), "cannot copy {name}");
    // The crate's own lock file may hold versions that are too old for the runtime.
    fs::write(copy.join("Cargo.lock"), "")?;
    let mut manifest = fs::OpenOptions::new().append(true).open(copy.join("Cargo.toml"))?;
    writeln!(manifest, "\n[dependencies.retry-runtime]\npath = '{}'\n\n[workspace]", runtime.display())?;
    Ok(copy)
}

/// The errors and warnings of rustc and clippy. A lint that the crate denies counts as a warning.
pub fn lint(copy: &Path) -> Result<Vec<Diagnostic>> {
    let output = cargo(copy).args(["clippy", "--lib", "--message-format=json", "--", "--cap-lints=warn"]).output()?;
    let read = |line: Value| {
        let (message, span) =
            (&line["message"], line["message"]["spans"].as_array()?.iter().find(|span| span["is_primary"] == true)?);
        // An error inside another crate's macro is blamed on the call of that macro.
        let span = std::iter::successors(Some(span), |span| span["expansion"].get("span"))
            .find(|span| span["file_name"].as_str().is_some_and(|file| file.starts_with("src")))?;
        Some(Diagnostic {
            file: span["file_name"].as_str()?.to_owned(),
            line: span["line_start"].as_u64()?.try_into().ok()?,
            is_error: message["level"] == "error",
            message: message["message"].as_str()?.to_owned(),
        })
    };
    let lines = serde_json::Deserializer::from_slice(&output.stdout).into_iter().collect::<Result<Vec<Value>, _>>()?;
    let found: Vec<_> = lines.into_iter().filter_map(read).collect();
    let is_explained = output.status.success() || found.iter().any(|found| found.is_error);
    ensure!(is_explained, "{}", String::from_utf8_lossy(&output.stderr));
    Ok(found)
}

pub fn test(copy: &Path) -> Result<()> {
    // The tests run the examples.
    for arguments in [["build", "--lib", "--examples"], ["test", "--lib", "--tests"]] {
        ensure!(cargo(copy).args(arguments).arg("--quiet").status()?.success(), "the tests of {} fail", copy.display());
    }
    Ok(())
}
