//! `cargo check` of many annotated functions, beside the same loops by hand.

use std::{path::Path, process::Command, time::Instant};

use retry_benches::output_of;

const PRELUDE: &str = "
    #[derive(Debug)]
    pub enum Fault { Busy, Denied }
    pub fn call(id: u32) -> Result<u32, Fault> { if id > 1 { Ok(id) } else { Err(Fault::Busy) } }
";

/// Every other function is async.
fn annotated(index: usize) -> String {
    let asyncness = ["", "async"][index % 2];
    format!(
        "#[retry_runtime::retryable(max_attempts = 3, backoff(delay = 100, multiplier = 2))]
        pub {asyncness} fn f{index}(id: u32) -> Result<u32, Fault> {{ let value = call(id)?; Ok(value + {index}) }}\n"
    )
}

fn by_hand(index: usize) -> String {
    let body = format!("{{ let value = call(id)?; Ok(value + {index}) }}");
    let (asyncness, attempt, sleep) = match index % 2 {
        0 => ("", format!("(|| {body})()"), "std::thread::sleep(delay)"),
        _ => ("async", format!("async {body}.await"), "tokio::time::sleep(delay).await"),
    };
    format!(
        "pub {asyncness} fn f{index}(id: u32) -> Result<u32, Fault> {{
            let (mut attempt, mut delay) = (1, std::time::Duration::from_millis(100));
            loop {{
                let result: Result<u32, Fault> = {attempt};
                match result {{
                    Err(_) if attempt < 3 => {{}}
                    result => return result,
                }}
                {sleep};
                attempt += 1;
                delay = (delay * 2).min(std::time::Duration::from_secs(30));
            }}
        }}\n"
    )
}

/// One check from scratch, with the dependencies already built.
fn seconds(project: &Path, function: fn(usize) -> String, count: usize) -> f64 {
    let source = PRELUDE.to_owned() + &(0..count).map(function).collect::<String>();
    std::fs::write(project.join("lib.rs"), source).unwrap();
    let started = Instant::now();
    output_of(
        Command::new(env!("CARGO"))
            .arg("check")
            .current_dir(project)
            .env("CARGO_INCREMENTAL", "0")
            .env_remove("CARGO_TARGET_DIR"),
    );
    started.elapsed().as_secs_f64()
}

fn main() {
    let project = tempfile::tempdir().unwrap();
    let manifest = format!(
        "package = {{ name = 'many', edition = '2024' }}
        lib.path = 'lib.rs'
        dependencies.retry-runtime.path = '{}/../retry-runtime'
        dependencies.tokio = {{ version = '1', features = ['time'] }}",
        env!("CARGO_MANIFEST_DIR")
    );
    std::fs::write(project.path().join("Cargo.toml"), manifest).unwrap();
    println!("| Functions | By hand, s | Annotated, s | Ratio |\n|--:|--:|--:|--:|");
    for count in [500, 1000, 2000] {
        // In turns, so that a noisy spell on the machine meets both.
        let runs: Vec<_> =
            (0..9).map(|_| [by_hand, annotated].map(|function| seconds(project.path(), function, count))).collect();
        let [by_hand, annotated] = [0, 1].map(|side| runs.iter().map(|run| run[side]).fold(f64::MAX, f64::min));
        println!("| {count} | {by_hand:.2} | {annotated:.2} | {:.2} |", annotated / by_hand);
    }
}
