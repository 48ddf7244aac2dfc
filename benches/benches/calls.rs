//! Instructions, time and size for one call.

use std::{process::Command, time::Instant};

use retry_benches::{
    child_arguments,
    contenders::{self, Contender},
    median_of_turns, output_of,
};

const CALLS: u32 = 200;

fn instructions_for(index: usize, calls: u32) -> f64 {
    let mut callgrind = Command::new("valgrind");
    callgrind.args(["--tool=callgrind", "--callgrind-out-file=/dev/null"]).arg(std::env::current_exe().unwrap());
    let report = output_of(callgrind.args(["--child", &index.to_string(), &calls.to_string()]));
    report.split_once("Collected : ").and_then(|(_, rest)| rest.lines().next()?.parse().ok()).unwrap()
}

/// Times one run of `contender`, long enough to time, and gives the seconds for each call.
fn stopwatch(contender: &Contender) -> impl Fn() -> f64 {
    let time = |calls| {
        let started = Instant::now();
        (contender.run)(calls);
        started.elapsed().as_secs_f64()
    };
    let calls = (4..30).map(|power| 1 << power).find(|calls| time(*calls) > 0.01).unwrap();
    move || time(calls) / f64::from(calls)
}

fn main() {
    let all = contenders::all();
    if let Some(arguments) = child_arguments() {
        return (all[arguments[0].parse::<usize>().unwrap()].run)(arguments[1].parse().unwrap());
    }
    println!("| Case | Through | Instructions | Time, × the loop's | Future, bytes |\n|---|---|--:|--:|--:|");
    for (index, contender) in all.iter().enumerate() {
        // The difference between two runs leaves out the start of the process.
        let instructions = (instructions_for(index, 3 * CALLS) - instructions_for(index, CALLS)) / f64::from(2 * CALLS);
        let plain = all.iter().find(|plain| plain.case == contender.case).unwrap();
        let (seconds, plain_seconds) = (stopwatch(contender), stopwatch(plain));
        let time = median_of_turns(|| seconds() / plain_seconds());
        let size = contender.future_bytes.map(|size| size().to_string()).unwrap_or_default();
        println!("| {} | {} | {instructions:.0} | {time:.1} | {size} |", contender.case, contender.name);
    }
}
