//! retry-durable beside plain River with the same settings, and beside a million jobs that wait.

#[path = "../../tests/support/postgres.rs"]
mod server;

use std::{
    convert::Infallible,
    env, io,
    process::Command,
    sync::{
        Mutex,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use retry_benches::harness::{child_arguments, median, memory_in_mib, output_of, sized};
use retry_durable::{Jobs, retryable};
use riverqueue::{Client, Job, JobArgs, QueueConfig, WorkContext, WorkOutcome, Workers};
use serde::{Deserialize, Serialize};
use sqlx::{AssertSqlSafe, PgPool, SqlitePool};
use tokio::{runtime::Runtime, task::JoinSet, time::sleep};

/// How many jobs are still to run.
static LEFT: AtomicU32 = AtomicU32::new(0);
/// When each order's first attempt failed, and how late each second one came, in milliseconds.
static FAILED: Mutex<Vec<(usize, Instant)>> = Mutex::new(Vec::new());
static LATE: Mutex<Vec<f64>> = Mutex::new(Vec::new());

#[retryable(durable(name = "ship"), repeatable = true)]
#[allow(clippy::unused_async)]
async fn ship(_order: u64) -> io::Result<()> {
    LEFT.fetch_sub(1, SeqCst);
    Ok(())
}

#[retryable(durable(name = "call_back"), repeatable = true, backoff(delay = "1s"), context = ctx)]
#[allow(clippy::unused_async)]
async fn call_back(order: usize) -> io::Result<()> {
    let mut failed = FAILED.lock().unwrap();
    if ctx.attempt() == 1 {
        failed.push((order, Instant::now()));
        return Err(io::Error::other("busy"));
    }
    let since = failed.iter().find(|(its, _)| *its == order).unwrap().1;
    LATE.lock().unwrap().push((since.elapsed().as_secs_f64() - 1.0) * 1000.0);
    LEFT.fetch_sub(1, SeqCst);
    Ok(())
}

#[derive(Serialize, Deserialize)]
struct Ship {
    order: u64,
}

impl JobArgs for Ship {
    const KIND: &'static str = "ship";
}

struct Shipper;

impl riverqueue::Worker<Ship> for Shipper {
    type Error = Infallible;

    async fn work(&self, _: WorkContext, _: Job<Ship>) -> Result<WorkOutcome, Infallible> {
        LEFT.fetch_sub(1, SeqCst);
        Ok(WorkOutcome::Complete)
    }
}

/// Runs `$code` with a new pool of whichever database `$url` is of.
macro_rules! with_pool {
    ($url:expr, |$pool:ident| $code:expr) => {
        if $url.starts_with("sqlite") {
            let $pool = SqlitePool::connect($url).await.unwrap();
            $code
        } else {
            let $pool = PgPool::connect($url).await.unwrap();
            $code
        }
    };
}

async fn execute(url: &str, sql: String) {
    with_pool!(url, |pool| sqlx::raw_sql(AssertSqlSafe(sql)).execute(&pool).await.map(drop)).unwrap();
}

/// Makes the only job in the table `count` jobs.
async fn multiply(url: &str, count: u32) {
    let copy = format!(
        "with recursive copies(n) as (select 2 union all select n + 1 from copies where n < {count}) \
        insert into river_job (kind, queue, args, max_attempts, state, scheduled_at) \
            select kind, queue, args, max_attempts, state, scheduled_at from river_job, copies; analyze"
    );
    execute(url, copy).await;
}

async fn all_have_run() {
    while LEFT.load(SeqCst) > 0 {
        sleep(Duration::from_millis(2)).await;
    }
}

/// The jobs each second, until the last is stored as done. Each worker has a pool of its own.
async fn rate(url: &str, is_ours: bool, workers: usize, concurrency: usize) -> f64 {
    let count = sized(10_000, 20);
    execute(url, if url.starts_with("sqlite") { "delete from river_job" } else { "truncate river_job" }.into()).await;
    with_pool!(url, |pool| if is_ours {
        Jobs::new(pool).enqueue(ship(7)).await.unwrap();
    } else {
        Client::builder(&pool).build().unwrap().insert(Ship { order: 7 }).await.unwrap();
    });
    multiply(url, count).await;
    LEFT.store(count, SeqCst);
    let (started, mut running) = (Instant::now(), JoinSet::new());
    for _ in 0..workers {
        if is_ours {
            let worker = with_pool!(url, |pool| Jobs::new(pool)).worker().add(ship_handler()).concurrency(concurrency);
            running.spawn(async { worker.run(all_have_run()).await.unwrap() });
        } else {
            let (mut shippers, builder) = (Workers::new(), with_pool!(url, |pool| Client::builder(&pool)));
            shippers.add(Shipper).unwrap();
            let queue = QueueConfig::new(concurrency).with_fetch_poll_interval(Duration::from_millis(250));
            let builder = builder.queue("default", queue).fetch_cooldown(Duration::from_millis(20)).workers(shippers);
            let mut client = builder.build().unwrap().start().unwrap();
            running.spawn(async move {
                all_have_run().await;
                client.stop().await.unwrap();
            });
        }
    }
    running.join_all().await;
    f64::from(count) / started.elapsed().as_secs_f64()
}

/// Prints this process's memory, and how late retries come, once it has run some jobs.
async fn be_worker(url: &str) {
    let (jobs, count) = (with_pool!(url, |pool| Jobs::new(pool)), sized(100, 1));
    LEFT.store(count, SeqCst);
    let enqueuing = async {
        for order in 0..count {
            jobs.enqueue(call_back(order as usize)).await.unwrap();
            sleep(Duration::from_millis(110)).await;
        }
        all_have_run().await;
    };
    jobs.worker().add(call_back_handler()).run(enqueuing).await.unwrap();
    let late = LATE.lock().unwrap().clone();
    let worst = late.iter().copied().fold(0.0, f64::max);
    print!("{:.0} MiB | {:.0} ms | {worst:.0} ms", memory_in_mib("VmHWM"), median(late));
}

async fn measure(name: &str, url: &str) {
    let jobs = with_pool!(url, |pool| Jobs::new(pool));
    jobs.migrate().await.unwrap();
    println!("| {name} | Workers | Concurrency | Jobs a second | River's | Ratio |");
    for &(workers, concurrency) in sized(&[(1, 50), (2, 50), (1, 1000), (2, 1000)][..], &[(2, 50)]) {
        let mut turns = Vec::new();
        for _ in 0..sized(3, 1) {
            turns.push([rate(url, true, workers, concurrency).await, rate(url, false, workers, concurrency).await]);
        }
        let [ours, theirs] = [0, 1].map(|side| median(turns.iter().map(|turn| turn[side]).collect()));
        println!("| | {workers} | {concurrency} | {ours:.0} | {theirs:.0} | {:.2} |", ours / theirs);
    }
    println!("| {name} | Waiting | Peak memory | Median lateness | Worst |");
    for &waiting in sized(&[1000, 1_000_000][..], &[10]) {
        execute(url, "delete from river_job".into()).await;
        jobs.enqueue(call_back(0)).await.unwrap();
        execute(url, "update river_job set state = 'scheduled', scheduled_at = '2999-01-01 00:00:00'".into()).await;
        multiply(url, waiting).await;
        let mut child = Command::new(env::current_exe().unwrap());
        println!("| | {waiting} | {} |", output_of(child.args(["--child", url]).args(env::args().skip(1))));
    }
}

fn main() {
    Runtime::new().unwrap().block_on(async {
        if let Some(arguments) = child_arguments() {
            return be_worker(&arguments[0]).await;
        }
        let folder = tempfile::tempdir().unwrap();
        measure("SQLite", &format!("sqlite://{}/jobs.db?mode=rwc", folder.path().display())).await;
        let server = server::Database::start().await;
        measure("PostgreSQL", &server.url()).await;
    });
}
