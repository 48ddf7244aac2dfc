use retry_runtime::{enable_retry, recover, retryable};

#[retryable]
struct Client;

#[retryable]
impl Client {}

#[recover]
const FALLBACK: u8 = 0;

#[enable_retry]
fn alone() {}

fn main() {
    let _ = (Client, FALLBACK, alone());
}
