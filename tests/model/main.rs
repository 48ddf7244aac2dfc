//! Random mixes of options, outcomes, cancellations and panics, held to what must be true of every mix.
//!
//! Each seed picks the options, and then interleaves many calls on a few keys. `model.rs` has the invariants.
//! Calls whose attempts overlap have others, in `hedged.rs` and `throttled.rs`.

mod calls;
mod hedged;
mod model;
mod setup;
mod throttled;

use std::{
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    task::{Context, Poll, Waker},
    time::Duration,
};

use rand::RngExt;
use retry_runtime::{CircuitState, test_util::VirtualClock};

use crate::{
    calls::{Running, is_admitted, replay, settle_doubts, start},
    model::{Ending, Injected, Seen},
    setup::{KEYS, World},
};

const SEEDS: u64 = 1500;
const STEPS: usize = 250;

#[test]
fn every_mix_keeps_the_invariants() {
    let mut seen = Seen::default();
    for seed in 0..SEEDS {
        let clock = VirtualClock::with_seed(seed);
        let world = World::new(seed, clock.clone());
        if let Err(failure) = catch_unwind(AssertUnwindSafe(|| clock.run(|| run(&world)))) {
            eprintln!("seed {seed}: {:?}", world.options);
            resume_unwind(failure);
        }
        seen.add(&world.model().seen);
    }
    seen.assert_common(8);
}

fn run(world: &World) {
    let mut running = Vec::new();
    for _ in 0..STEPS {
        let (action, pick) = {
            let rng = &mut world.model().rng;
            (rng.random_range(0..100), rng.random_range(0..running.len().max(1)))
        };
        match action {
            0..3 => world.clock.advance(Duration::from_millis(world.model().rng.random_range(0..3000))),
            3 if pick == 3 => world.stop.stop(),
            4..9 if !running.is_empty() => cancel(world, running.swap_remove(pick)),
            9 if world.options.in_doubt => settle_doubts(world),
            9..75 if !running.is_empty() => {
                if poll(world, &mut running[pick]).is_ready() {
                    drop(running.swap_remove(pick));
                }
            }
            _ => running.push(start(world)),
        }
    }
    for call in running {
        cancel(world, call);
    }

    world.model().calm_down();
    if world.breaker.state() == CircuitState::HalfOpen {
        assert!(is_admitted(&world.breaker), "no probe is running, but its place is taken");
    }
    for key in 0..KEYS {
        let saved = world.model().saved(key);
        if saved.is_some() {
            assert_eq!(replay(key), saved, "a save was lost");
        }
    }
}

fn poll(world: &World, call: &mut Running<'_>) -> Poll<()> {
    world.model().current = call.id;
    let ending = match catch_injected(|| call.future.as_mut().poll(&mut Context::from_waker(Waker::noop()))) {
        Some(Poll::Pending) => return Poll::Pending,
        Some(Poll::Ready(result)) => Ending::Returned(result),
        None => Ending::Panicked,
    };
    world.model().end_call(&ending);
    Poll::Ready(())
}

fn cancel(world: &World, call: Running<'_>) {
    world.model().current = call.id;
    let ending = catch_injected(|| drop(call)).map_or(Ending::Panicked, |()| Ending::Cancelled);
    world.model().end_call(&ending);
}

/// Gives `None` for a panic that the test has injected. Any other is a failure.
fn catch_injected<R>(action: impl FnOnce() -> R) -> Option<R> {
    match catch_unwind(AssertUnwindSafe(action)) {
        Ok(result) => Some(result),
        Err(panic) if panic.is::<Injected>() => None,
        Err(failure) => resume_unwind(failure),
    }
}
