//! The last resort for async code that has no sleeper and runs outside tokio.
//!
//! Any crate in a build can turn the `tokio` feature on, so that alone does not show where code runs.

use std::{thread, time::Duration};

use super::{blocking::block_on_within, sleeper::Sleep, stop::StopSignal};

/// Ends the timer's thread when the wait is cancelled.
struct StopOnDrop(StopSignal);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.stop();
    }
}

pub(super) fn sleep(duration: Duration) -> Sleep {
    let done = StopOnDrop(StopSignal::new());
    let signal = done.0.clone();
    let wait = move || {
        block_on_within(signal.stopped(), duration);
        signal.stop();
    };
    if thread::Builder::new().name("retry-timer".into()).spawn(wait.clone()).is_err() {
        // Blocking the executor is better than retrying with no wait.
        wait();
    }
    Box::pin(async move {
        let done = done;
        done.0.stopped().await;
    })
}
