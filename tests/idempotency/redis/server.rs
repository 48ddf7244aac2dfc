//! A `redis-server` of the test's own.

use std::{
    net::{TcpListener, TcpStream},
    process::{Child, Command, Stdio},
    time::Duration,
};

use retry_runtime::idempotency::RedisStore;

pub struct Server {
    pub port: u16,
    process: Child,
    directory: tempfile::TempDir,
}

pub fn store_at(url: &str) -> RedisStore {
    RedisStore::new(redis::Client::open(url).unwrap())
}

impl Server {
    pub fn start() -> Self {
        // Another test can take the port between its being found free and the server's binding it.
        (0..5)
            .find_map(|_| {
                let (port, directory) = (
                    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port(),
                    tempfile::tempdir().unwrap(),
                );
                launch(port, &directory).map(|process| Self { port, process, directory })
            })
            .expect("redis-server keeps exiting at its start")
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub fn store(&self) -> RedisStore {
        store_at(&self.url())
    }

    pub fn command<T: redis::FromRedisValue>(&self, words: &[&str]) -> T {
        redis::cmd(words[0])
            .arg(&words[1..])
            .query(&mut redis::Client::open(self.url()).unwrap().get_connection().unwrap())
            .unwrap()
    }

    pub fn kill(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }

    /// It comes back with what was last saved.
    pub fn restart(&mut self) {
        self.kill();
        self.process = launch(self.port, &self.directory).expect("the port has been taken");
    }
}

fn launch(port: u16, directory: &tempfile::TempDir) -> Option<Child> {
    let log = directory.path().join("log");
    let mut process = Command::new("redis-server")
        .args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""])
        .current_dir(directory)
        .stdin(Stdio::null())
        .stdout(std::fs::File::create(&log).unwrap())
        .spawn()
        .unwrap_or_else(|error| {
            panic!("the Redis tests need `redis-server` on the PATH (on Debian: apt-get install redis-server): {error}")
        });
    while process.try_wait().unwrap().is_none() {
        if std::fs::read_to_string(&log).unwrap().contains("Ready to accept connections")
            && TcpStream::connect(("127.0.0.1", port)).is_ok()
        {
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
