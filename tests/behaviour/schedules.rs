//! `delays`, `growth`, and `backoff = policy`.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use retry_runtime::{
    BackOffPolicy, BackOffStep, Backoff, Delays, Growth, Jitter, RetryTemplate, retryable, retrying,
    test_util::VirtualClock,
};

use crate::support::{ms, secs, timed};

/// The waits of seven attempts, which must be the same in sync and in async code. The default build's clock lists only
/// sync waits.
macro_rules! waits {
    ($($options:tt)*) => {{
        let sync = timed(|| retrying!(max_attempts = 7, $($options)*, || Err::<(), _>(()))).1;
        #[cfg(not(default_build))]
        assert_eq!(timed(|| smol::block_on(retrying!(max_attempts = 7, $($options)*, async || Err::<(), _>(())))).1, sync);
        sync
    }};
}

fn waits_of(backoff: impl BackOffPolicy) -> Vec<Duration> {
    let template = RetryTemplate::builder().max_attempts(7).backoff(backoff).build().unwrap();
    timed(|| template.execute(|| Err::<(), _>(()))).1
}

#[test]
fn listed_waits_come_in_order_and_the_last_repeats() {
    let (expected, second, list) =
        ([100, 1000, 5000, 5000, 5000, 5000].map(ms), secs(1), vec![ms(100), secs(1), secs(5)]);
    assert_eq!(waits!(backoff(delays = [100, "1s", "5s"])), expected);
    assert_eq!(waits!(backoff(delays = [100, second, 5 * 1000])), expected);
    assert_eq!(waits!(backoff(delays = list)), expected);
    assert_eq!(waits_of(Delays::new(list)), expected);
    assert_eq!(waits!(backoff(delays = [0, "1h"])).iter().sum::<Duration>(), secs(5 * 3600), "there is no cap");
    assert_eq!(waits!(backoff(delays = Vec::new())), [secs(1); 6], "an empty expression gives the default");
}

#[test]
fn waits_grow_in_steps_up_to_the_cap() {
    let growing = |growth| Backoff::fixed().delay(ms(100)).growth(growth);
    assert_eq!(waits!(backoff(delay = 100, growth = linear)), [100, 200, 300, 400, 500, 600].map(ms));
    assert_eq!(waits!(backoff(delay = 100, growth = fibonacci)), [100, 100, 200, 300, 500, 800].map(ms));
    assert_eq!(
        waits!(backoff(delay = 100, growth = Growth::Linear, max_delay = 250)),
        [100, 200, 250, 250, 250, 250].map(ms)
    );
    assert_eq!(waits!(backoff(delay = "10s", growth = fibonacci)), [10, 10, 20, 30, 30, 30].map(secs));
    assert_eq!(waits_of(growing(Growth::Fibonacci)), [100, 100, 200, 300, 500, 800].map(ms));
    for growth in [Growth::Linear, Growth::Fibonacci] {
        let huge = growing(growth).delay(Duration::MAX / 2).max_delay(Duration::MAX);
        let at = |number| [growing(growth), huge].map(|backoff| backoff.wait(BackOffStep::new(number, None)));
        assert_eq!([at(0), at(u32::MAX)], [[ms(100), Duration::MAX / 2], [secs(30), Duration::MAX]]);
    }
}

#[test]
fn jitter_spreads_both() {
    let spread = [
        waits!(backoff(delays = [100, 200, 300, 400, 500, 600], jitter = equal)),
        waits!(backoff(delay = 100, growth = linear, jitter = equal)),
        waits_of(Delays::new([100, 200, 300, 400, 500, 600].map(ms)).jitter(Jitter::Equal)),
    ];
    for waits in spread {
        assert!((1..).zip(&waits).all(|(step, wait)| (ms(50 * step)..ms(100 * step)).contains(wait)), "{waits:?}");
    }
}

#[test]
fn a_template_refuses_what_the_attribute_does() {
    fn refusal(backoff: impl BackOffPolicy) -> String {
        RetryTemplate::builder().backoff(backoff).build().unwrap_err().to_string()
    }
    assert!(refusal(Delays::new([])).starts_with("`delays` is empty"));
    assert!(refusal(Delays::new([ms(1)]).jitter(Jitter::Decorrelated)).starts_with("`jitter = decorrelated` grows"));
    assert!(refusal(Backoff::exponential().growth(Growth::Linear)).starts_with("`growth` and `multiplier` both"));
    assert!(refusal(Backoff::none().growth(Growth::Linear)).starts_with("a `delay` of 0 can never grow"));
}

/// A policy that is not `Clone`.
struct Squares;

impl BackOffPolicy for Squares {
    fn wait(&self, step: BackOffStep) -> Duration {
        ms(step.number().pow(2).into())
    }
}

struct Worker {
    backoff: Arc<dyn BackOffPolicy>,
    runs: u32,
}

impl Worker {
    fn fail(&mut self) -> Result<(), ()> {
        self.runs += 1;
        Err(())
    }

    #[retryable(backoff = self.backoff)]
    async fn run(&mut self) -> Result<(), ()> {
        self.fail()
    }
}

#[test]
fn any_policy_can_be_the_backoff() {
    static SHARED: LazyLock<Squares> = LazyLock::new(|| Squares);
    let (expected, erased): (_, &dyn BackOffPolicy) = ([1, 4, 9, 16, 25, 36].map(ms), &Squares);
    assert_eq!([waits!(backoff = Squares), waits!(backoff = SHARED), waits!(backoff = erased)], [expected; 3]);
    assert_eq!(waits!(backoff = Backoff::exponential())[..3], [100, 200, 400].map(ms));
    let mut worker = Worker { backoff: Arc::new(Squares), runs: 0 };
    let waits = timed(|| smol::block_on(worker.run())).1;
    assert_eq!((waits, worker.runs), (if cfg!(default_build) { vec![] } else { vec![ms(1), ms(4)] }, 3));
}

#[test]
fn reset_after_holds_for_a_list_and_for_a_policy() {
    let slow_third = |clock: &VirtualClock| {
        clock.advance(secs(if clock.waits().len() == 2 { 60 } else { 0 }));
        Err::<(), _>(())
    };
    let (listed, policy) = (VirtualClock::new(), VirtualClock::new());
    let delays = Delays::new([1, 2, 3].map(ms)).reset_after(secs(60));
    let _ = listed
        .run(|| retrying!(max_attempts = 5, backoff(delays = [1, 2, 3], reset_after = "1m"), || slow_third(&listed)));
    let _ = policy.run(|| retrying!(max_attempts = 5, backoff = delays, || slow_third(&policy)));
    assert_eq!([listed.waits(), policy.waits()], [[1, 2, 1, 2, 3, 3].map(ms); 2]);
}
