//! Instructions, time and size for one call.

use std::{process::Command, time::Instant};

use retry_benches::{
    child_arguments,
    contenders::{self, Contender},
    output_of,
};

const CALLS: u32 = 200;

fn instructions_for(index: usize, calls: u32) -> f64 {
    let mut callgrind = Command::new("valgrind");
    callgrind.args(["--tool=callgrind", "--callgrind-out-file=/dev/null"]).arg(std::env::current_exe().unwrap());
    let report = output_of(callgrind.args(["--child", &index.to_string(), &calls.to_string()]));
    report.split_once("Collected : ").and_then(|(_, rest)| rest.lines().next()?.parse().ok()).unwrap()
}

/// The best of several runs, each long enough to time.
fn seconds_per_call(contender: &Contender) -> f64 {
    let time = |calls| {
        let started = Instant::now();
        (contender.run)(calls);
        started.elapsed().as_secs_f64()
    };
    let calls = (4..30).map(|power| 1 << power).find(|calls| time(*calls) > 0.03).unwrap();
    (0..9).map(|_| time(calls)).fold(f64::MAX, f64::min) / f64::from(calls)
}

fn main() {
    let all = contenders::all();
    if let Some(arguments) = child_arguments() {
        return (all[arguments[0].parse::<usize>().unwrap()].run)(arguments[1].parse().unwrap());
    }
    println!("| Case | Through | Instructions | Time, × the loop's | Future, bytes |\n|---|---|--:|--:|--:|");
    let mut plain = 0.0;
    for (index, contender) in all.iter().enumerate() {
        // The difference between two runs leaves out the start of the process.
        let instructions = (instructions_for(index, 3 * CALLS) - instructions_for(index, CALLS)) / f64::from(2 * CALLS);
        let seconds = seconds_per_call(contender);
        if contender.name == "plain loop" {
            plain = seconds;
        }
        let size = contender.future_bytes.map(|size| size().to_string()).unwrap_or_default();
        println!("| {} | {} | {instructions:.0} | {:.1} | {size} |", contender.case, contender.name, seconds / plain);
    }
}
