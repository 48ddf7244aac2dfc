//! Peak memory while many tasks back off at once.

use std::{process::Command, sync::LazyLock, time::Duration};

use backon::Retryable;
use retry_benches::{
    Answer, Busy,
    harness::{child_arguments, memory_in_mib, output_of, sized},
    runtime,
};
use retry_runtime::{Backoff, RetryTemplate, retryable};

const WAIT: Duration = Duration::from_hours(1);

#[allow(clippy::unused_async, reason = "the smallest async operation")]
async fn fail() -> Answer {
    Err(Busy)
}

async fn plain_loop() -> Answer {
    for _ in 1..3 {
        match fail().await {
            Err(Busy) => tokio::time::sleep(WAIT).await,
            answer => return answer,
        }
    }
    fail().await
}

#[retryable(backoff(delay = "1h"))]
async fn annotated() -> Answer {
    fail().await
}

static TEMPLATE: LazyLock<RetryTemplate> =
    LazyLock::new(|| RetryTemplate::builder().backoff(Backoff::fixed().delay(WAIT)).build().unwrap());

type Spawn = fn() -> tokio::task::JoinHandle<Answer>;

const CONTENDERS: [(&str, Spawn); 6] = [
    ("plain loop", || tokio::spawn(plain_loop())),
    ("attribute", || tokio::spawn(annotated())),
    ("template", || tokio::spawn(TEMPLATE.execute_async(fail))),
    ("backon", || tokio::spawn(fail.retry(backon::ConstantBuilder::default().with_delay(WAIT)))),
    ("tokio-retry", || {
        tokio::spawn(tokio_retry::Retry::start(tokio_retry::strategy::FixedInterval::new(WAIT).take(2), fail))
    }),
    ("tryhard", || tokio::spawn(tryhard::retry_fn(fail).retries(2).fixed_backoff(WAIT))),
];

/// Runs until every task is in its first wait, and prints the process's peak in MiB.
fn child(spawn: Spawn, tasks: u32) {
    runtime().block_on(async {
        (0..tasks).for_each(|_| drop(spawn()));
        tokio::spawn(async {}).await.unwrap();
        println!("{}", memory_in_mib("VmHWM"));
    });
}

fn main() {
    if let Some(arguments) = child_arguments() {
        return child(CONTENDERS[arguments[0].parse::<usize>().unwrap()].1, arguments[1].parse().unwrap());
    }
    println!("| Through | 100,000 tasks, MiB | 1,000,000 tasks, MiB |\n|---|--:|--:|");
    for (index, (name, _)) in CONTENDERS.iter().enumerate() {
        let [few, many] = sized(["100000", "1000000"], ["1", "10"]).map(|tasks| {
            let peak =
                output_of(Command::new(std::env::current_exe().unwrap()).args(["--child", &index.to_string(), tasks]));
            peak.trim().parse::<f64>().unwrap()
        });
        println!("| {name} | {few:.1} | {many:.1} |");
    }
}
