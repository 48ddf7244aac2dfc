//! A PostgreSQL server of the test's own, on a socket in a temporary folder. It needs Debian's `postgresql`.

#![allow(dead_code, reason = "each test program uses a part of it")]

use std::{
    fs::{self, Permissions},
    io::Write,
    os::unix::{
        fs::{MetadataExt, PermissionsExt},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{LazyLock, Mutex},
    time::Duration,
};

use sqlx::Connection;

/// The server refuses to run as root, which runs it as this user.
const NOBODY: u32 = 65534;

pub struct Database {
    process: Mutex<Option<Child>>,
    folder: tempfile::TempDir,
}

impl Database {
    pub async fn start() -> Self {
        // `initdb` is slow, so it runs once, and each database unpacks what it has made.
        static EMPTY: LazyLock<Vec<u8>> = LazyLock::new(|| {
            let first = Database::unstarted();
            succeed(first.command("initdb").args(["--no-sync", "--no-locale", "--auth=trust", "--username=bank"]));
            succeed(first.unprivileged("tar".as_ref()).args(["-c", "data"]))
        });
        let this = Self::unstarted();
        let mut unpacking = this.unprivileged("tar".as_ref()).arg("-x").stdin(Stdio::piped()).spawn().unwrap();
        unpacking.stdin.take().unwrap().write_all(&EMPTY).unwrap();
        assert!(unpacking.wait().unwrap().success());
        this.restart().await;
        this
    }

    /// A standby that follows this server.
    pub async fn standby(&self) -> Self {
        let primary = format!("--dbname={}", self.url());
        let standby = Self::unstarted();
        succeed(standby.command("pg_basebackup").args([
            "--no-sync",
            "--checkpoint=fast",
            "-R",
            "--pgdata=data",
            &primary,
        ]));
        standby.restart().await;
        standby
    }

    fn unstarted() -> Self {
        let this = Self { process: Mutex::default(), folder: tempfile::tempdir().unwrap() };
        fs::set_permissions(&this.folder, Permissions::from_mode(0o777)).unwrap();
        this
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn url(&self) -> String {
        format!("postgres:///postgres?user=bank&host={}", self.folder.path().display())
    }

    pub fn socket(&self) -> PathBuf {
        self.folder.path().join(".s.PGSQL.5432")
    }

    /// Stops a server that is running as a crash would, so that it recovers from its log.
    pub async fn restart(&self) {
        self.crash();
        let mut server = self.command("postgres");
        server
            .args(["--listen_addresses=", "--port=5432", "--fsync=off", "--deadlock_timeout=20ms", "-k"])
            .arg(self.folder.path());
        *self.process.lock().unwrap() = Some(server.stderr(Stdio::null()).spawn().unwrap());
        for _ in 0..6000 {
            if sqlx::PgConnection::connect(&self.url()).await.is_ok() {
                return;
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        panic!("the server has not started");
    }

    pub fn crash(&self) {
        if let Some(mut process) = self.process.lock().unwrap().take() {
            Command::new("sh").args(["-c", &format!("kill -QUIT {}", process.id())]).status().unwrap();
            process.wait().unwrap();
        }
    }

    fn command(&self, program: &str) -> Command {
        let versions =
            fs::read_dir("/usr/lib/postgresql").expect("install postgresql").map(|entry| entry.unwrap().path());
        self.unprivileged(&versions.max().unwrap().join("bin").join(program))
    }

    /// A command in the server's folder, as the server's user.
    pub fn unprivileged(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.folder).env("PGDATA", self.folder.path().join("data"));
        if fs::metadata(&self.folder).unwrap().uid() == 0 {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

/// Runs a command, and gives what it has printed.
fn succeed(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

impl Drop for Database {
    fn drop(&mut self) {
        self.crash();
    }
}
