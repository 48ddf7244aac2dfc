//! The same work through a plain loop, through retry-runtime, and through its peers.

pub mod contenders;

use std::{cell::Cell, process::Command};

#[derive(Debug, PartialEq)]
pub struct Busy;

impl std::fmt::Display for Busy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("busy")
    }
}

impl std::error::Error for Busy {}

impl From<retry_runtime::RetryError> for Busy {
    fn from(_: retry_runtime::RetryError) -> Self {
        Self
    }
}

pub type Answer = Result<u32, Busy>;

/// Fails a number of times before each success.
pub struct Service {
    failures: u32,
    failed: Cell<u32>,
}

impl Service {
    pub fn failing(failures: u32) -> Self {
        Self { failures: std::hint::black_box(failures), failed: Cell::new(0) }
    }

    #[inline(never)]
    pub fn call(&self) -> Answer {
        let failed = self.failed.get();
        self.failed.set(if failed < self.failures { failed + 1 } else { 0 });
        if failed < self.failures { Err(Busy) } else { Ok(failed) }
    }

    #[allow(clippy::unused_async, reason = "the smallest async operation")]
    pub async fn call_async(&self) -> Answer {
        self.call()
    }
}

pub fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap()
}

/// `ratio` times both of its sides, so that a noisy spell on the machine meets both.
pub fn median_of_turns(ratio: impl Fn() -> f64) -> f64 {
    let mut ratios: Vec<_> = (0..41).map(|_| ratio()).collect();
    ratios.sort_by(f64::total_cmp);
    ratios[ratios.len() / 2]
}

/// The arguments after `--child`, in a benchmark that has run itself again.
pub fn child_arguments() -> Option<Vec<String>> {
    let mut arguments = std::env::args().skip(1);
    (arguments.next()? == "--child").then(|| arguments.collect())
}

/// All that a command prints. It must succeed.
pub fn output_of(command: &mut Command) -> String {
    let output =
        command.output().unwrap_or_else(|error| panic!("cannot run {}: {error}", command.get_program().display()));
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{command:?}: {text}");
    text
}
