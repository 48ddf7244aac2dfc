//! Workers in processes of their own. A test runs itself again as each, and they share a file of notes.

use std::{
    fs::{self, File, OpenOptions},
    io::Write,
    process::{Child, Command, Stdio},
    sync::Arc,
    time::{Duration, SystemTime},
};

use retry_durable::{Jobs, Worker};
use sqlx::Pool;

use super::{Db, Site};

/// The role of a worker, the path of the notes, and the URL of the database.
const SETTINGS: &str = "RETRY_TEST_WORKER";

pub struct Notebook(File);

impl Notebook {
    /// A line is one write, so those of several processes do not mix.
    pub fn add(&self, note: &str) {
        (&self.0).write_all(format!("{} {note}\n", now().as_millis()).as_bytes()).unwrap();
    }
}

pub fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap()
}

/// In a worker's process, runs the worker that `equip` makes for its role until the process is killed.
pub async fn run_if_worker(equip: impl FnOnce(Worker, &str, Arc<Notebook>) -> Worker) {
    let Ok(settings) = std::env::var(SETTINGS) else { return };
    let [role, notes, url] = settings.splitn(3, '\n').collect::<Vec<_>>()[..] else { panic!("{settings}") };
    let notebook = Arc::new(Notebook(OpenOptions::new().append(true).open(notes).unwrap()));
    let worker = Jobs::new(Pool::<Db>::connect(url).await.unwrap()).worker();
    equip(worker, role, notebook).run(std::future::pending::<()>()).await.unwrap();
}

pub struct Workshop {
    pub site: Site,
    notes: tempfile::NamedTempFile,
    test: String,
}

pub struct Process(Child);

impl Workshop {
    pub async fn open() -> Self {
        let test = std::thread::current().name().unwrap().to_owned();
        Self { site: Site::open().await, notes: tempfile::NamedTempFile::new().unwrap(), test }
    }

    pub fn start(&self, role: &str) -> Process {
        let settings = format!("{role}\n{}\n{}", self.notes.path().display(), self.site.database.url());
        let mut command = Command::new(std::env::current_exe().unwrap());
        Process(command.args(["--exact", &self.test]).env(SETTINGS, settings).stdout(Stdio::null()).spawn().unwrap())
    }

    /// The notes that start with `prefix`, each with its time.
    pub fn notes(&self, prefix: &str) -> Vec<(Duration, String)> {
        let all = fs::read_to_string(&self.notes).unwrap();
        let notes = all.lines().filter_map(|line| line.split_once(' ')).filter(|(_, note)| note.starts_with(prefix));
        notes.map(|(time, note)| (Duration::from_millis(time.parse().unwrap()), note.to_owned())).collect()
    }
}

impl Process {
    /// Sends a signal, such as `STOP` to freeze the worker and `CONT` to thaw it.
    pub fn signal(&self, name: &str) {
        assert!(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.0.id())]).status().unwrap().success());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}
