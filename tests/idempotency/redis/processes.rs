//! Real processes. Each test runs itself again as its children.

use std::{
    io::{BufRead, BufReader, Lines},
    process::{Child, ChildStdout, Command, Stdio},
    time::Duration,
};

use retry_runtime::{idempotency::RedisStore, retryable};

use super::{Server, server::store_at};
use crate::support::{IN_PROGRESS, LEASE, PayError};

const URL: &str = "RETRY_TEST_CHILD_OF";
/// Tells a child's own lines from the test harness's.
const SAYS: &str = "child says: ";

#[retryable(max_attempts = 1, keep = body, idempotent(key = key, store = store, name = "pay", lease = lease, wait = wait, fingerprint = None), repeatable = true)]
fn pay(
    store: &RedisStore,
    key: u32,
    (lease, wait): (Duration, Duration),
    mut body: impl FnMut() -> Result<u32, PayError>,
) -> Result<u32, PayError> {
    body()
}

const AT_ONCE: (Duration, Duration) = (LEASE, Duration::ZERO);
const PATIENTLY: (Duration, Duration) = (Duration::from_mins(1), Duration::from_mins(1));

struct Process {
    child: Child,
    output: Lines<BufReader<ChildStdout>>,
}

impl Process {
    fn spawn(server: &Server) -> Self {
        let test = std::thread::current().name().unwrap().to_owned();
        let mut command = Command::new(std::env::current_exe().unwrap());
        let mut child = command
            .args([&test, "--exact", "--nocapture"])
            .env(URL, server.url())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        Self { output: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    fn hear(&mut self) -> String {
        self.output.find_map(|line| Some(line.unwrap().split_once(SAYS)?.1.to_owned())).expect("the child has exited")
    }

    fn let_go(&mut self) {
        self.child.stdin = None;
    }

    fn signal(&self, name: &str) {
        assert!(
            Command::new("sh").args(["-c", &format!("kill -{name} {}", self.child.id())]).status().unwrap().success()
        );
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

/// Says that it is ready, and waits to be let go.
fn hold() {
    println!("{SAYS}ready");
    assert!(std::io::stdin().lines().next().is_none());
}

#[test]
fn four_processes_over_a_thousand_keys_make_a_thousand_side_effects() {
    if let Ok(url) = std::env::var(URL) {
        let (store, mut counter) = (store_at(&url), redis::Client::open(url).unwrap().get_connection().unwrap());
        hold();
        let mut charge = || Ok(redis::cmd("INCR").arg("charges").query(&mut counter).unwrap());
        return println!(
            "{SAYS}{:?}",
            (0..1000).map(|key| pay(&store, key, PATIENTLY, &mut charge).unwrap()).collect::<Vec<_>>()
        );
    }
    let server = Server::start();
    let mut processes = [(); 4].map(|()| Process::spawn(&server));
    assert_eq!(processes.each_mut().map(Process::hear), ["ready"; 4]);
    processes.iter_mut().for_each(Process::let_go);
    let in_order = format!("{:?}", (1..=1000).collect::<Vec<_>>());
    assert_eq!(processes.each_mut().map(Process::hear), [in_order.as_str(); 4]);
    assert_eq!(server.command::<u32>(&["GET", "charges"]), 1000);
}

#[test]
fn a_killed_holders_claim_stands_until_its_lease_ends() {
    if let Ok(url) = std::env::var(URL) {
        return assert!(pay(&store_at(&url), 1, AT_ONCE, || (hold(), Ok(1)).1).is_ok());
    }
    let server = Server::start();
    let mut holder = Process::spawn(&server);
    assert_eq!(holder.hear(), "ready");
    holder.signal("KILL");
    assert_eq!([AT_ONCE, PATIENTLY].map(|times| pay(&server.store(), 1, times, || Ok(2))), [Err(IN_PROGRESS), Ok(2)]);
}

fn outlive_a_pause(ending: &Result<u32, PayError>) {
    if let Ok(url) = std::env::var(URL) {
        return println!("{SAYS}{:?}", pay(&store_at(&url), 1, AT_ONCE, || (hold(), ending.clone()).1));
    }
    let server = Server::start();
    let (store, mut paused) = (server.store(), Process::spawn(&server));
    assert_eq!(paused.hear(), "ready");
    paused.signal("STOP");
    let successor = pay(&store, 1, PATIENTLY, || {
        paused.signal("CONT");
        paused.let_go();
        assert_eq!(paused.hear(), format!("{ending:?}"), "it still gets its own result");
        assert_eq!(pay(&store, 1, AT_ONCE, || Ok(3)), Err(IN_PROGRESS));
        Ok(2)
    });
    assert_eq!([successor, pay(&store, 1, AT_ONCE, || Ok(3))], [Ok(2), Ok(2)]);
}

#[test]
fn a_holder_paused_past_its_lease_does_not_overwrite_its_successor() {
    outlive_a_pause(&Ok(1));
}

#[test]
fn a_holder_paused_past_its_lease_does_not_release_its_successor() {
    outlive_a_pause(&Err(PayError::Declined));
}
