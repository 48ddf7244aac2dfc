//! Breakers open and messages are exhausted however slowly they fail, and however many others do.

use std::{collections::VecDeque, future::pending};

use retry_runtime::{Backoff, CircuitBreaker, CircuitState, RetryError, RetryTemplate, retrying};
use tokio::time::sleep;

use crate::support::{Fault, instantly, secs};

#[tokio::test(start_paused = true)]
async fn time_spent_failing_does_not_age_the_window() {
    async fn hang(breaker: &CircuitBreaker, attempts: u32, delay: u64) {
        let call = retrying!(
            circuit_breaker = breaker,
            max_attempts = attempts,
            attempt_timeout = "6s",
            backoff(delay = delay),
            async || { pending::<Result<(), Fault>>().await }
        );
        assert!(call.await.is_err());
    }
    let by_rate = || CircuitBreaker::builder().failure_rate(0.5).min_calls(3).build().unwrap();
    for new in [CircuitBreaker::default as fn() -> _, by_rate] {
        let [in_one_call, in_three, with_rests] = [new(), new(), new()];
        hang(&in_one_call, 3, 60_000).await;
        for _ in 0..3 {
            hang(&in_three, 1, 0).await;
        }
        for _ in 0..6 {
            hang(&with_rests, 1, 0).await;
            sleep(secs(3)).await;
        }
        let states = [in_one_call, in_three, with_rests].map(|breaker| breaker.state());
        assert_eq!(states, [CircuitState::Open, CircuitState::Open, CircuitState::Closed]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_with_no_state_is_timed_only_while_the_window_has_a_failure() {
    let breaker = CircuitBreaker::default();
    let call = async |takes, outcome: Result<(), Fault>| {
        let _ = retrying!(circuit_breaker = breaker, max_attempts = 1, async || (
            sleep(secs(takes)).await,
            outcome.clone()
        )
            .1)
        .await;
    };
    for _ in 0..5 {
        call(0, Err(Fault::Busy)).await;
        call(6, Ok(())).await;
    }
    assert_eq!(breaker.state(), CircuitState::Closed);
    for _ in 0..3 {
        call(6, Err(Fault::Busy)).await;
    }
    assert_eq!(breaker.state(), CircuitState::Open);
}

#[test]
fn each_poison_message_is_exhausted_at_twice_the_capacity() {
    for (capacity, messages, attempts) in [(1, 2, 3), (500, 501, 3), (500, 1000, 3), (500, 1000, 10)] {
        let template = RetryTemplate::builder().max_attempts(attempts).stateful_capacity(capacity).build().unwrap();
        let (mut queue, mut deliveries): (VecDeque<u32>, _) = ((0..messages).collect(), 0);
        while let Some(id) = queue.pop_front() {
            deliveries += 1;
            assert!(deliveries <= 3 * messages * (attempts + 1), "{} of {messages} are left", queue.len());
            if template.call().stateful(id, |_| "dead letter").execute(|_| Err::<(), _>("poison")) == Err("poison") {
                queue.push_back(id);
            }
        }
    }
}

#[test]
fn a_table_that_is_full_of_keys_which_never_come_again_still_takes_a_new_one() {
    let template = RetryTemplate::builder().stateful_capacity(100).build().unwrap();
    let deliver = |id: u32| template.call().stateful(id, |_| "dead letter").execute(|_| Err::<(), _>("poison"));
    assert!((0..100).all(|id| deliver(id) == Err("poison")));
    assert!((0..40).any(|_| deliver(100) == Err("dead letter")));
}

#[test]
fn breakers_open_at_twice_the_capacity() {
    for hosts in [501, 1000] {
        let breaker = CircuitBreaker::builder().capacity(500).build().unwrap();
        let template =
            RetryTemplate::for_errors::<Fault>().max_attempts(1).backoff(Backoff::none()).circuit_breaker(breaker);
        let template = template.build().unwrap();
        let is_refused = |host: &u32| {
            template.call().per(host).execute(|_| Err::<(), _>(Fault::Busy)) == Err(RetryError::CircuitOpen.into())
        };
        let rounds = instantly(|| [(); 6].map(|()| (0..hosts).filter(is_refused).count()));
        assert!(rounds[..3] == [0; 3] && rounds[3..].iter().all(|refused| *refused >= 200), "{hosts}: {rounds:?}");
    }
}
