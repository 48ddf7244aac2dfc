//! Successes through one closed breaker, from one thread and from two.

use std::time::Instant;

use retry_benches::{
    contenders,
    harness::{median_of, sized},
};

fn main() {
    println!("| Through | Throughput of two threads, × that of one |\n|---|--:|");
    for contender in contenders::all().iter().filter(|contender| contender.case == "closed breaker, success") {
        let time = |threads, calls| {
            let started = Instant::now();
            std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(|| (contender.run)(calls)))));
            started.elapsed().as_secs_f64()
        };
        let calls = (16..31).map(|power| 1 << power).find(|calls| time(1, *calls) > sized(0.1, 0.0)).unwrap();
        println!("| {} | {:.2} |", contender.name, median_of(41, || 2.0 * time(1, calls) / time(2, calls)));
    }
}
