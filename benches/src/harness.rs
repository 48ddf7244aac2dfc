//! Running a benchmark: how long, which cases, and in which process.

use std::{
    process::Command,
    time::{Duration, Instant},
};

/// `cargo bench` passes `--bench`. `cargo test --benches` does not, and gets a brief run whose figures mean nothing.
pub fn is_brief() -> bool {
    !std::env::args().any(|argument| argument == "--bench")
}

/// `full` for a measurement, and `brief` for a run that only shows that the benchmark still works.
pub fn sized<T>(full: T, brief: T) -> T {
    if is_brief() { brief } else { full }
}

/// Whether `case` has the text in `cargo bench -- TEXT`, if that is given.
pub fn is_wanted(case: &str) -> bool {
    std::env::args().skip(1).find(|argument| !argument.starts_with("--")).is_none_or(|text| case.contains(&text))
}

/// The middle one of many measurements. Each should time both sides of a ratio, so that a noisy spell meets both.
pub fn median_of(turns: usize, measure: impl FnMut() -> f64) -> f64 {
    median(std::iter::repeat_with(measure).take(sized(turns, 1)).collect())
}

pub fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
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

/// A line of Linux's `/proc/self/status`, such as `VmRSS`, in MiB.
pub fn memory_in_mib(field: &str) -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')?.strip_suffix("kB"));
    line.unwrap().trim().parse::<f64>().unwrap() / 1024.0
}

pub struct Timing {
    pub mean: Duration,
    pub longest: Duration,
}

/// Makes one call for each key. The times include one reading of the clock.
pub fn time_calls(keys: impl Iterator<Item = u32>, mut call: impl FnMut(u32)) -> Timing {
    let (started, mut calls, mut longest) = (Instant::now(), 0, Duration::ZERO);
    let mut last_ended = started;
    for key in keys {
        call(key);
        let ended = Instant::now();
        (calls, longest, last_ended) = (calls + 1, longest.max(ended - last_ended), ended);
    }
    Timing { mean: (last_ended - started) / calls, longest }
}
