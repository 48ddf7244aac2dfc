//! When the user's closures and errors are dropped, and what is read after the user's policies have run.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use retry_runtime::{
    BackOffPolicy, BackOffStep, Backoff, RetryPolicy, RetryTemplate, StopSignal, policy::ProposedRetry, retryable,
    test_util::VirtualClock,
};

use crate::support::{Flaky, Journal, ms, sent};

/// Writes its name in the journal when it is dropped.
#[derive(Debug)]
struct Dropped(&'static str, Journal);

impl Dropped {
    /// A closure that calls this captures the whole value, where one that read the field would capture only that.
    fn name(&self) -> &'static str {
        self.0
    }
}

impl Drop for Dropped {
    fn drop(&mut self) {
        self.1.note(format_args!("drop {}", self.0));
    }
}

/// A policy that allows every retry, after running this closure.
struct Before<F>(F);

impl<F: Fn() + Send + Sync> RetryPolicy for Before<F> {
    fn can_retry(&self, _: &ProposedRetry<'_>) -> bool {
        (self.0)();
        true
    }
}

#[test]
fn a_calls_closures_are_dropped_before_recovery_which_may_want_their_locks() {
    let journal = Journal::default();
    let template = RetryTemplate::builder().max_attempts(1).listener(journal.clone()).build().unwrap();
    let (in_until, in_operation) = (Dropped("until", journal.clone()), Dropped("operation", journal.clone()));
    let call =
        template.call().until_or(move |()| !in_until.name().is_empty(), |_| "not ready").execute_async_or_recover(
            move |_| std::future::ready(Err(in_operation.name())),
            |_, _| async {
                journal.note("recover");
                Ok(())
            },
        );
    assert_eq!(sent(call), Ok(()));
    assert_eq!(journal.entries()[2..], ["drop operation", "drop until", "recover", "close exhausted recovered"]);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_call_drops_its_last_error_before_it_closes() {
    #[retryable(stop = StopSignal::new(), listeners = journal)]
    async fn fail(journal: &Journal) -> Result<(), Dropped> {
        Err(Dropped("error", journal.clone()))
    }
    let journal = Journal::default();
    assert!(tokio::time::timeout(ms(1), fail(&journal)).await.is_err());
    assert_eq!(journal.entries()[2..], ["wait 1s", "drop error", "close cancelled"]);
}

#[test]
fn the_time_that_a_policy_takes_counts_toward_timeout() {
    let (clock, service) = (VirtualClock::new(), Flaky::down());
    let policy_clock = clock.clone();
    let slow = Before(move || policy_clock.advance(ms(200)));
    let template = RetryTemplate::builder().policy(slow).timeout(ms(100)).build().unwrap();
    assert!(clock.run(|| template.execute(|| service.call())).is_err());
    assert_eq!(service.calls(), 1);
}

#[test]
fn a_signal_that_a_policy_gives_is_seen_before_the_wait() {
    let (signal, journal) = (StopSignal::new(), Journal::default());
    let builder = RetryTemplate::builder().backoff(Backoff::fixed()).listener(journal.clone()).stop(signal.clone());
    let template = builder.policy(Before(move || signal.stop())).build().unwrap();
    assert!(VirtualClock::new().run(|| template.execute(|| Flaky::down().call())).is_err());
    assert_eq!(journal.entries(), ["open", "error 1 Busy", "close stopped"]);
}

#[test]
fn a_timed_call_asks_its_backoff_for_reset_after_at_each_attempt() {
    struct Linear(Arc<AtomicBool>);
    impl BackOffPolicy for Linear {
        fn wait(&self, step: BackOffStep) -> Duration {
            ms(10) * step.number()
        }

        fn resets_after(&self) -> Option<Duration> {
            self.0.load(SeqCst).then_some(ms(5))
        }
    }
    let (clock, resets) = (VirtualClock::new(), Arc::new(AtomicBool::new(false)));
    let template = RetryTemplate::builder().backoff(Linear(resets.clone())).timeout(ms(45)).build().unwrap();
    resets.store(true, SeqCst);
    let slow = || {
        clock.advance(ms(6));
        Err::<(), _>(())
    };
    assert_eq!((clock.run(|| template.execute(slow)), clock.waits()), (Err(()), vec![ms(10); 2]));
}
