//! `cargo check` of many annotated functions, and their machine code, beside the same loops by hand.

use std::{path::Path, process::Command, time::Instant};

use retry_benches::harness::{is_brief, median_of, output_of, sized};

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

/// A check from scratch, with the dependencies already built.
fn check(project: &Path, function: fn(usize) -> String, count: usize) -> Command {
    let source = PRELUDE.to_owned() + &(0..count).map(function).collect::<String>();
    std::fs::write(project.join("lib.rs"), source).unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.arg("check").current_dir(project).env("CARGO_INCREMENTAL", "0").env_remove("CARGO_TARGET_DIR");
    cargo
}

fn seconds(mut check: Command) -> f64 {
    let started = Instant::now();
    output_of(&mut check);
    started.elapsed().as_secs_f64()
}

/// Those of rustc, with the macro inside it.
fn instructions(mut check: Command) -> f64 {
    output_of(check.env("RUSTC_WORKSPACE_WRAPPER", concat!(env!("CARGO_MANIFEST_DIR"), "/count_rustc")));
    let counts = std::fs::read_to_string(check.get_current_dir().unwrap().join("counts")).unwrap();
    counts.rsplit_once("summary:").unwrap().1.trim().parse().unwrap()
}

/// The bytes of machine code in a release build of `count` functions.
fn machine_code(project: &Path, function: fn(usize) -> String, count: usize) -> f64 {
    // A function has no code until something takes it, or polls its future.
    let user = |index| match index % 2 {
        0 => format!("pub static F{index}: fn(u32) -> Result<u32, Fault> = f{index};"),
        _ => format!(
            "pub static F{index}: fn(u32) -> Box<dyn Future<Output = Result<u32, Fault>>> = |id| Box::new(f{index}(id));"
        ),
    };
    let functions: String = (0..count).map(|index| function(index) + &user(index)).collect();
    std::fs::write(project.join("lib.rs"), PRELUDE.replace("pub fn", "#[inline(never)] pub fn") + &functions).unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["rustc", "--release", "--", "-Ccodegen-units=1", "--emit=obj=many.o"]);
    output_of(cargo.current_dir(project).env_remove("CARGO_TARGET_DIR"));
    let sections = output_of(Command::new("size").arg("-A").arg(project.join("many.o")));
    let code = sections.lines().filter(|section| section.starts_with(".text"));
    code.map(|section| section.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap()).sum()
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
    let both = |count, measure: fn(Command) -> f64| {
        [by_hand, annotated].map(|function| measure(check(project.path(), function, count)))
    };
    println!("| Functions | By hand, 10⁹ instructions | Annotated | Ratio | Ratio of times |\n|--:|--:|--:|--:|--:|");
    for &count in sized(&[20, 250][..], &[2]) {
        let [by_hand, annotated] = both(count, instructions).map(|instructions| instructions / 1e9);
        let time = median_of(5, || {
            let [by_hand, annotated] = both(count, seconds);
            annotated / by_hand
        });
        println!("| {count} | {by_hand:.2} | {annotated:.2} | {:.2} | {time:.2} |", annotated / by_hand);
    }
    // A release build of the dependencies takes a minute.
    if is_brief() {
        return;
    }
    // The difference leaves out what the functions share.
    let [by_hand, annotated] = [by_hand, annotated].map(|function| {
        (machine_code(project.path(), function, 40) - machine_code(project.path(), function, 20)) / 20.0
    });
    println!("\nBytes of machine code for each function: {by_hand:.0} by hand, {annotated:.0} annotated");
}
