//! Each option that works without `std`. There is no test harness either, so a failure is a panic.

#![no_std]
#![no_main]

extern crate alloc;

#[path = "../../../examples/sensor/src/board.rs"]
#[allow(dead_code, reason = "the example uses the rest")]
mod board;

use alloc::{boxed::Box, rc::Rc, string::String, vec::Vec};
use core::{
    cell::RefCell,
    error::Error,
    fmt,
    future::{poll_fn, ready},
    mem,
    pin::pin,
    task::{Context, Poll, Waker},
    time::Duration,
};

use retry_runtime::{LocalSleep, LocalSleeper, enable_retry, recover, retryable, retrying, seed_jitter};

fn run() {
    attempts_and_backoff();
    jitter_follows_the_seed();
    matchers_see_causes();
    predicates_and_hints();
    recovery_and_arguments();
    async_functions();
    blocks_hooks_and_schedules();
    board::print(format_args!("ok"));
}

/// A timer that is not `Send`. It writes down each wait, and suspends once.
#[derive(Clone, Default)]
struct Timer(Rc<RefCell<Vec<Duration>>>);

impl LocalSleeper for Timer {
    fn local_sleep(&self, duration: Duration) -> LocalSleep {
        let (waits, mut is_first_poll) = (Rc::clone(&self.0), true);
        Box::pin(poll_fn(move |_| {
            if mem::take(&mut is_first_poll) {
                return Poll::Pending;
            }
            waits.borrow_mut().push(duration);
            Poll::Ready(())
        }))
    }
}

/// The result of `call`, and its waits in milliseconds.
fn timed<R>(call: impl FnOnce(&Timer) -> R) -> (R, Vec<u128>) {
    let timer = Timer::default();
    (call(&timer), timer.0.take().iter().map(Duration::as_millis).collect())
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Bus {
    Busy(u8),
    Broken,
}

#[derive(Debug)]
struct ReadError(Bus);

impl fmt::Display for Bus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("cannot read")
    }
}

impl Error for Bus {}

impl Error for ReadError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&self.0)
    }
}

fn attempts_and_backoff() {
    #[retryable(max_attempts = attempts, backoff(delay = 100, multiplier = 1.5, max_delay = "0.3s"), sleeper = timer, label = "read")]
    fn fail(timer: &Timer, attempts: u8) -> Result<(), ()> {
        Err(())
    }
    #[retryable(backoff(delay = 0))]
    fn count(runs: &mut u8) -> Result<(), u8> {
        *runs += 1;
        Err(*runs)
    }
    assert_eq!(timed(|timer| fail(timer, 6)), (Err(()), [100, 150, 225, 300, 300].into()));
    assert_eq!(count(&mut 0), Err(3));
}

fn blocks_hooks_and_schedules() {
    let mut resets = 0;
    let fail = |error| Err::<(), _>(error);
    let listed = timed(|timer| {
        retrying!(backoff(delays = [5, 7]), sleeper = timer, before_retry = |_| resets += 1, || fail(Bus::Busy(0)))
    });
    assert_eq!((listed.1, resets), ([5, 7].into(), 2));
    let linear = |error| {
        timed(|timer| {
            retrying!(backoff(delay = 5, growth = linear), sleeper = timer, in_doubt = Bus::Broken, || fail(error))
        })
        .1
    };
    assert_eq!((linear(Bus::Busy(0)), linear(Bus::Broken)), ([5, 10].into(), [].into()));
}

fn jitter_follows_the_seed() {
    #[retryable(max_attempts = 21, backoff(delay = "1s", jitter = equal), sleeper = timer)]
    fn fail(timer: &Timer) -> Result<(), ()> {
        Err(())
    }
    let unseeded = timed(fail).1;
    let [first, again, neighbour] = [7, 7, 8].map(|seed| {
        seed_jitter(seed);
        timed(fail).1
    });
    for waits in [&unseeded, &first] {
        assert!(waits.iter().all(|wait| (500..=1000).contains(wait)) && waits.iter().any(|wait| *wait != waits[0]));
    }
    assert_eq!(first, again);
    // The next serial number must not be the same sequence, one step on.
    assert!(first.windows(2).all(|pair| !neighbour.windows(2).any(|other| pair == other)));
}

fn matchers_see_causes() {
    #[retryable(include = Bus::Busy, exclude = Bus::Busy(9), sleeper = timer)]
    fn read(timer: &Timer, cause: Bus) -> Result<(), Box<dyn Error>> {
        Err(ReadError(cause).into())
    }
    let waits = [Bus::Busy(1), Bus::Busy(9), Bus::Broken].map(|cause| timed(|timer| read(timer, cause)).1.len());
    assert_eq!(waits, [2, 0, 0]);
}

fn predicates_and_hints() {
    #[retryable(
        max_attempts = 9,
        when = |error| *error != Bus::Broken,
        until = |value| *value > 1,
        map_error = |_| Bus::Busy(0),
        retry_after = |error| if let Bus::Busy(seconds) = error { Some(Duration::from_secs((*seconds).into())) } else { None },
        sleeper = timer,
    )]
    fn poll(timer: &Timer, script: &mut dyn Iterator<Item = Result<u8, Bus>>) -> Result<u8, Bus> {
        script.next().unwrap()
    }
    let run = |script: [_; 3]| timed(|timer| poll(timer, &mut script.into_iter()));
    assert_eq!(run([Ok(1), Err(Bus::Busy(5)), Ok(2)]), (Ok(2), [1000, 5000].into()));
    assert_eq!(run([Ok(1), Err(Bus::Broken), Ok(2)]), (Err(Bus::Broken), [1000].into()));
    assert_eq!(run([Err(Bus::Broken), Ok(2), Ok(2)]), (Err(Bus::Broken), [].into()));
}

fn recovery_and_arguments() {
    struct Radio;
    #[enable_retry]
    impl Radio {
        #[retryable(backoff(delay = 0), not_recoverable = Bus::Busy(9))]
        fn send(frame: (String, Bus)) -> Result<String, Bus> {
            drop(frame.0);
            Err(frame.1)
        }

        #[recover(Bus::Busy)]
        fn queue(_: Bus, frame: (String, Bus)) -> String {
            frame.0 + " queued"
        }
    }
    let results = [Bus::Busy(1), Bus::Busy(9), Bus::Broken].map(|fault| Radio::send(("ping".into(), fault)));
    assert_eq!(results, [Ok("ping queued".into()), Err(Bus::Busy(9)), Err(Bus::Broken)]);
}

/// Polls `future` to its end, and counts how often it suspends.
fn suspensions(future: impl Future<Output = Result<(), ()>>) -> usize {
    let mut future = pin!(future);
    (0..100).take_while(|_| future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending()).count()
}

fn async_functions() {
    #[retryable(sleeper = timer)]
    async fn local(timer: &Timer) -> Result<(), ()> {
        Err(())
    }
    #[retryable(sleeper = |_| ready(()))]
    async fn sendable() -> Result<(), ()> {
        Err(())
    }
    #[retryable(max_attempts = 5, backoff(delay = 0))]
    async fn yielding() -> Result<(), ()> {
        Err(())
    }
    fn sent<F: Send>(future: F) -> F {
        future
    }
    assert_eq!(timed(|timer| suspensions(local(timer))), (2, [1000, 1000].into()));
    assert_eq!([suspensions(sent(sendable())), suspensions(sent(yielding()))], [0, 2]);
}
