//! Signing a contract in sync code, and raising an alert when the signing service stays away.

use std::{fs, io, path::Path};

use retry_examples::Narrator;
use retry_runtime::{recover, retryable};

#[derive(Debug, PartialEq)]
enum Status {
    Signed(String),
    Alerted(String),
}

/// The signing service drops a seal into the shared folder while it is up.
#[retryable(include = io::ErrorKind::NotFound, backoff(delay = "200ms", multiplier = 2), listeners = [Narrator], recover = alert)]
fn sign(contract: &str, folder: &Path) -> io::Result<Status> {
    let seal = fs::read_to_string(folder.join("seal"))?;
    Ok(Status::Signed(format!("{contract}, {seal}")))
}

#[recover(io::ErrorKind::NotFound)]
fn alert(error: &io::Error, contract: &str) -> Status {
    Status::Alerted(format!("{contract} must be signed by hand: {}", error.kind()))
}

fn run() -> io::Result<[Status; 2]> {
    let folder = tempfile::tempdir()?;
    println!("while the service is away");
    let unsigned = sign("lease 17", folder.path())?;
    println!("  {unsigned:?}\nonce it is back");
    fs::write(folder.path().join("seal"), "sealed")?;
    let signed = sign("lease 18", folder.path())?;
    println!("  {signed:?}");
    Ok([unsigned, signed])
}

fn main() -> io::Result<()> {
    run().map(drop)
}

#[test]
fn it_alerts_and_then_signs() {
    let clock = retry_runtime::test_util::VirtualClock::new();
    let expected = [
        Status::Alerted("lease 17 must be signed by hand: entity not found".into()),
        Status::Signed("lease 18, sealed".into()),
    ];
    assert_eq!((clock.run(run).unwrap(), clock.elapsed().as_millis()), (expected, 600));
}
