//! `guard_nested`: retries that do not multiply, and a deadline that calls inside inherit.

use std::{future::pending, io, panic::catch_unwind, thread, time::Duration};

use retry_runtime::{
    Backoff, CircuitBreaker, RetryBudget, RetryError, RetryScope, RetryTemplate, recover, retryable, retrying,
    test_util::VirtualClock,
};
use tokio::time::{Instant, sleep};

use crate::support::{Fault, Flaky, Journal, instantly, ms, secs, sent, timed};

#[retryable(backoff(delay = 0))]
fn fetch(service: &Flaky) -> Result<u32, Fault> {
    service.call()
}

#[retryable(backoff(delay = 0))]
async fn fetch_async(service: &Flaky) -> Result<u32, Fault> {
    service.call_async().await
}

/// Runs `body` under a guard of 3 attempts. Gives how many it has made, and its last entry in the journal.
fn guarded<T>(mut body: impl FnMut() -> Result<T, Fault>) -> (u32, String) {
    let (mut attempts, journal) = (0, Journal::default());
    let _outcome = retrying!(guard_nested = true, backoff(delay = 0), listeners = [journal], || {
        attempts += 1;
        body()
    });
    (attempts, journal.last())
}

fn stopped_at_once() -> (u32, String) {
    (1, "close retried_below".to_owned())
}

fn retried_as_ever() -> (u32, String) {
    (3, "close exhausted".to_owned())
}

#[test]
fn a_call_that_misses_its_turn_at_a_throttle_has_given_up() {
    let throttle = retry_runtime::Throttle::default();
    let limited = |fault: Fault| {
        retrying!(throttle = throttle, retry_after = |_| Some(secs(50)), timeout = "1s", || Err::<(), _>(fault.clone()))
    };
    instantly(|| {
        assert_eq!(limited(Fault::Busy), Err(Fault::Busy));
        assert_eq!(guarded(|| limited(Fault::Denied)), stopped_at_once());
    });
}

fn template(is_guard: bool) -> RetryTemplate {
    RetryTemplate::builder().guard_nested(is_guard).build().unwrap()
}

#[test]
fn three_sync_layers_make_three_calls_whatever_their_kinds_and_errors() {
    #[retryable(guard_nested = is_guard)]
    fn attribute(is_guard: bool, inner: &dyn Fn() -> Result<u32, String>) -> io::Result<u32> {
        inner().map_err(io::Error::other)
    }
    let layer = |kind, is_guard, inner: &dyn Fn() -> Result<u32, String>| match kind {
        0 => attribute(is_guard, inner).map_err(|error| error.to_string()),
        1 => retrying!(guard_nested = is_guard, || inner().map_err(|_| Fault::Busy)).map_err(|error| error.to_string()),
        _ => template(is_guard).execute(|| inner().map_err(|text| text.len())).map_err(|error| error.to_string()),
    };
    for kinds in (0..27).map(|mix| [mix % 3, mix / 3 % 3, mix / 9]) {
        for (guards, calls) in [([true, true], 3), ([true, false], 9), ([false, true], 9), ([false, false], 27)] {
            let service = Flaky::down();
            let bottom = || layer(kinds[2], false, &|| service.call().map_err(|error| error.to_string()));
            let result = instantly(|| layer(kinds[0], guards[0], &|| layer(kinds[1], guards[1], &bottom)));
            assert_eq!((result.is_err(), service.calls()), (true, calls), "{kinds:?} {guards:?}");
        }
    }
}

