//! The last resort for an async template that has no sleeper, in a build without tokio.
//!
//! The attribute refuses that at compile time; a template's type cannot show it.

use std::{thread, time::Duration};

use super::{Sleep, StopSignal, blocking::block_on};

struct StopOnDrop(StopSignal);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.stop();
    }
}

pub(super) fn sleep(duration: Duration) -> Sleep {
    let over = StopOnDrop(StopSignal::new());
    let signal = over.0.clone();
    let wait = move || {
        block_on(signal.stopped(), duration);
        signal.stop();
    };
    if thread::Builder::new().name("retry-timer".into()).spawn(wait.clone()).is_err() {
        // Blocking the executor is better than retrying with no wait.
        wait();
    }
    Box::pin(async move {
        let over = over;
        over.0.stopped().await;
    })
}
