//! A `redis-server` of the test's own.

#![allow(dead_code, reason = "each test program uses a part of it")]

use std::{
    net::{TcpListener, TcpStream},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use retry_runtime::{idempotency::RedisStore, redis};

/// A killed server keeps its writes without `fsync`, which would only make the tests wait for the disk.
const STORAGE: &str = "save \"\"\nappendonly yes\nappendfsync no\nrepl-diskless-sync-delay 0";

pub struct Server {
    pub port: u16,
    process: Child,
    directory: tempfile::TempDir,
    is_sentinel: bool,
}

pub fn store_at(url: &str) -> RedisStore {
    RedisStore::new(redis::Client::open(url).unwrap())
}

/// A port that is free, as is the one for a cluster's bus. Both lie below those that the system hands out, so a
/// server that restarts gets them back.
pub fn free_port() -> u16 {
    let is_free = |port| TcpListener::bind(("127.0.0.1", port)).is_ok();
    std::iter::repeat_with(|| rand::random_range(11_000..20_000))
        .find(|&port| is_free(port) && is_free(port + 10_000))
        .unwrap()
}

/// Polls for something that is sure to come, and fails the test if it has not after a minute.
#[track_caller]
pub fn wait_until(what: &str, mut has_come: impl FnMut() -> bool) {
    let started = Instant::now();
    while !has_come() {
        assert!(started.elapsed() < Duration::from_mins(1), "still waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

impl Server {
    pub fn start() -> Self {
        Self::with("")
    }

    /// A server with these lines in its configuration, where `{port}` stands for its port.
    pub fn with(settings: &str) -> Self {
        // Another test can take the port between its being found free and the server's binding it.
        (0..5)
            .find_map(|_| {
                let (port, directory) = (free_port(), tempfile::tempdir().unwrap());
                let is_sentinel = settings.starts_with("sentinel");
                let storage = if is_sentinel { "" } else { STORAGE };
                let config = format!("bind 127.0.0.1\nport {{port}}\n{storage}\n{settings}\n");
                std::fs::write(directory.path().join("config"), config.replace("{port}", &port.to_string())).unwrap();
                launch(port, &directory, is_sentinel).map(|process| Self { port, process, directory, is_sentinel })
            })
            .expect("redis-server keeps exiting at its start")
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub fn store(&self) -> RedisStore {
        store_at(&self.url())
    }

    #[track_caller]
    pub fn command<T: redis::FromRedisValue>(&self, words: &[&str]) -> T {
        redis::cmd(words[0])
            .arg(&words[1..])
            .query(&mut redis::Client::open(self.url()).unwrap().get_connection().unwrap())
            .unwrap()
    }

    /// How many of the server's replicas are in step with it.
    pub fn replicas_online(&self) -> usize {
        self.command::<String>(&["INFO", "replication"]).matches("state=online").count()
    }

    pub fn is_primary(&self) -> bool {
        self.command::<String>(&["INFO", "replication"]).contains("role:master")
    }

    /// Sends a signal, such as `STOP` to freeze the server and `CONT` to thaw it.
    pub fn signal(&self, name: &str) {
        assert!(
            Command::new("sh").args(["-c", &format!("kill -{name} {}", self.process.id())]).status().unwrap().success()
        );
    }

    pub fn kill(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }

    /// It comes back with what it has written to its files.
    pub fn restart(&mut self) {
        self.kill();
        self.process = launch(self.port, &self.directory, self.is_sentinel).expect("the port has been taken");
    }
}

fn launch(port: u16, directory: &tempfile::TempDir, is_sentinel: bool) -> Option<Child> {
    let log = directory.path().join("log");
    let mut process = Command::new("redis-server")
        .arg("./config")
        .args(is_sentinel.then_some("--sentinel"))
        .current_dir(directory)
        .stdin(Stdio::null())
        .stdout(std::fs::File::create(&log).unwrap())
        .spawn()
        .unwrap_or_else(|error| {
            panic!("the Redis tests need `redis-server` on the PATH (on Debian: apt-get install redis-server): {error}")
        });
    let ready = if is_sentinel { "+monitor" } else { "Ready to accept connections" };
    while process.try_wait().unwrap().is_none() {
        if std::fs::read_to_string(&log).unwrap().contains(ready) && TcpStream::connect(("127.0.0.1", port)).is_ok() {
            return Some(process);
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    None
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}
