//! What holds on both databases. The module above has the `Db` type, and a `Database` that starts empty.

mod attempts;
mod crashes;
mod enqueuing;
mod fleet;
mod format;
mod limits;
mod process;
mod workers;

use std::sync::{Arc, Mutex};

use retry_durable::{Counts, Handler, Job, JobState, Jobs, ListedJob};
use sqlx::Pool;

use super::{Database, Db};

type Connection = <Db as sqlx::Database>::Connection;

/// A database of jobs, with a ledger that has no constraint which would stop a repeat.
pub struct Site {
    pub jobs: Jobs,
    pub pool: Pool<Db>,
    database: Database,
}

impl Site {
    pub async fn open() -> Self {
        let database = Database::start().await;
        let pool = Pool::connect(&database.url()).await.unwrap();
        let jobs = Jobs::new(pool.clone());
        jobs.migrate().await.unwrap();
        sqlx::query("create table ledger (id bigint)").execute(&pool).await.unwrap();
        Self { jobs, pool, database }
    }

    pub async fn run(&self, all: impl IntoIterator<Item = Job>, handler: Handler) {
        for job in all {
            self.jobs.enqueue(job).await.unwrap();
        }
        let ran = tokio::time::timeout(crate::ms(120_000), self.jobs.worker().add(handler).run_to_end()).await;
        ran.expect("the jobs have not ended").unwrap();
    }

    /// Waiting, running, done, dead and in doubt.
    pub async fn counts(&self) -> [u64; 5] {
        let Counts { waiting, running, done, dead, in_doubt, .. } = self.jobs.counts().await.unwrap();
        [waiting, running, done, dead, in_doubt]
    }

    pub async fn listed(&self, state: JobState) -> Vec<ListedJob> {
        let mut all = Vec::<ListedJob>::new();
        loop {
            let page = self.jobs.list(state, all.last().map(|job| job.id)).await.unwrap();
            if page.is_empty() {
                return all;
            }
            all.extend(page);
        }
    }

    pub async fn ledger(&self) -> Vec<i64> {
        sqlx::query_scalar("select id from ledger order by id").fetch_all(&self.pool).await.unwrap()
    }
}

/// The `self` of handlers that note what they see.
#[derive(Default)]
struct Notes(Mutex<Vec<String>>);

impl Notes {
    fn new() -> Arc<Self> {
        Arc::default()
    }

    fn add(&self, note: impl Into<String>) {
        self.0.lock().unwrap().push(note.into());
    }

    fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}
