//! A doubt passes up to each attempt around it, with no option.

use std::{
    future::pending,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex, mpsc},
    thread,
    time::Duration,
};

use retry_runtime::{Hedge, RetryScope, RetryTemplate, matcher, recover, retryable, retrying};
use tokio::{
    task::{JoinSet, yield_now},
    time::{sleep, timeout},
};

use crate::support::{Fault, Flaky, ms};

#[retryable(in_doubt = not(Fault::Denied))]
fn charge(bank: &Flaky) -> Result<u32, Fault> {
    bank.call()
}

#[retryable(in_doubt = [])]
async fn hang(bank: &Flaky) -> Result<u32, Fault> {
    let _ = bank.call();
    pending().await
}

#[recover]
fn queue() -> u32 {
    0
}

/// How often a plain call with a catch-all runs `body`, which then fails with an error that says nothing of a doubt.
/// It checks that the catch-all is reached exactly if the call was retried.
fn runs_of(mut body: impl FnMut()) -> u32 {
    let mut runs = 0;
    let result = retrying!(backoff(delay = 0), recover = queue, || {
        runs += 1;
        body();
        Err::<u32, _>(Fault::Busy)
    });
    assert_eq!(result, if runs == 1 { Err(Fault::Busy) } else { Ok(0) });
    runs
}

/// As [`runs_of`], in an async call and in a template's, which must agree. Each attempt is cut off after a second.
async fn async_runs_of(body: impl AsyncFn()) -> u32 {
    let runs = Flaky::down();
    let attempt = async || (runs.call(), body().await).0;
    let in_block =
        retrying!(backoff(delay = 0), attempt_timeout = "1s", recover = queue, async || attempt().await).await;
    let count = runs.calls();
    let template = RetryTemplate::for_errors::<Fault>().attempt_timeout(Duration::from_secs(1)).build().unwrap();
    let in_template = template.call().execute_async_or_recover(|_| attempt(), async |_, _| Ok(0)).await;
    assert_eq!((runs.calls(), &in_template, in_block == Ok(0)), (2 * count, &in_block, count > 1));
    count
}

#[test]
fn an_attempt_around_a_doubt_is_not_retried_and_reaches_no_catch_all() {
    let bank = Flaky::down();
    assert_eq!(runs_of(|| drop(charge(&bank))), 1);
    assert_eq!(runs_of(|| drop(retrying!(|| Ok::<_, Fault>(charge(&bank).is_ok())))), 1, "through a success");
    assert_eq!(RetryTemplate::default().call().execute_or_recover(|_| charge(&bank), |_, _| Ok(0)), Err(Fault::Busy));
    assert_ne!(retrying!(until = |is_paid| *is_paid, || Ok::<_, Fault>(charge(&bank).is_ok())), Ok(true));
    assert_eq!(bank.calls(), 4);

    let panicking = || retrying!(in_doubt = [], || -> Result<(), Fault> { std::panic::resume_unwind(Box::new(())) });
    assert_eq!(runs_of(|| drop(catch_unwind(AssertUnwindSafe(panicking)))), 1);
}

#[test]
fn an_earlier_doubt_and_a_sure_failure_stop_nothing() {
    assert!(charge(&Flaky::down()).is_err());
    assert_eq!(runs_of(|| ()), 3);
    assert_eq!(runs_of(|| drop(retrying!(in_doubt = not(Fault::Busy), max_attempts = 1, || Flaky::down().call()))), 3);
}

#[test]
fn a_fallback_that_names_the_error_gets_it_and_the_doubt_still_passes_up() {
    #[recover(Fault::Busy)]
    fn ask_the_bank_later() -> u32 {
        7
    }
    let checkout = || retrying!(recover = [queue, ask_the_bank_later], || charge(&Flaky::down()));
    assert_eq!(runs_of(|| assert_eq!(checkout(), Ok(7))), 1);
}

