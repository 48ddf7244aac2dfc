#![deny(unused_must_use)]

#[retry_durable::retryable(durable(name = "greet"), repeatable = true)]
async fn greet() -> std::io::Result<()> {
    Ok(())
}

fn main() {
    greet();
}