#[test]
fn three_async_layers_make_three_calls_whatever_their_kinds_and_errors() {
    type Layer<'a> = std::pin::Pin<Box<dyn Future<Output = Result<u32, String>> + Send + 'a>>;

    #[retryable(guard_nested = true)]
    async fn attribute(kinds: &[u8], service: &Flaky) -> io::Result<u32> {
        layers(kinds, service).await.map_err(io::Error::other)
    }
    #[retryable(template = template(true))]
    async fn by_template(kinds: &[u8], service: &Flaky) -> anyhow::Result<u32> {
        layers(kinds, service).await.map_err(anyhow::Error::msg)
    }
    fn layers<'a>(kinds: &'a [u8], service: &'a Flaky) -> Layer<'a> {
        Box::pin(async move {
            match kinds {
                [] => service.call_async().await.map_err(|error| error.to_string()),
                [0, rest @ ..] => attribute(rest, service).await.map_err(|error| error.to_string()),
                [1, rest @ ..] => by_template(rest, service).await.map_err(|error| error.to_string()),
                [2, rest @ ..] => retrying!(guard_nested = true, async || layers(rest, service).await).await,
                [3, rest @ ..] => template(true).execute_async(|| layers(rest, service)).await,
                [_, rest @ ..] => template(true).call().execute_async(|_| layers(rest, service)).await,
            }
        })
    }
    for kinds in (0..125).map(|mix| [mix % 5, mix / 5 % 5, mix / 25]) {
        let service = Flaky::down();
        assert_eq!((sent(layers(&kinds, &service)), service.calls()), (Err("busy".to_owned()), 3), "{kinds:?}");
    }
}

#[test]
fn an_async_guard_sees_a_sync_call_and_one_made_before_the_future() {
    let service = Flaky::down();
    assert!(sent(retrying!(guard_nested = true, async || fetch(&service))).is_err());
    assert!(sent(template(true).execute_async(|| std::future::ready(fetch(&service)))).is_err());
    assert_eq!(service.calls(), 6);
}

#[test]
fn an_attempt_with_no_give_up_inside_is_retried_as_ever() {
    assert_eq!(guarded(|| fetch(&Flaky::down())), stopped_at_once());
    assert_eq!(guarded(|| fetch(&Flaky::failing(2)).and(Err::<(), _>(Fault::Busy))), retried_as_ever());
    assert_eq!(guarded(|| retrying!(max_attempts = 1, || Flaky::down().call())), retried_as_ever());
    assert_eq!(guarded(|| retrying!(exclude = Fault::Busy, || Flaky::down().call())), retried_as_ever());

    let never_ready = || retrying!(until = |_| false, accept_last = true, backoff(delay = 0), || Ok::<_, Fault>(0));
    assert_eq!(guarded(|| never_ready().and(Err::<(), _>(Fault::Busy))), retried_as_ever());
}

#[test]
fn a_give_up_counts_only_for_its_own_attempt_and_only_if_that_fails() {
    assert_eq!(guarded(|| fetch(&Flaky::down()).or(Ok(0))), (1, "close succeeded".to_owned()));

    let own = Flaky::failing(1);
    assert_eq!(guarded(|| own.call().and_then(|_| fetch(&Flaky::down()))), (2, "close retried_below".to_owned()));

    assert!(fetch(&Flaky::down()).is_err());
    assert_eq!(guarded(|| Flaky::down().call()), retried_as_ever());
}

#[test]
fn a_call_that_has_retried_gives_up_with_any_error() {
    let then_denied = || {
        let service = Flaky::failing(1);
        retrying!(exclude = Fault::Denied, backoff(delay = 0), || service.call().and(Err::<(), _>(Fault::Denied)))
    };
    assert_eq!(guarded(then_denied), stopped_at_once());
}

#[test]
fn a_deadline_a_budget_a_breaker_or_doubt_is_a_give_up_without_a_retry() {
    let service = Flaky::down();
    let budget = RetryBudget::builder().share(0.0).floor_per_second(0).build().unwrap();
    let breaker = CircuitBreaker::builder().failures(1).build().unwrap();
    let slow_down = || service.call().map_err(|_| Fault::SlowDown { hint: Some(secs(600)) });
    instantly(|| {
        assert_eq!(guarded(|| retrying!(timeout = "500ms", || service.call())), stopped_at_once());
        assert_eq!(guarded(|| retrying!(retry_after = Fault::hint, || slow_down())), stopped_at_once());
        assert_eq!(guarded(|| retrying!(budget = budget, || service.call())), stopped_at_once());
        assert_eq!(guarded(|| retrying!(in_doubt = Fault::Busy, || service.call())), (1, "close in_doubt".to_owned()));
        assert_eq!(guarded(|| retrying!(circuit_breaker = breaker, || service.call())), stopped_at_once());
        assert_eq!(service.calls(), 5);
        assert_eq!(guarded(|| retrying!(circuit_breaker = breaker, || service.call())), stopped_at_once());
        assert_eq!(service.calls(), 5, "the open breaker has refused that one");
    });
}

