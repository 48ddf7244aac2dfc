//! Sleepers and timers that are not `Send`.

use std::{
    cell::RefCell,
    future::pending,
    rc::Rc,
    sync::{Arc, Mutex},
    thread::{self, ThreadId},
    time::Duration,
};

use retry_runtime::{Backoff, LocalSleep, LocalSleeper, RetryError, RetryTemplate, retryable};
use smol::{
    block_on,
    future::{poll_once, yield_now},
};

use crate::support::{Fault, Flaky, ms, secs};

/// A clock whose timers take one turn, and then move it on.
#[derive(Clone, Default)]
struct Simulated(Rc<RefCell<Vec<Duration>>>);

impl LocalSleeper for Simulated {
    fn local_sleep(&self, duration: Duration) -> LocalSleep {
        let waits = Rc::clone(&self.0);
        Box::pin(async move {
            yield_now().await;
            waits.borrow_mut().push(duration);
        })
    }

    fn local_now(&self) -> Duration {
        self.0.borrow().iter().sum()
    }
}

#[test]
fn it_times_the_waits_and_both_deadlines() {
    #[retryable(max_attempts = 9, timeout = "8s", attempt_timeout = "2s", sleeper = time)]
    async fn hang(time: &Rc<Simulated>) -> Result<(), Fault> {
        pending().await
    }
    let time = Rc::new(Simulated::default());
    assert_eq!(block_on(hang(&time)), Err(RetryError::AttemptTimedOut.into()));
    assert_eq!((time.0.take(), Rc::strong_count(&time)), ([2, 1, 2, 1, 2].map(secs).into(), 1));
}

#[test]
fn a_function_is_one_and_sync_code_blocks_on_it() {
    #[retryable(sleeper = sleep)]
    fn fetch(service: &Flaky, sleep: impl Fn(Duration) -> LocalSleep + Clone + 'static) -> Result<u32, Fault> {
        service.call()
    }
    let time = Simulated::default();
    let timer = time.clone();
    assert_eq!(fetch(&Flaky::failing(2), move |duration| timer.local_sleep(duration)), Ok(3));
    assert_eq!(time.0.take(), [secs(1); 2]);
}

#[test]
fn a_templates_wait_that_moves_to_another_thread_goes_on_there_for_the_time_left() {
    #[derive(Clone, Default)]
    struct Timers(Arc<Mutex<Vec<(ThreadId, Duration)>>>);
    impl LocalSleeper for Timers {
        fn local_sleep(&self, duration: Duration) -> LocalSleep {
            self.0.lock().unwrap().push((thread::current().id(), duration));
            Simulated::default().local_sleep(duration)
        }

        /// 300 ms pass after each timer has been made.
        fn local_now(&self) -> Duration {
            ms(300) * self.0.lock().unwrap().len().try_into().unwrap()
        }
    }
    let (timers, service) = (Timers::default(), Flaky::failing(1));
    let template = RetryTemplate::builder().backoff(Backoff::fixed()).local_sleeper(timers.clone()).build().unwrap();
    let mut call = Box::pin(template.execute_async(|| async { service.call() }));
    assert_eq!(block_on(poll_once(&mut call)), None);
    let (result, other) =
        thread::scope(|scope| scope.spawn(|| (block_on(call), thread::current().id())).join().unwrap());
    assert_eq!(result, Ok(2));
    assert_eq!(*timers.0.lock().unwrap(), [(thread::current().id(), secs(1)), (other, ms(700))]);
}

/// A closure has both kinds of timer trait, so a method name that they shared would be ambiguous here.
#[test]
fn the_released_methods_can_be_called_with_every_trait_imported() {
    #[allow(clippy::wildcard_imports, reason = "users import like this")]
    use retry_runtime::*;
    let timer = |_: std::time::Duration| std::future::ready(());
    let before = timer.now();
    smol::block_on(timer.sleep(std::time::Duration::ZERO));
    assert!(timer.now() >= before);
    #[cfg(not(default_build))]
    {
        #[allow(clippy::wildcard_imports, reason = "users import like this")]
        use retry_runtime::idempotency::*;
        let swap = Swap::new("key", None, Some(b"record"), std::time::Duration::from_secs(1));
        assert_eq!(MemoryStore::new().swap(&swap), Ok(Swapped::Done));
    }
}