#[test]
fn repeatable_and_a_detached_scope_lift_it() {
    let bank = Flaky::down();
    assert_eq!(runs_of(|| drop(RetryScope::detached().run(|| charge(&bank)))), 3);
    assert_eq!(runs_of(|| drop(retrying!(repeatable = true, backoff(delay = 0), || charge(&bank)))), 3);
    let template = RetryTemplate::builder().repeatable(true).build().unwrap();
    assert_eq!(runs_of(|| drop(template.execute(|| charge(&bank)))), 3);
    assert_eq!(bank.calls(), 3 + 9 + 9);
    assert_eq!(runs_of(|| drop(retrying!(template = template, repeatable = false, || charge(&bank)))), 1);
    assert_eq!(runs_of(|| drop((charge(&bank), template.execute(|| charge(&bank))))), 1, "only for what is inside");
}

#[test]
fn a_scope_brings_it_back_from_other_threads() {
    fn far_away(depth: u32) {
        let scope = RetryScope::current();
        let work = move || if depth == 0 { drop(charge(&Flaky::down())) } else { far_away(depth - 1) };
        thread::spawn(move || scope.run(work)).join().unwrap();
    }
    let many_scopes = || (0..100).for_each(|_| drop(RetryScope::current()));
    assert_eq!(runs_of(|| far_away(3)), 1);
    assert_eq!(runs_of(|| (far_away(1), many_scopes()).0), 1);
    assert_eq!(runs_of(many_scopes), 3);
}

#[test]
fn a_chain_of_scopes_of_any_length_needs_no_deep_stack() {
    let chain = || {
        let mut scope = RetryScope::current();
        for _ in 0..20_000 {
            scope = scope.run(RetryScope::current);
        }
        thread::spawn(move || drop(scope.run(|| charge(&Flaky::down())))).join().unwrap();
    };
    assert_eq!(runs_of(chain), 1);
}

