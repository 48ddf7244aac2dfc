//! Puts `#[retryable]` on every function that returns a `Result` in six published crates, and counts those that compile.
//!
//! It fails if too few do, if the attribute adds a warning, or if csv's own tests no longer pass.
//! An argument names another checkout's `retry-runtime` to measure.

mod cargo;
mod source;

use std::{collections::BTreeSet, env, fs, path::Path};

use anyhow::{Context, Result, ensure};

use crate::{cargo::Diagnostic, source::Source};

const CRATES: [&str; 6] = ["csv", "mini-redis", "tar", "tokio-postgres", "tungstenite", "ureq"];
/// One attempt is enough to rewrite the body, and leaves the crate's own tests their meaning.
const ATTRIBUTE: &str = "#[::retry_runtime::retryable(max_attempts = 1)] ";
const WRONG_ATTRIBUTE: &str = "#[::retry_runtime::retryable(max_attempts = 0)] ";
const GOAL: usize = 535;

fn main() -> Result<()> {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    let runtime = fs::canonicalize(env::args().nth(1).map_or_else(|| here.join("../../retry-runtime"), Into::into))?;
    let (mut compiled, mut total, mut new_warnings) = (0, 0, 0);
    for name in CRATES {
        let copy = cargo::copy_crate(here, name, &runtime)?;
        let known: BTreeSet<_> = cargo::lint(&copy)?.into_iter().collect();
        ensure!(!known.iter().any(|found| found.is_error), "{name} does not compile as it was published");

        // A function that a `cfg` leaves out would pass unseen. Only the others object to a wrong attribute.
        let mut sources = Source::all_in(&copy)?;
        sources.iter().try_for_each(|source| source.write(&copy, WRONG_ATTRIBUTE))?;
        let objections = cargo::lint(&copy)?;
        for source in &mut sources {
            source.keep_those_with(&objections);
        }
        total += sources.iter().map(Source::annotated).sum::<usize>();
        for warning in annotate(&copy, &mut sources)?.into_iter().filter(|found| !known.contains(found)) {
            println!("{name}: new warning at {warning}");
            new_warnings += 1;
        }
        compiled += sources.iter().map(Source::annotated).sum::<usize>();
        if name == "csv" {
            cargo::test(&copy)?;
        }
    }
    println!("{compiled} of {total} functions compile, with {new_warnings} new warnings");
    ensure!(compiled >= GOAL && new_warnings == 0, "the goal is {GOAL}, with no new warning");
    Ok(())
}

/// Takes the attribute off each function that has an error, until the crate compiles. Returns its warnings.
fn annotate(copy: &Path, sources: &mut [Source]) -> Result<Vec<Diagnostic>> {
    loop {
        sources.iter().try_for_each(|source| source.write(copy, ATTRIBUTE))?;
        let (errors, warnings): (Vec<_>, Vec<_>) = cargo::lint(copy)?.into_iter().partition(|found| found.is_error);
        let Some(first) = errors.first() else { return Ok(warnings) };
        let mut refused = None;
        for error in &errors {
            let source = sources.iter_mut().find(|source| source.path == Path::new(&error.file));
            if let Some(function) = source.and_then(|source| source.refuse_at(error.line)) {
                println!("{}: {function} at {error}", copy.file_name().unwrap_or_default().display());
                refused = Some(());
            }
        }
        refused.with_context(|| format!("no annotated function has the error at {first}"))?;
    }
}
