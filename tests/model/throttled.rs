//! A throttle beside timeouts, a breaker, hedges, `stop` and cancellation: every call ends, and frees its place.

use std::{
    future::pending,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
    time::Duration,
};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use retry_runtime::{CircuitBreaker, Hedge, RetryError, RetryTemplate, StopSignal, Throttle, retrying};
use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::setup::Fault;

const SEEDS: u64 = 300;
const DAY: Duration = Duration::from_hours(24);

struct World {
    throttle: Throttle,
    limit: u32,
    running: AtomicU32,
    rng: Mutex<StdRng>,
}

impl World {
    fn draw(&self, below: u64) -> u64 {
        self.rng.lock().unwrap().random_range(0..below)
    }

    fn millis(&self, below: u64) -> Duration {
        Duration::from_millis(self.draw(below))
    }

    fn template(&self, stop: &StopSignal) -> RetryTemplate<Fault> {
        let hint = |error: &Fault| (*error == Fault::Busy).then_some(Duration::from_millis(1500));
        let mut builder = RetryTemplate::for_errors().throttle(self.throttle.clone()).retry_after(hint);
        for option in (0..5).filter(|_| self.draw(2) == 0) {
            builder = match option {
                0 => builder.timeout(Duration::from_secs(5)),
                1 => builder.attempt_timeout(Duration::from_millis(300)),
                2 => builder.circuit_breaker(CircuitBreaker::default()),
                3 => builder.hedge(Hedge::new().after(Duration::from_millis(50)).extra_load(1.0)),
                _ => builder.stop(stop.clone()),
            };
        }
        builder.build().unwrap()
    }

    async fn body(&self) -> Result<(), Fault> {
        let _running = Running::start(self);
        sleep(self.millis(500)).await;
        match self.draw(10) {
            0 => Err(Fault::Busy),
            1 => Err(Fault::Lost),
            2 => retrying!(throttle = self.throttle, async || Ok(())).await,
            _ => Ok(()),
        }
    }
}

struct Running<'a>(&'a World);

impl<'a> Running<'a> {
    fn start(world: &'a World) -> Self {
        assert!(world.running.fetch_add(1, SeqCst) < world.limit, "too many attempts run at once");
        Self(world)
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, SeqCst);
    }
}

#[tokio::test(start_paused = true)]
async fn every_mix_ends_and_frees_every_place() {
    let (mut served, mut throttled, mut cancelled) = (0, 0, 0);
    for seed in 0..SEEDS {
        let mut rng = StdRng::seed_from_u64(seed);
        let (limit, stop) = (rng.random_range(1..5), StopSignal::new());
        let throttle = Throttle::builder().max_concurrent(limit).build().unwrap();
        let world = Arc::new(World { throttle, limit, running: 0.into(), rng: rng.into() });
        let (template, mut calls) = (world.template(&stop), JoinSet::new());
        for _ in 0..40 {
            let (world, template, stop) = (Arc::clone(&world), template.clone(), stop.clone());
            calls.spawn(async move {
                sleep(world.millis(4000)).await;
                if world.draw(60) == 0 {
                    stop.stop();
                }
                let patience = if world.draw(4) == 0 { world.millis(3000) } else { 2 * DAY };
                timeout(patience, template.execute_async(|| world.body())).await
            });
        }
        for ending in timeout(DAY, calls.join_all()).await.unwrap_or_else(|_| panic!("seed {seed}: a call hangs")) {
            served += u32::from(ending == Ok(Ok(())));
            throttled += u32::from(ending == Ok(Err(RetryError::Throttled.into())));
            cancelled += u32::from(ending.is_err());
        }

        let fill = |world: Arc<World>| async move {
            let body = async || -> Result<(), Fault> {
                let _running = Running::start(&world);
                pending().await
            };
            retrying!(throttle = world.throttle, timeout = DAY, async || body().await).await
        };
        let _holders: JoinSet<_> = (0..=limit).map(|_| fill(Arc::clone(&world))).collect();
        sleep(DAY / 24).await;
        assert_eq!(world.running.load(SeqCst), limit, "seed {seed}: a place is still taken");
    }
    assert!(served.min(throttled).min(cancelled) > 100, "{served} {throttled} {cancelled}");
}
