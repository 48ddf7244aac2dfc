//! The instructions and the time of one call, for each of several ways to make it.

use std::{process::Command, time::Instant};

use crate::harness::{child_arguments, is_brief, is_wanted, median_of, output_of, sized};

/// One way to make a call.
pub struct Contender {
    pub case: &'static str,
    pub name: &'static str,
    /// Makes this many calls.
    pub run: fn(u32),
    /// The size of an async one's future.
    pub future_bytes: Option<fn() -> usize>,
}

/// Prints a row for each contender. The first of each case is the baseline for the others.
pub fn compare(all: &[Contender]) {
    if let Some(arguments) = child_arguments() {
        return (all[arguments[0].parse::<usize>().unwrap()].run)(arguments[1].parse().unwrap());
    }
    println!("| Case | Through | Instructions | Over the first | Time, × the first's | Future, bytes |");
    println!("|---|---|--:|--:|--:|--:|");
    let mut first = None;
    for (index, contender) in all.iter().enumerate().filter(|(_, contender)| is_wanted(contender.case)) {
        let instructions = if is_brief() && index > 0 { f64::NAN } else { instructions_per_call(index) };
        first.take_if(|(first, _): &mut (&Contender, f64)| first.case != contender.case);
        let (baseline, baseline_instructions) = *first.get_or_insert((contender, instructions));
        let (seconds, baseline_seconds) = (stopwatch(contender), stopwatch(baseline));
        let time = median_of(41, || seconds() / baseline_seconds());
        let size = contender.future_bytes.map(|size| size().to_string()).unwrap_or_default();
        let (Contender { case, name, .. }, added) = (contender, instructions - baseline_instructions);
        println!("| {case} | {name} | {instructions:.0} | {added:.0} | {time:.2} | {size} |");
    }
}

/// The difference between two runs leaves out the start of the process, and whatever the first calls set up.
fn instructions_per_call(index: usize) -> f64 {
    const CALLS: u32 = 2000;
    let count = |calls: u32| -> f64 {
        let mut callgrind = Command::new("valgrind");
        callgrind.args(["--tool=callgrind", "--callgrind-out-file=/dev/null"]).arg(std::env::current_exe().unwrap());
        let report = output_of(callgrind.args(["--child", &index.to_string(), &calls.to_string()]));
        report.split_once("Collected : ").and_then(|(_, rest)| rest.lines().next()?.parse().ok()).unwrap()
    };
    let calls = sized(CALLS, 1);
    (count(2 * calls) - count(calls)) / f64::from(calls)
}

/// Times one run of `contender`, long enough to time, and gives the seconds for each call.
fn stopwatch(contender: &Contender) -> impl Fn() -> f64 {
    let time = |calls| {
        let started = Instant::now();
        (contender.run)(calls);
        started.elapsed().as_secs_f64()
    };
    let calls = (4..30).map(|power| 1 << power).find(|calls| time(*calls) > sized(0.01, 0.0)).unwrap();
    move || time(calls) / f64::from(calls)
}
