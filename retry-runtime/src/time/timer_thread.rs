//! The timer for async code that has no sleeper and runs outside tokio. All its waits share one thread.

use std::{
    pin::pin,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    task::{Context, Waker},
    thread,
    time::Duration,
};

use futures_timer::Delay;

use super::{blocking::block_on_within, sleeper::Sleep, stop::StopSignal, yielding::yield_now};
use crate::platform;

/// The `fork_id` of the process in which the shared thread was started, or 0.
static STARTED_IN: AtomicU32 = AtomicU32::new(0);

pub(super) fn sleep(duration: Duration) -> Sleep {
    let timer = match STARTED_IN.load(Relaxed) {
        0 => start_shared_thread().then(|| Box::pin(Delay::new(duration)) as Sleep),
        process if process == platform::fork_id() => Some(Box::pin(Delay::new(duration)) as Sleep),
        // The child of a fork has the timer but not its thread, and the crate cannot start another.
        _ => on_own_thread(duration),
    };
    timer.unwrap_or_else(|| without_thread(duration))
}

/// Has `futures_timer` start its thread, and returns whether that worked.
fn start_shared_thread() -> bool {
    // The crate reports a failure only by a panic, so a thread of our own asks the system first.
    let has_room = thread::Builder::new().spawn(|| ()).is_ok_and(|thread| thread.join().is_ok());
    let poll_a_timer = || pin!(Delay::new(Duration::ZERO)).poll(&mut Context::from_waker(Waker::noop()));
    let has_started = has_room && std::panic::catch_unwind(poll_a_timer).is_ok();
    if has_started {
        STARTED_IN.store(platform::fork_id(), Relaxed);
    }
    has_started
}

fn on_own_thread(duration: Duration) -> Option<Sleep> {
    /// Ends the thread when the wait is cancelled.
    struct StopOnDrop(StopSignal);

    impl Drop for StopOnDrop {
        fn drop(&mut self) {
            self.0.stop();
        }
    }

    let done = StopOnDrop(StopSignal::new());
    let signal = done.0.clone();
    let wait = move || {
        block_on_within(signal.stopped(), duration);
        signal.stop();
    };
    thread::Builder::new().name("retry-timer".into()).spawn(wait).ok()?;
    Some(Box::pin(async move {
        let done = done;
        done.0.stopped().await;
    }))
}

/// With nothing to wake it, the wait stays runnable and watches the clock. That costs a core, but other tasks go on.
fn without_thread(duration: Duration) -> Sleep {
    let ends = platform::now().saturating_add(duration);
    Box::pin(async move {
        while platform::now() < ends {
            yield_now().await;
        }
    })
}
