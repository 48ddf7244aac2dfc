//! Async waits outside tokio. Only children wait here, so each starts with no timer thread.

use std::{
    cell::Cell,
    future::poll_fn,
    task::Poll,
    time::{Duration, Instant},
};

use futures_lite::future::{block_on, zip};
use retry_runtime::{Backoff, RetryTemplate};

use crate::{
    child::{in_child, take_turn},
    threads::allow_threads,
};

/// Fails once, waits for `delay`, and succeeds.
async fn retry_after(delay: Duration) {
    let template = RetryTemplate::builder().backoff(Backoff::fixed().delay(delay)).build().unwrap();
    let (has_failed, started) = (Cell::new(false), Instant::now());
    assert_eq!(template.execute_async(|| async { has_failed.replace(true).then_some(()).ok_or(()) }).await, Ok(()));
    assert!(started.elapsed() >= delay);
}

const DELAY: Duration = Duration::from_millis(200);

#[test]
fn thousands_of_waits_share_one_thread() {
    let _turn = take_turn();
    let child = in_child(|| {
        let (executor, delay) = (async_executor::LocalExecutor::new(), Duration::from_secs(2));
        let calls: Vec<_> = (0..3000).map(|_| executor.spawn(retry_after(delay))).collect();
        while executor.try_tick() {}
        assert_eq!(std::fs::read_dir("/proc/self/task").unwrap().count(), 2);
        block_on(executor.run(async {
            for call in calls {
                call.await;
            }
        }));
    });
    child.assert_passes();
}

#[test]
fn without_a_thread_a_wait_still_lets_other_tasks_run() {
    let _turn = take_turn();
    let child = in_child(|| {
        allow_threads(false);
        let has_ended = Cell::new(false);
        let call = async {
            retry_after(DELAY).await;
            has_ended.set(true);
        };
        let ((), ran_meanwhile) = block_on(zip(call, poll_fn(|_| Poll::Ready(!has_ended.get()))));
        assert!(ran_meanwhile);
    });
    child.assert_passes();
}

#[test]
fn the_child_of_a_process_that_has_waited_can_wait_too() {
    let _turn = take_turn();
    let parent = in_child(|| {
        block_on(retry_after(DELAY));
        in_child(|| block_on(retry_after(DELAY))).assert_passes();
    });
    parent.assert_passes();
}
