//! A thousand clients, and a server of limited capacity that is down for a while.

use std::{
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use retry_runtime::{BackOffPolicy, BackOffStep, Backoff, RetryTemplate, Sleep, Sleeper, test_util::VirtualClock};
use tokio::task::JoinSet;

pub const CLIENTS: u32 = 1000;
/// Load is counted in slots of this length. All clients first call within the first.
pub const SLOT: Duration = Duration::from_millis(250);
/// The calls that the server can answer in one slot. It refuses the rest.
pub const CAPACITY: u32 = 50;
pub const OUTAGE: Duration = Duration::from_secs(10);

/// A client whose call has given up starts a new one after this, as a person reloads a page.
const RELOAD: Backoff = Backoff::fixed().delay(Duration::from_secs(5)).max_delay(Duration::from_secs(15));

pub struct Report {
    /// The calls in each slot.
    pub load: Vec<u32>,
    pub all_served_after: Duration,
}

impl Report {
    pub fn calls(&self) -> u32 {
        self.load.iter().sum()
    }

    /// The busiest slot once the server is back.
    pub fn peak(&self) -> u32 {
        self.load.iter().skip(slot_at(OUTAGE)).copied().max().unwrap_or(0)
    }
}

fn slot_at(time: Duration) -> usize {
    (time.as_millis() / SLOT.as_millis()).try_into().expect("a simulation is short")
}

struct Server {
    clock: VirtualClock,
    load: Mutex<Vec<u32>>,
}

impl Server {
    fn call(&self) -> io::Result<()> {
        let (now, mut load) = (self.clock.elapsed(), self.load.lock().unwrap());
        let slot = slot_at(now);
        load.resize(slot + 1, 0);
        load[slot] += 1;
        if now >= OUTAGE && load[slot] <= CAPACITY { Ok(()) } else { Err(io::ErrorKind::ConnectionRefused.into()) }
    }
}

async fn client(arrival: Sleep, server: Arc<Server>, template: RetryTemplate<io::Error>) {
    arrival.await;
    while template.execute_async(|| async { server.call() }).await.is_err() {
        server.clock.sleep(RELOAD.wait(BackOffStep::new(1, None))).await;
    }
}

pub async fn simulate(template: &RetryTemplate<io::Error>) -> Report {
    let clock = VirtualClock::new();
    let server = Arc::new(Server { clock: clock.clone(), load: Mutex::default() });
    let clients = (0..CLIENTS).map(|number| {
        // The timer is made here, so that it counts from time zero whenever its task first runs.
        let arrival = clock.sleep(SLOT * number / CLIENTS);
        clock.run_async(client(arrival, Arc::clone(&server), template.clone()))
    });
    clients.collect::<JoinSet<_>>().join_all().await;
    let load = server.load.lock().unwrap().clone();
    Report { load, all_served_after: clock.elapsed() }
}
