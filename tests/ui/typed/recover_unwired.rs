// A case must fail for trybuild to compare its warnings, and it allows dead code unless told otherwise.
#![deny(unused_must_use)]
#![warn(dead_code)]

use retry_runtime::{recover, retryable};

#[retryable]
fn pay() -> Result<(), ()> {
    Err(())
}

#[recover]
fn park() {}

struct Bank;

impl Bank {
    #[recover]
    fn park(&self) {}
}

fn main() {
    let _ = Bank;
    pay();
}
