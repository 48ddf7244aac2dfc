use std::io;

use retry_runtime::{enable_retry, retryable};

#[retryable(timeout = seconds)]
fn has_no_unit(seconds: u64) -> io::Result<()> {
    Ok(())
}

#[retryable(until = |state| *state == "done")]
fn cannot_say_not_ready() -> Result<&'static str, String> {
    Ok("pending")
}

#[enable_retry]
mod db {
    use retry_runtime::{recover, retryable};

    #[retryable]
    pub fn ping() -> std::io::Result<()> {
        Ok(())
    }

    #[retryable]
    pub fn save(_row: impl std::fmt::Display) -> std::io::Result<()> {
        Ok(())
    }

    #[recover]
    fn ignore(_: std::io::Error) {}
}

fn main() {}
