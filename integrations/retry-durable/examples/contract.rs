//! Signing a contract in the background, through a kill and a restart, with an alert for one that cannot be signed.
//!
//! It needs no server: the jobs are in a SQLite file. The program runs itself again as the worker that is killed.

use std::{
    fs, io,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
    time::Duration,
};

use retry_durable::{JobState, Jobs, RetryError, recover, retryable, sqlx::SqlitePool};

type Failure = Box<dyn std::error::Error>;

/// The folder of a process that is to be a worker.
const WORKER: &str = "CONTRACT_WORKER";

#[derive(Debug, thiserror::Error)]
enum SignError {
    #[error("the signing service is unavailable")]
    Unavailable,
    #[error("the document is empty")]
    Empty,
    #[error("no answer: {0}")]
    NoAnswer(#[from] io::Error),
    #[error(transparent)]
    Retry(#[from] RetryError),
}

/// The signing service is up while the folder has its seal.
struct Contracts {
    folder: PathBuf,
}

impl Contracts {
    #[retryable(
        durable(name = "sign_contract", key = order),
        include = SignError::Unavailable,
        in_doubt = SignError::NoAnswer,
        backoff(delays = ["2s", "5m", "2h"]),
        context = ctx,
        recover = Self::alert,
    )]
    async fn sign(&self, order: u64, document: String) -> Result<(), SignError> {
        println!("  process {}: attempt {} at order {order}", std::process::id(), ctx.attempt());
        let seal = fs::read_to_string(self.folder.join("seal")).map_err(|_| SignError::Unavailable)?;
        if document.is_empty() {
            return Err(SignError::Empty);
        }
        Ok(fs::write(self.folder.join(order.to_string()), format!("{document}, {seal} in attempt {}", ctx.attempt()))?)
    }

    #[recover]
    fn alert(&self, error: &SignError, order: u64) -> Result<(), SignError> {
        Ok(fs::write(self.folder.join(order.to_string()), format!("must be signed by hand: {error}"))?)
    }
}

async fn open(folder: &Path) -> Result<Jobs, Failure> {
    let jobs = Jobs::new(SqlitePool::connect(&format!("sqlite://{}/jobs.db?mode=rwc", folder.display())).await?);
    jobs.migrate().await?;
    Ok(jobs)
}

async fn work(folder: &Path, shutdown: impl Future) -> Result<(), Failure> {
    let contracts = Arc::new(Contracts { folder: folder.to_owned() });
    Ok(open(folder).await?.worker().add(Contracts::sign_handler(contracts)).run(shutdown).await?)
}

async fn until(jobs: &Jobs, state: JobState) {
    let has_failed_once =
        |listed: Vec<retry_durable::ListedJob>| listed.iter().filter(|job| !job.errors.is_empty()).count();
    while jobs.list(state, None).await.map_or(0, has_failed_once) < 2 {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

async fn run() -> Result<Vec<String>, Failure> {
    if let Some(folder) = std::env::var_os(WORKER) {
        work(folder.as_ref(), std::future::pending::<()>()).await?;
    }
    let folder = tempfile::tempdir()?;
    let (folder, jobs) = (folder.path(), open(folder.path()).await?);
    jobs.enqueue(Contracts::sign(17, "lease".to_owned())).await?;
    jobs.enqueue(Contracts::sign(18, String::new())).await?;

    println!("a worker starts while the service is away");
    let mut worker = Command::new(std::env::current_exe()?).env(WORKER, folder).spawn()?;
    until(&jobs, JobState::Waiting).await;
    worker.kill().and_then(|()| worker.wait())?;
    println!("it is killed; the service comes back, and another worker starts");
    fs::write(folder.join("seal"), "sealed")?;
    work(folder, until(&jobs, JobState::Done)).await?;
    Ok(["17", "18"].iter().map(|order| fs::read_to_string(folder.join(order))).collect::<Result<_, _>>()?)
}

#[tokio::main]
async fn main() -> Result<(), Failure> {
    println!("{:#?}", run().await?);
    Ok(())
}

#[tokio::test]
async fn it_signs_one_and_alerts_for_the_other_after_the_restart() {
    assert_eq!(run().await.unwrap(), ["lease, sealed in attempt 2", "must be signed by hand: the document is empty"]);
}