#[test]
fn a_give_up_goes_up_through_a_guard_that_would_not_have_retried_anyway() {
    let excluding = || retrying!(guard_nested = true, exclude = Fault::Busy, || fetch(&Flaky::down()));
    assert_eq!(guarded(excluding), stopped_at_once());
    assert_eq!(
        guarded(|| retrying!(guard_nested = true, max_attempts = 1, || fetch(&Flaky::down()))),
        stopped_at_once()
    );
}

#[test]
fn a_call_that_recovers_has_not_given_up() {
    #[retryable(backoff(delay = 0), recover = cached)]
    fn price(cache: &Flaky) -> Result<u32, Fault> {
        let _ = cache;
        Err(Fault::Busy)
    }
    #[recover]
    fn cached(_: Fault, cache: &Flaky) -> Result<u32, Fault> {
        cache.call()
    }
    #[retryable(backoff(delay = 0), recover = for_denied)]
    fn unmatched() -> Result<u32, Fault> {
        Err(Fault::Busy)
    }
    #[recover(Fault::Denied)]
    fn for_denied(_: Fault) -> u32 {
        0
    }
    let by_template =
        |cache: &Flaky| template(false).call().execute_or_recover(|_| Err(Fault::Busy), |_, _| cache.call());
    let then_fail = |result: Result<u32, Fault>| result.and(Err::<(), _>(Fault::Busy));

    assert_eq!(guarded(|| then_fail(price(&Flaky::failing(0)))), retried_as_ever());
    assert_eq!(guarded(|| then_fail(by_template(&Flaky::failing(0)))), retried_as_ever());
    assert_eq!(guarded(|| price(&Flaky::down())), stopped_at_once());
    assert_eq!(guarded(|| by_template(&Flaky::down())), stopped_at_once());
    assert_eq!(guarded(unmatched), stopped_at_once());
}

#[test]
fn the_guard_still_recovers_and_keeps_the_error_of_its_attempt() {
    #[retryable(guard_nested = true, recover = explain)]
    fn report() -> Result<String, Fault> {
        fetch(&Flaky::down()).map(|count| count.to_string()).map_err(|_| Fault::Status(503))
    }
    #[recover(context = ctx)]
    fn explain(error: Fault) -> String {
        format!("{error} {} {:?}", ctx.attempt(), ctx.stop_reason())
    }
    assert_eq!(report().unwrap(), "status 503 1 Some(RetriedBelow)");
}

#[test]
fn a_detached_call_stops_nothing() {
    let detached = RetryScope::detached();
    assert_eq!(guarded(|| detached.run(|| fetch(&Flaky::down()))), retried_as_ever());
    assert_eq!(
        guarded(|| detached.run(|| fetch(&Flaky::down())).or_else(|_| fetch(&Flaky::down()))),
        stopped_at_once()
    );

    let cache = Flaky::down();
    assert!(sent(retrying!(guard_nested = true, async || detached.run_async(fetch_async(&cache)).await)).is_err());
    assert_eq!(cache.calls(), 9);
}

