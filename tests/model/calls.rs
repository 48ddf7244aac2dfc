//! Each way to make a call, with a body and a recovery that do whatever the seed says.

use std::pin::Pin;

use rand::RngExt;
use retry_runtime::{
    CircuitBreaker,
    idempotency::{Idempotency, MemoryStore, Settlement},
    recover, retryable,
};
use smol::future::{poll_once, yield_now};

use crate::{
    model::inject_panic,
    setup::{Fault, KEYS, World},
};

pub type Outcome = Result<usize, Fault>;

pub struct Running<'a> {
    pub id: usize,
    pub future: Pin<Box<dyn Future<Output = Outcome> + 'a>>,
}

pub fn start(world: &World) -> Running<'_> {
    let key = world.model().rng.random_range(0..KEYS);
    let id = world.model().begin_call(key);
    let options = world.options;
    let is_sync = !options.attempt_timeout && world.model().rng.random_bool(0.2);
    let future: Pin<Box<dyn Future<Output = _>>> = match (options.stateful, options.idempotent) {
        _ if !options.through_attribute || !options.recovers => Box::pin(through_template(world, key, is_sync)),
        (false, false) if is_sync => Box::pin(async move { blocking(world) }),
        (false, false) => Box::pin(plain(world)),
        (true, false) => Box::pin(stateful(world, key)),
        (false, true) => Box::pin(idempotent(world, key)),
        (true, true) => Box::pin(both(world, key)),
    };
    Running { id, future }
}

#[retryable(template = world.template, recover = fall_back_blocking)]
fn blocking(world: &World) -> Outcome {
    smol::block_on(body(world))
}

#[retryable(template = world.template, recover = fall_back)]
async fn plain(world: &World) -> Outcome {
    body(world).await
}

#[retryable(template = world.template, stateful(key = key), recover = fall_back)]
async fn stateful(world: &World, key: u32) -> Outcome {
    body(world).await
}

#[retryable(template = world.template, idempotent(key = key, name = "model", fingerprint = None), recover = fall_back)]
async fn idempotent(world: &World, key: u32) -> Outcome {
    body(world).await
}

#[retryable(template = world.template, stateful(key = key), idempotent(key = key, name = "model", fingerprint = None), recover = fall_back)]
async fn both(world: &World, key: u32) -> Outcome {
    body(world).await
}

async fn through_template(world: &World, key: u32, is_sync: bool) -> Outcome {
    let mut call = world.template.call();
    if world.options.stateful {
        call = call.stateful(key, Fault::from);
    }
    if world.options.idempotent {
        call = call.idempotent(Idempotency::builder("model").build().unwrap().request(key), Fault::from);
    }
    match (is_sync, world.options.recovers) {
        (true, false) => call.execute(|_| smol::block_on(body(world))),
        (true, true) => {
            call.execute_or_recover(|_| smol::block_on(body(world)), |error, _| fall_back_blocking(error, world))
        }
        (false, false) => call.execute_async(|_| body(world)).await,
        (false, true) => call.execute_async_or_recover(|_| body(world), |error, _| fall_back(error, world)).await,
    }
}

/// Tells the model when a body ends, however that comes about.
struct BodyGuard<'a>(&'a World);

impl Drop for BodyGuard<'_> {
    fn drop(&mut self) {
        self.0.model().end_body();
    }
}

async fn body(world: &World) -> Outcome {
    world.model().begin_body(world.breaker.state(), world.clock.elapsed());
    let _guard = BodyGuard(world);
    if world.options.breaker && world.model().rng.random_bool(0.3) {
        let is_cancelled = world.model().rng.random();
        let inner = nested(world);
        if is_cancelled { drop(poll_once(inner).await) } else { drop(inner.await) }
    }
    let outcome = act(world).await;
    let outcome = if outcome.is_err() && world.options.in_doubt && world.model().rng.random_bool(0.2) {
        Err(Fault::Lost)
    } else {
        outcome
    };
    match outcome {
        Ok(_) => world.model().succeed(),
        Err(Fault::Lost) => {}
        Err(_) => world.model().fail(),
    }
    outcome
}

/// A call that a body makes through the same breaker.
#[retryable(max_attempts = 1, circuit_breaker = world.breaker, exclude = Fault::Denied)]
async fn nested(world: &World) -> Outcome {
    act(world).await
}

#[recover]
async fn fall_back(error: Fault, world: &World) -> Outcome {
    world.model().begin_recovery(&error);
    act(world).await
}

#[recover]
fn fall_back_blocking(error: Fault, world: &World) -> Outcome {
    smol::block_on(fall_back(error, world))
}

/// Suspends a few times, and then succeeds, fails or panics.
async fn act(world: &World) -> Outcome {
    let turns = world.model().rng.random_range(0..4);
    for _ in 0..turns {
        yield_now().await;
    }
    let draw = world.model().rng.random_range(0..100);
    match draw {
        0..15 => Ok(world.model().current),
        15..22 => Err(Fault::Denied),
        22..29 => inject_panic(),
        _ => Err(Fault::Busy),
    }
}

pub fn is_admitted(breaker: &CircuitBreaker) -> bool {
    #[retryable(circuit_breaker = breaker, exclude = Fault::Denied)]
    fn probe(breaker: &CircuitBreaker) -> Outcome {
        Err(Fault::Denied)
    }
    probe(breaker) == Err(Fault::Denied)
}

/// Does as an operator would: lists the keys in doubt, and frees them.
pub fn settle_doubts(world: &World) {
    let store = MemoryStore::shared();
    let doubts = store.keys_in_doubt("model").unwrap();
    world.model().settle(&doubts.iter().map(|doubt| doubt.key().parse().unwrap()).collect());
    for doubt in &doubts {
        assert_eq!(store.settle_as_failed("model", doubt), Ok(Settlement::Made));
    }
}

/// The result that is stored under `key`.
pub fn replay(key: u32) -> Option<usize> {
    #[retryable(max_attempts = 1, idempotent(key = key, name = "model"), repeatable = true)]
    fn read(key: u32) -> Outcome {
        Err(Fault::Denied)
    }
    read(key).ok()
}
