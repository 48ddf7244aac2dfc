//! A PostgreSQL server of the test's own, on a socket in a temporary folder. It needs Debian's `postgresql`.

use std::{
    fs::{self, Permissions},
    os::unix::{
        fs::{MetadataExt, PermissionsExt},
        process::CommandExt,
    },
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::Mutex,
};

use sqlx::Connection;

use crate::ms;

/// The server refuses to run as root, which runs it as this user.
const NOBODY: u32 = 65534;

pub struct Database {
    process: Mutex<Option<Child>>,
    folder: tempfile::TempDir,
}

impl Database {
    pub async fn start() -> Self {
        let this = Self { process: Mutex::default(), folder: tempfile::tempdir().unwrap() };
        fs::set_permissions(&this.folder, Permissions::from_mode(0o777)).unwrap();
        let made =
            this.command("initdb").args(["--no-sync", "--no-locale", "--auth=trust", "--username=bank"]).output();
        assert!(made.as_ref().unwrap().status.success(), "{made:?}");
        this.restart().await;
        this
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
            tokio::time::sleep(ms(10)).await;
        }
        panic!("the server has not started");
    }

    fn crash(&self) {
        if let Some(mut process) = self.process.lock().unwrap().take() {
            Command::new("sh").args(["-c", &format!("kill -QUIT {}", process.id())]).status().unwrap();
            process.wait().unwrap();
        }
    }

    fn command(&self, program: &str) -> Command {
        let versions =
            fs::read_dir("/usr/lib/postgresql").expect("install postgresql").map(|entry| entry.unwrap().path());
        let mut command = Command::new(versions.max().unwrap().join("bin").join(program));
        command.current_dir(&self.folder).env("PGDATA", self.folder.path().join("data"));
        if fs::metadata(&self.folder).unwrap().uid() == 0 {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.crash();
    }
}