#[test]
fn a_thread_is_inside_only_if_it_is_given_the_scope() {
    assert_eq!(guarded(|| thread::spawn(|| fetch(&Flaky::down())).join().unwrap()), retried_as_ever());
    let in_scope = || {
        let scope = RetryScope::current();
        thread::spawn(move || scope.run(|| fetch(&Flaky::down()))).join().unwrap()
    };
    assert_eq!(guarded(in_scope), stopped_at_once());
    assert_eq!(in_scope(), Err(Fault::Busy), "outside a guard the scope does nothing");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_task_is_inside_only_if_it_is_given_the_scope() {
    #[retryable(guard_nested = true, backoff(delay = 0))]
    async fn spawning(service: &'static Flaky, carries_scope: bool) -> Result<u32, Fault> {
        let task = if carries_scope {
            tokio::spawn(RetryScope::current().run_async(fetch_async(service)))
        } else {
            tokio::spawn(fetch_async(service))
        };
        task.await.unwrap()
    }
    static SERVICES: [Flaky; 2] = [Flaky::down(), Flaky::down()];
    let tasks: Vec<_> = (0..400).map(|index| tokio::spawn(spawning(&SERVICES[index % 2], index % 2 == 0))).collect();
    for task in tasks {
        assert_eq!(task.await.unwrap(), Err(Fault::Busy));
    }
    assert_eq!(SERVICES.each_ref().map(Flaky::calls), [200 * 3, 200 * 9]);
}

#[tokio::test(start_paused = true)]
async fn a_neighbour_in_a_join_is_not_inside() {
    let (own, neighbour) = (Flaky::down(), Flaky::down());
    let guard = retrying!(guard_nested = true, timeout = "5s", async || {
        sleep(ms(10)).await;
        own.call()
    });
    let beside = async {
        assert!(fetch_async(&neighbour).await.is_err());
        retrying!(async |ctx| Ok::<_, Fault>(ctx.remaining())).await
    };
    assert_eq!(tokio::join!(guard, beside), (Err(Fault::Busy), Ok(None)));
    assert_eq!((own.calls(), neighbour.calls()), (3, 3));
}

#[test]
fn a_panic_leaves_the_guard() {
    let panics = || retrying!(guard_nested = true, timeout = "5s", || -> Result<(), Fault> { panic!("in the body") });
    assert!(catch_unwind(panics).is_err());
    assert_eq!(retrying!(|ctx| Ok::<_, Fault>(ctx.remaining())), Ok(None));
}

#[test]
fn no_call_inside_waits_past_the_deadline() {
    #[retryable(max_attempts = 100)]
    fn patient(service: &Flaky) -> Result<u32, Fault> {
        service.call()
    }
    let plain = RetryTemplate::builder().max_attempts(100).backoff(Backoff::fixed()).build().unwrap();
    let inner: [&dyn Fn(&Flaky) -> _; 3] = [&patient, &|service| plain.execute(|| service.call()), &|service| {
        retrying!(guard_nested = true, max_attempts = 1, timeout = "1h", || patient(service))
    }];
    for inner in inner {
        let service = Flaky::down();
        let (result, waits) = timed(|| retrying!(guard_nested = true, timeout = "3500ms", || inner(&service)));
        assert_eq!((result, waits, service.calls()), (Err(Fault::Busy), vec![secs(1); 3], 4));
    }
}

#[test]
fn remaining_shows_the_earliest_deadline() {
    #[retryable(timeout = own, context = ctx)]
    fn remaining(own: Option<Duration>) -> Result<Option<Duration>, Fault> {
        Ok(ctx.remaining())
    }
    let clock = VirtualClock::new();
    let seen = clock.run(|| {
        retrying!(guard_nested = true, timeout = "10s", || {
            clock.advance(secs(3));
            Ok::<_, Fault>([
                remaining(None)?,
                remaining(Some(secs(60)))?,
                remaining(Some(secs(2)))?,
                retrying!(guard_nested = true, || remaining(None))?,
                retrying!(guard_nested = true, timeout = "4s", || remaining(None))?,
                retrying!(timeout = "4s", || remaining(None))?,
                RetryScope::detached().run(|| remaining(None))?,
            ])
        })
    });
    assert_eq!(seen.unwrap(), [Some(7), Some(7), Some(2), Some(7), Some(4), Some(7), None].map(|left| left.map(secs)));
}

#[tokio::test(start_paused = true)]
async fn the_deadline_ends_an_attempt_inside_that_has_an_attempt_timeout() {
    #[retryable(attempt_timeout = "1m")]
    async fn hung() -> Result<(), Fault> {
        pending().await
    }
    let started = Instant::now();
    let result = retrying!(guard_nested = true, timeout = "2s", async || hung().await).await;
    assert_eq!((result, started.elapsed()), (Err(RetryError::AttemptTimedOut.into()), secs(2)));
}

#[test]
fn a_function_can_take_the_guard_from_its_block_or_template_and_turn_it_off() {
    struct Client(Flaky);

    #[retry_runtime::enable_retry(guard_nested = true, backoff(delay = 0))]
    impl Client {
        #[retryable]
        fn inherits(&self) -> Result<u32, Fault> {
            fetch(&self.0)
        }

        #[retryable(guard_nested = false)]
        fn turns_off(&self) -> Result<u32, Fault> {
            fetch(&self.0)
        }
    }
    let calls = |method: fn(&Client) -> Result<u32, Fault>| {
        let client = Client(Flaky::down());
        assert!(method(&client).is_err());
        client.0.calls()
    };
    assert_eq!([calls(Client::inherits), calls(Client::turns_off)], [3, 9]);
    assert_eq!(calls(|client| retrying!(template = template(true), || fetch(&client.0))), 3);
    assert_eq!(calls(|client| retrying!(template = template(true), guard_nested = false, || fetch(&client.0))), 9);
}

#[test]
fn calls_inside_inherit_the_attempt_timeout_too() {
    let service = Flaky::down();
    let inner = async || retrying!(max_attempts = 5, async || service.call()).await;
    let outer = retrying!(guard_nested = true, attempt_timeout = 2500, async || -> Result<_, Fault> { inner().await });
    assert_eq!((sent(outer), service.calls()), (Err(Fault::Busy), 3));
}

#[test]
fn a_give_up_that_the_body_has_got_over_does_not_end_its_polling() {
    let mut polls = 0;
    let poll = || {
        retrying!(guard_nested = true, until = |is_ready| *is_ready, accept_last = true, || {
            polls += 1;
            Ok::<_, Fault>(fetch(&Flaky::down()).is_ok())
        })
    };
    assert_eq!((instantly(poll), polls), (Ok(false), 3));
}

#[test]
fn a_stateful_guard_has_its_key_exhausted_by_a_give_up_inside() {
    #[retryable(guard_nested = true, stateful(key = 1))]
    fn deliver(service: &Flaky) -> Result<u32, Fault> {
        fetch(service)
    }
    let service = Flaky::down();
    let [first, second] = instantly(|| [deliver(&service), deliver(&service)]);
    assert_eq!((first, service.calls()), (Err(Fault::Busy), 3));
    assert!(matches!(second, Err(Fault::Retry(RetryError::Exhausted { attempts: 1, .. }))), "{second:?}");
}

#[test]
#[cfg(not(default_build))]
fn a_doubt_inside_leaves_the_key_of_an_idempotent_guard_in_doubt() {
    #[retryable(guard_nested = true, idempotent(key = order, fingerprint = None), in_doubt = [])]
    fn pay(order: u32, bank: &Flaky, is_doubtful: bool) -> Result<u32, Fault> {
        let charge = || if is_doubtful { retrying!(in_doubt = Fault::Busy, || bank.call()) } else { fetch(bank) };
        retrying!(guard_nested = true, || charge())
    }
    let bank = Flaky::down();
    let doubtful = instantly(|| [pay(1, &bank, true), pay(1, &bank, true)]);
    assert_eq!((doubtful, bank.calls()), ([Err(Fault::Busy), Err(RetryError::InDoubt.into())], 1));
    assert_eq!(instantly(|| [pay(2, &bank, false), pay(2, &bank, false)]), [Err(Fault::Busy), Err(Fault::Busy)]);
}
