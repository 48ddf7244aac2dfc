use retry_runtime::retrying;

#[derive(Debug)]
struct Fault;

async fn work() -> Result<u8, Fault> {
    Ok(1)
}

async fn not_shown() -> Result<u8, Fault> {
    retrying!(async || Ok(work().await? + 1)).await
}

async fn not_matched() -> std::io::Result<String> {
    retrying!(include = std::io::Error, async || Ok(std::fs::read_to_string("a")?)).await
}

fn not_a_result() {
    let _ = retrying!(|| 7);
}

fn main() {}