#[tokio::test(start_paused = true)]
async fn it_passes_up_in_async_code_and_from_a_call_that_is_dropped_in_its_attempt() {
    let bank = Flaky::down();
    assert_eq!(async_runs_of(async || (drop(charge(&bank)), yield_now().await).0).await, 1);
    assert_eq!(async_runs_of(async || drop(hang(&bank).await)).await, 1, "cut off by `attempt_timeout`");
    assert_eq!(async_runs_of(async || drop(timeout(Duration::from_millis(5), hang(&bank)).await)).await, 1);
    let spawn =
        async || tokio::spawn(RetryScope::current().run_async(async { drop(charge(&Flaky::down())) })).await.unwrap();
    assert_eq!(async_runs_of(spawn).await, 1);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_dropped_while_it_waits_or_where_doubt_is_lifted_stops_nothing() {
    let bank = Flaky::down();
    let waiting = async || drop(retrying!(in_doubt = [], backoff(delay = "1h"), async || bank.call()).await);
    assert_eq!(async_runs_of(waiting).await, 3);
    assert_eq!(async_runs_of(async || drop(RetryScope::detached().run_async(hang(&bank)).await)).await, 3);
    assert_eq!(async_runs_of(async || drop(retrying!(repeatable = true, async || hang(&bank).await).await)).await, 3);
    let template = RetryTemplate::builder().repeatable(true).build().unwrap();
    assert_eq!(async_runs_of(async || drop(template.execute_async(|| hang(&bank)).await)).await, 3);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_still_under_way_in_another_task_is_a_doubt() {
    let paying = || RetryScope::current().run_async(async { drop(hang(&Flaky::down()).await) });
    assert_eq!(async_runs_of(async || tokio::spawn(paying()).await.unwrap()).await, 1, "left running");
    assert_eq!(async_runs_of(async || drop(JoinSet::from_iter([paying()]).join_next().await)).await, 1, "aborted");
    let further = || RetryScope::current().run_async(async move { tokio::spawn(paying()).await.unwrap() });
    assert_eq!(async_runs_of(async || tokio::spawn(further()).await.unwrap()).await, 1);

    let paid = || RetryScope::current().run_async(async { (charge(&Flaky::failing(0)), pending::<()>().await).1 });
    assert_eq!(async_runs_of(async || tokio::spawn(paid()).await.unwrap()).await, 3);
    let lifted = || RetryScope::current().run_async(retrying!(repeatable = true, async || hang(&Flaky::down()).await));
    assert_eq!(async_runs_of(async || drop(tokio::spawn(lifted()).await)).await, 3);
}

#[test]
fn so_is_one_on_a_thread_that_has_yet_to_leave_its_scope() {
    for is_under_way in [true, false] {
        let gate = Arc::new(Mutex::new(()));
        let _closed = gate.lock();
        let leave_a_thread_behind = || {
            let (scope, gate, (arrive, arrived)) = (RetryScope::current(), Arc::clone(&gate), mpsc::channel());
            let block = move || drop((arrive.send(()), gate.lock()));
            let pay = move || {
                retrying!(in_doubt = Fault::Busy, || (is_under_way.then(&block), Flaky::down().call()).1)
                    .map_err(|_| block())
            };
            thread::spawn(move || scope.run(pay));
            arrived.recv().unwrap();
        };
        assert_eq!(runs_of(leave_a_thread_behind), 1, "{is_under_way}");
    }
}

#[tokio::test(start_paused = true)]
async fn no_hedge_starts_beside_a_doubt() {
    let (bank, template) = (Flaky::down(), RetryTemplate::builder().hedge(Hedge::new().after(ms(50))).build().unwrap());
    let linger = async || (charge(&bank), sleep(ms(100)).await).0;
    assert_eq!(retrying!(hedge(after = "50ms"), async || linger().await).await, Err(Fault::Busy));
    assert_eq!((template.execute_async(linger).await, bank.calls()), (Err(Fault::Busy), 2));
}

#[tokio::test(start_paused = true)]
async fn the_doubt_of_an_attempt_that_loses_to_a_final_error_reaches_no_catch_all() {
    let template =
        RetryTemplate::for_errors::<Fault>().hedge(Hedge::new().after(ms(50))).when(|error| *error != Fault::Denied);
    let template = template.build().unwrap();
    for (pays, expected) in [(true, Err(Fault::Denied)), (false, Ok(0))] {
        let attempt = async |number| match number {
            1 if pays => hang(&Flaky::down()).await,
            1 => pending().await,
            _ => Err(Fault::Denied),
        };
        let in_block = retrying!(hedge(after = "50ms"), exclude = Fault::Denied, recover = queue, async |ctx| {
            attempt(ctx.attempt()).await
        });
        let in_template = template.call().execute_async_or_recover(|ctx| attempt(ctx.attempt()), async |_, _| Ok(0));
        assert_eq!((in_block.await, in_template.await), (expected.clone(), expected));
    }
}

#[tokio::test(start_paused = true)]
async fn a_neighbour_in_a_join_is_not_inside() {
    let neighbour = async {
        for _ in 0..20 {
            assert!(charge(&Flaky::down()).is_err());
            yield_now().await;
        }
    };
    assert_eq!(tokio::join!(async_runs_of(async || yield_now().await), neighbour).0, 3);
}

#[test]
fn under_a_key_of_its_own_a_call_is_retried_and_is_in_doubt_only_if_it_never_succeeds() {
    let template = RetryTemplate::builder_for().exclude(matcher!(Fault => Fault::Denied)).build().unwrap();
    let send = |server: &Flaky| template.call().may_have_run(|error| *error == Fault::Busy).execute(|_| server.call());
    let down = Flaky::down();
    assert_eq!((runs_of(|| drop(send(&down))), down.calls()), (1, 3));
    assert_eq!(runs_of(|| assert!(send(&Flaky::failing(2)).is_ok())), 3);
}
