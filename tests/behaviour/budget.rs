//! The retry budget.

use retry_runtime::{RetryBudget, RetryTemplate, retryable, retrying, test_util::VirtualClock};

use crate::support::{Fault, Flaky, Journal, instantly, ms, secs};

#[retryable(max_attempts = unlimited, backoff(delay = 0), budget = budget)]
fn call(budget: &RetryBudget, service: &Flaky) -> Result<u32, Fault> {
    service.call()
}

/// The retries that one call can make now.
fn retries_left(budget: &RetryBudget) -> u32 {
    let service = Flaky::down();
    assert_eq!(call(budget, &service), Err(Fault::Busy));
    service.calls() - 1
}

#[test]
fn a_full_outage_costs_the_calls_plus_the_share_plus_the_floor() {
    let (budget, service, clock) = (RetryBudget::default(), Flaky::down(), VirtualClock::new());
    for _ in 0..10_000 {
        assert_eq!(clock.run(|| call(&budget, &service)), Err(Fault::Busy));
        clock.advance(ms(1));
    }
    // Ten seconds of the floor, and the one second of it that is there at the start.
    assert!((12_100..=10_000 + 2000 + 110).contains(&service.calls()), "{}", service.calls());
}

#[test]
fn it_refills_up_to_its_ceiling() {
    let budget = RetryBudget::builder().share(0.1).floor_per_second(0).ceiling(50).build().unwrap();
    let healthy = |calls| (0..calls).for_each(|_| assert!(call(&budget, &Flaky::failing(0)).is_ok()));
    assert_eq!(retries_left(&budget), 0);
    healthy(198);
    assert_eq!([retries_left(&budget), retries_left(&budget)], [20, 0]);
    healthy(100_000);
    assert_eq!([retries_left(&budget), retries_left(&budget)], [50, 0]);
}

#[test]
fn the_floor_does_not_pile_up() {
    let (budget, clock) = (RetryBudget::builder().share(0.0).floor_per_second(4).build().unwrap(), VirtualClock::new());
    let after = |quiet| {
        clock.advance(quiet);
        clock.run(|| retries_left(&budget))
    };
    assert_eq!([after(ms(0)), after(ms(0)), after(ms(500)), after(secs(3600))], [4, 0, 2, 4]);
}

#[test]
fn a_template_says_why_it_stopped_and_pays_only_for_retries_that_it_makes() {
    let (budget, journal) =
        (RetryBudget::builder().share(0.0).floor_per_second(3).build().unwrap(), Journal::default());
    let template = RetryTemplate::builder().budget(budget).listener(journal.clone()).build().unwrap();
    let attempts = || {
        let service = Flaky::down();
        assert!(template.execute(|| service.call()).is_err());
        (service.calls(), journal.last())
    };
    let expected = [(3, "close exhausted"), (2, "close budget_spent"), (1, "close budget_spent")]
        .map(|(calls, close)| (calls, close.to_owned()));
    assert_eq!(VirtualClock::new().run(|| [attempts(), attempts(), attempts()]), expected);
}

#[test]
fn wrong_settings_are_refused() {
    let builder = RetryBudget::builder;
    for wrong in [builder().share(1.5), builder().share(-0.1), builder().share(f64::NAN), builder().ceiling(0)] {
        assert!(wrong.clone().build().is_err(), "{wrong:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_burst_spends_the_share_that_it_has_earned() {
    let budget = RetryBudget::builder().floor_per_second(0).build().unwrap();
    let calls = (0..3000).map(|number| (budget.clone(), Flaky::failing(u32::from(number % 5 == 0))));
    let calls = calls.map(|(budget, service)| async move {
        retrying!(budget = budget, async || {
            tokio::time::sleep(ms(10)).await;
            service.call()
        })
        .await
    });
    assert!(calls.collect::<tokio::task::JoinSet<_>>().join_all().await.iter().all(Result::is_ok));
}

#[test]
fn a_wait_that_the_server_asks_for_and_a_retry_after_progress_are_free() {
    let empty = RetryBudget::builder().share(0.0).floor_per_second(0).build().unwrap();
    let attempts = |hint, progresses| {
        let mut attempts = 0;
        let result = instantly(|| {
            retrying!(budget = empty, retry_after = Fault::hint, context = ctx, || {
                attempts += 1;
                if progresses && attempts == 1 {
                    ctx.progressed();
                }
                Err::<(), _>(Fault::SlowDown { hint })
            })
        });
        assert!(result.is_err());
        attempts
    };
    assert_eq!(
        [attempts(None, false), attempts(Some(ms(0)), false), attempts(Some(ms(1)), false), attempts(None, true)],
        [1, 1, 3, 2]
    );
}

#[test]
fn a_success_can_earn_more() {
    let budget = RetryBudget::builder().share(0.0).success_share(0.5).floor_per_second(0).build().unwrap();
    (0..10).for_each(|_| assert!(call(&budget, &Flaky::failing(0)).is_ok()));
    assert_eq!([retries_left(&budget), retries_left(&budget)], [5, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_retry_can_wait_for_its_turn_if_that_comes_in_time() {
    for (timeout, expected) in [(None, 3), (Some(secs(100)), 10)] {
        let budget = RetryBudget::builder().share(0.0).floor_per_second(1).waits_for_turn(true).build().unwrap();
        let builder = RetryTemplate::builder().budget(budget);
        let template = if let Some(timeout) = timeout { builder.timeout(timeout) } else { builder }.build().unwrap();
        let (began, mut calls) = (tokio::time::Instant::now(), tokio::task::JoinSet::new());
        for (template, service) in (0..10).map(|_| (template.clone(), Flaky::failing(1))) {
            calls.spawn(async move {
                template.execute_async(|| service.call_async()).await.map(|_| began.elapsed().as_secs())
            });
        }
        let served: Vec<_> = calls.join_all().await.into_iter().flatten().collect();
        assert_eq!(served, (0..expected).collect::<Vec<_>>());
    }
}

#[tokio::test(start_paused = true)]
async fn what_calls_earn_moves_the_line_up_but_shortens_no_delay() {
    #[retryable(budget = budget, timeout = "1m", backoff(delay = delay), context = ctx)]
    async fn fail_once(budget: &RetryBudget, delay: u64) -> Result<u128, Fault> {
        if ctx.attempt() == 1 { Err(Fault::Busy) } else { Ok(ctx.elapsed().as_millis()) }
    }
    #[retryable(budget = budget)]
    fn succeed(budget: &RetryBudget) -> Result<(), Fault> {
        Ok(())
    }
    let budget = RetryBudget::builder().share(0.0).success_share(0.5).floor_per_second(1).waits_for_turn(true);
    let budget = budget.build().unwrap();
    let other_traffic = async {
        tokio::time::sleep(ms(50)).await;
        (0..20).for_each(|_| succeed(&budget).unwrap());
    };
    let [first, second, third, fourth] = [1, 1, 1, 2000].map(|delay| fail_once(&budget, delay));
    let ended = tokio::join!(biased; first, second, third, fourth, other_traffic);
    // Their turns were after 0, 1, 2 and 3 s, and each looks again after an eighth of its wait.
    assert_eq!(ended, (Ok(1), Ok(125), Ok(250), Ok(2000), ()));
}
