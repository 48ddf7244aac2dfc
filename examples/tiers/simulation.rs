//! Calls that pass through three tiers to a database, which is near its capacity and freezes for a while.

use std::{
    io,
    ops::Range,
    sync::{Arc, Mutex},
    time::Duration,
};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use retry_runtime::RetryTemplate;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep_until},
};

pub const SECONDS: usize = 40;
pub const OUTAGE: Range<Duration> = Duration::from_secs(5)..Duration::from_secs(15);
/// The queries that the database answers each second.
pub const CAPACITY: u32 = 500;
/// The calls that arrive each second on average, at random times.
const ARRIVALS: f64 = 400.0;
/// The queries that can wait for the database. It refuses the rest.
const QUEUE: u32 = 500;

/// The retry policies of the three tiers, outermost first.
pub type Tiers = [RetryTemplate<io::Error>; 3];

/// Each list has one count for each second.
#[derive(Clone)]
pub struct Report {
    pub queries: [u32; SECONDS],
    pub successes: [u32; SECONDS],
    pub failures: [u32; SECONDS],
}

impl Report {
    /// How many seconds after the outage the last call failed, or `None` if they are failing still.
    pub fn recovered_after(&self) -> Option<usize> {
        let healthy_from = self.failures.iter().rposition(|failures| *failures > 0).map_or(0, |second| second + 1);
        (healthy_from < SECONDS).then(|| healthy_from.saturating_sub(second_of(OUTAGE.end)))
    }
}

fn second_of(time: Duration) -> usize {
    time.as_secs().try_into().expect("a simulation is short")
}

struct System {
    start: Instant,
    tiers: Tiers,
    /// When the database will have worked off its queue, in the time that it has been running.
    busy_until: Mutex<Duration>,
    report: Mutex<Report>,
}

impl System {
    async fn serve_call(&self) {
        let [gateway, orders, repository] = &self.tiers;
        match gateway.execute_async(|| orders.execute_async(|| repository.execute_async(|| self.query()))).await {
            Ok(()) => self.count(|report| &mut report.successes),
            Err(_) => self.count(|report| &mut report.failures),
        }
    }

    /// The database takes queries in order, and does the work even if the caller has stopped waiting.
    async fn query(&self) -> io::Result<()> {
        self.count(|report| &mut report.queries);
        let done = self.enqueue().ok_or(io::ErrorKind::ConnectionRefused)?;
        let frozen = if done > OUTAGE.start { OUTAGE.end.saturating_sub(OUTAGE.start) } else { Duration::ZERO };
        sleep_until(self.start + done + frozen).await;
        Ok(())
    }

    fn enqueue(&self) -> Option<Duration> {
        let (now, work) = (self.start.elapsed(), Duration::from_secs(1) / CAPACITY);
        let running = now.min(OUTAGE.start) + now.saturating_sub(OUTAGE.end);
        let mut busy_until = self.busy_until.lock().unwrap();
        (busy_until.saturating_sub(running) < work * QUEUE).then(|| {
            *busy_until = running.max(*busy_until) + work;
            *busy_until
        })
    }

    fn count(&self, list: fn(&mut Report) -> &mut [u32; SECONDS]) {
        if let Some(count) = list(&mut self.report.lock().unwrap()).get_mut(second_of(self.start.elapsed())) {
            *count += 1;
        }
    }
}

pub async fn simulate(tiers: Tiers) -> Report {
    let report = Mutex::new(Report { queries: [0; SECONDS], successes: [0; SECONDS], failures: [0; SECONDS] });
    let system = Arc::new(System { start: Instant::now(), tiers, busy_until: Mutex::default(), report });
    let (mut rng, mut arrival, mut calls) = (StdRng::seed_from_u64(1), Duration::ZERO, JoinSet::new());
    while second_of(arrival) < SECONDS {
        let for_call = Arc::clone(&system);
        calls.spawn(async move { for_call.serve_call().await });
        arrival += Duration::from_secs_f64(-(1.0 - rng.random::<f64>()).ln() / ARRIVALS);
        sleep_until(system.start + arrival).await;
    }
    system.report.lock().unwrap().clone()
}
