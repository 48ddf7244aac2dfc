//! `before_retry`, `on_give_up`, and the context in a recover function.

use std::{
    future::pending,
    io,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
};

use retry_runtime::{
    Backoff, RetryContext, RetryError, RetryTemplate, StopReason, enable_retry, recover, retryable, retrying,
    test_util::VirtualClock,
};

use crate::support::{Fault, Flaky, Journal, instantly, ms, secs, sent, timed};

#[derive(Default)]
struct Client {
    token: u32,
    is_revoked: bool,
    journal: Journal,
}

#[enable_retry(listeners = [self.journal])]
impl Client {
    fn refresh(&mut self, error: &Fault) -> Result<(), Fault> {
        self.journal.note(format_args!("refresh after {error}"));
        self.token += 1;
        if self.is_revoked { Err(Fault::Denied) } else { Ok(()) }
    }

    async fn refresh_async(&mut self, error: &Fault) -> Result<(), Fault> {
        tokio::task::yield_now().await;
        self.refresh(error)
    }

    fn send(&self) -> Result<u32, Fault> {
        if self.token == 0 { Err(Fault::Status(401)) } else { Ok(self.token) }
    }

    #[retryable(before_retry = |error| self.refresh(error), recover = Self::signed_out)]
    fn list(&mut self) -> Result<u32, Fault> {
        self.send()
    }

    #[retryable(before_retry = |error| self.refresh_async(error).await, recover = Self::signed_out)]
    async fn list_async(&mut self) -> Result<u32, Fault> {
        self.send()
    }

    #[recover(Fault::Denied, context = ctx)]
    fn signed_out(&self) -> u32 {
        self.journal.note(format_args!("{:?} {:?}", ctx.stop_reason(), ctx.errors()));
        0
    }
}

#[test]
fn before_retry_runs_between_the_decision_and_the_wait() {
    let (mut sync, mut asynchronous) = (Client::default(), Client::default());
    assert_eq!((instantly(|| sync.list()), sent(asynchronous.list_async())), (Ok(1), Ok(1)));
    let expected =
        ["open", "error 1 status 401", "refresh after status 401", "wait 1s", "success 2", "close succeeded"];
    assert_eq!([sync.journal.entries(), asynchronous.journal.entries()], [expected; 2]);
}

#[test]
fn its_error_ends_the_call_and_goes_to_recovery() {
    let [mut sync, mut asynchronous] = [(); 2].map(|()| Client { is_revoked: true, ..Client::default() });
    assert_eq!((timed(|| sync.list()), sent(asynchronous.list_async())), ((Ok(0), vec![]), Ok(0)));
    let ending = [r#"Some(BeforeRetryFailed) ["status 401", "denied"]"#, "close before_retry_failed recovered"];
    assert_eq!([&sync.journal.entries()[3..], &asynchronous.journal.entries()[3..]], [ending; 2]);
}

#[test]
fn it_does_not_run_when_no_retry_follows() {
    let mut runs = 0;
    let fail = |fault| Err::<(), _>(fault);
    instantly(|| {
        assert!(retrying!(before_retry = |_| runs += 1, || fail(Fault::Busy)).is_err());
        assert!(retrying!(before_retry = |_| runs += 10, exclude = Fault::Denied, || fail(Fault::Denied)).is_err());
        assert!(retrying!(before_retry = |_| runs += 100, timeout = "5ms", || fail(Fault::Busy)).is_err());
        assert!(retrying!(before_retry = |_| runs += 1000, until = |()| false, || Ok::<_, Fault>(())).is_err());
    });
    assert_eq!(runs, 2);
}

#[test]
fn its_time_counts_toward_the_timeout() {
    let (clock, service, journal) = (VirtualClock::new(), Flaky::down(), Journal::default());
    let result = clock.run(|| {
        retrying!(
            timeout = "5s",
            max_attempts = 9,
            listeners = [journal],
            before_retry = |_| clock.advance(secs(2)),
            || service.call()
        )
    });
    assert_eq!((result, service.calls(), clock.elapsed()), (Err(Fault::Busy), 2, secs(5)));
    assert_eq!(journal.last(), "close timed_out");
}

#[retryable(before_retry = |_, ctx| { mirror = format!("mirror {}", ctx.attempt()); tried.push(mirror.clone()); })]
fn download(mut mirror: String, tried: &mut Vec<String>) -> Result<String, String> {
    if tried.len() < 2 { Err(mirror) } else { Ok(mirror) }
}

#[retryable(context = ctx, before_retry = async |error| {
    tokio::task::yield_now().await;
    *port = error.to_string().parse::<u16>().map_err(io::Error::other)? + u16::try_from(ctx.attempt()).unwrap();
    Ok(())
})]
async fn redirected(port: &mut u16, reply: &str) -> io::Result<u16> {
    if *port == 80 { Err(io::Error::other(reply)) } else { Ok(*port) }
}

#[test]
fn it_may_change_the_arguments_and_use_a_question_mark() {
    assert_eq!(instantly(|| download("origin".into(), &mut Vec::new())), Ok("mirror 2".into()));
    assert_eq!(sent(redirected(&mut 80, "8079")).unwrap(), 8080);
    assert_eq!(sent(redirected(&mut 80, "nowhere")).unwrap_err().to_string(), "invalid digit found in string");
}

#[test]
fn a_sync_hook_leaves_a_future_send_whatever_the_error() {
    #[retryable(before_retry = |_| *runs += 1)]
    async fn boxed(runs: &mut u32) -> Result<(), Box<dyn std::error::Error>> {
        Err("down".into())
    }
    let mut runs = 0;
    assert!(sent(async { boxed(&mut runs).await.is_err() }));
    assert_eq!(runs, 2);
}

#[test]
fn a_failed_hook_is_no_timed_out_attempt_to_recovery() {
    #[recover(RetryError::AttemptTimedOut)]
    fn slow() {}
    let call = retrying!(
        attempt_timeout = "5ms",
        recover = slow,
        before_retry = |_| Err(Fault::Denied),
        async || -> Result<(), Fault> { pending().await }
    );
    assert_eq!(sent(call), Err(Fault::Denied));
}

#[test]
fn a_failed_hook_ends_the_round_of_a_stateful_key() {
    #[retryable(stateful(key = 1), context = ctx, recover = parked, before_retry = |_| if fails { Err(Fault::Denied) } else { Ok(()) })]
    fn consume(fails: bool) -> Result<u32, Fault> {
        Err(Fault::Status(ctx.attempt().try_into().unwrap()))
    }
    #[recover]
    fn parked() -> u32 {
        0
    }
    assert_eq!(instantly(|| [false, true, false].map(consume)), [Err(Fault::Status(1)), Ok(0), Err(Fault::Status(1))]);
}

#[test]
fn a_template_runs_its_hook_for_every_kind_of_call() {
    let runs = Arc::new(AtomicU32::new(0));
    let (counted, builder) = (Arc::clone(&runs), RetryTemplate::for_errors::<Fault>);
    let count = move |error: &Fault| {
        counted.fetch_add(1, SeqCst);
        if *error == Fault::Busy { Ok(()) } else { Err(Fault::Denied) }
    };
    let count_later = count.clone();
    let asynchronous = builder().before_retry_async(move |error| {
        let (count, error) = (count_later.clone(), error.clone());
        async move {
            smol::future::yield_now().await;
            count(&error)
        }
    });
    for (template, is_sync) in
        [(builder().before_retry(count).build().unwrap(), true), (asynchronous.build().unwrap(), false)]
    {
        for (fault, last, expected_runs) in [(Fault::Busy, Fault::Busy, 2), (Fault::Status(401), Fault::Denied, 1)] {
            let fail = || Err::<(), _>(fault.clone());
            let results = [
                template.execute(fail),
                template.call().execute(|_| fail()),
                retrying!(template = template, || fail()),
                sent(template.execute_async(|| async { fail() })),
                sent(template.call().execute_async(|_| async { fail() })),
                sent(retrying!(template = template, async || fail())),
            ];
            let refused = if is_sync { 0 } else { 3 };
            assert!(results[..refused].iter().all(|result| matches!(result, Err(Fault::Retry(_)))));
            assert_eq!(results[refused..], vec![Err(last); 6 - refused]);
            assert_eq!(runs.swap(0, SeqCst), if is_sync { 6 } else { 3 } * expected_runs);
        }
        let (mut own, fail) = (0, || Err::<(), _>(Fault::Busy));
        assert!(template.call().before_retry(|_| own += 1).execute(|_| fail()).is_err());
        assert!(retrying!(template = template, before_retry = |_| own += 1, || fail()).is_err());
        let hooked = template.call().before_retry_async(|_| async { Err(Fault::Denied) });
        assert_eq!(
            (sent(hooked.execute_async(|_| async { fail() })), own, runs.load(SeqCst)),
            (Err(Fault::Denied), 4, 0)
        );
    }
}

fn summary(error: &str, ctx: &RetryContext) -> String {
    format!("{error}: {} after {} attempts in {:?}", ctx.stop_reason().unwrap(), ctx.attempt(), ctx.elapsed())
}

#[retryable(on_give_up = |error, ctx| format!("{url}: {}", summary(&error, ctx)), recover = fallback, backoff(delay = 10))]
async fn fetch(url: String, log: &mut Vec<&'static str>, error: &'static str) -> Result<(), String> {
    Err(error.to_owned())
}

#[recover("recoverable" | "stubborn")]
fn fallback(error: String, _url: String, log: &mut Vec<&'static str>) -> Result<(), String> {
    log.push("recovery");
    if error == "stubborn" { Err("no fallback".to_owned()) } else { Ok(()) }
}

#[test]
fn on_give_up_rewrites_the_error_that_nothing_recovered() {
    let results = ["down", "recoverable", "stubborn"].map(|error| sent(fetch("url".into(), &mut Vec::new(), error)));
    let after = |error| Err(format!("url: {error}: exhausted after 3 attempts in 20ms"));
    assert_eq!(results, [after("down"), Ok(()), after("no fallback")]);

    let refuse = || {
        retrying!(when = |_| false, on_give_up = |error, ctx| summary(&error, ctx), || Err::<(), _>("no".to_owned()))
    };
    assert_eq!(instantly(refuse), Err("no: not_retryable after 1 attempts in 0ns".into()));
}

#[test]
fn a_template_gives_up_through_its_hook() {
    let builder = RetryTemplate::builder_for::<String>().backoff(Backoff::fixed());
    let template = builder.on_give_up(|error, ctx| summary(&error, ctx)).build().unwrap();
    let fail = || Err::<(), _>("down".to_owned());
    let results = [
        instantly(|| template.execute(fail)),
        instantly(|| template.call().execute(|_| fail())),
        instantly(|| template.call().execute_or_recover(|_| fail(), |error, _| Err(error))),
        instantly(|| retrying!(template = template, || fail())),
        sent(template.execute_async(|| async { fail() })),
        sent(template.call().execute_async(|_| async { fail() })),
        sent(template.call().execute_async_or_recover(|_| async { fail() }, |error, _| async { Err(error) })),
        sent(retrying!(template = template, async || fail())),
    ];
    assert_eq!(results.to_vec(), vec![Err("down: exhausted after 3 attempts in 2s".to_owned()); 8]);
    assert_eq!(instantly(|| retrying!(template = template, on_give_up = None, || fail())), fail());

    let deliver = || template.call().stateful(1, |_| "parked".to_owned()).execute(|_| fail()).unwrap_err();
    let errors = instantly(|| [(); 4].map(|()| deliver()));
    assert_eq!(errors, ["down", "down", "down", "parked: exhausted after 3 attempts in 0ns"]);
}

#[retryable(recover = [declared, generic, later], backoff(delay = 5))]
async fn lookup<T: Default + Send>(fault: Fault) -> Result<(T, String), Fault> {
    Err(fault)
}

#[recover(Fault::Busy, context = ctx)]
fn declared<T: Default>(_: Fault, ctx: &RetryContext) -> (T, String) {
    (T::default(), format!("{} {:?}", ctx.attempt(), ctx.elapsed()))
}

#[recover(Fault::Denied)]
fn generic<T: Default>() -> (T, String) {
    (T::default(), String::new())
}

#[recover(context = ctx)]
async fn later<T: Default>() -> (T, String) {
    tokio::task::yield_now().await;
    (T::default(), ctx.errors().join("; "))
}

#[test]
fn a_recover_function_can_take_the_context() {
    let texts = [Fault::Busy, Fault::Denied, Fault::Status(1)].map(|fault| sent(lookup::<u8>(fault)).unwrap().1);
    assert_eq!(texts, ["3 10ms", "", "status 1; status 1; status 1"]);
}

#[test]
fn the_context_has_the_first_error_and_the_last_fifteen_with_their_causes() {
    #[derive(Debug, thiserror::Error)]
    #[error("attempt {0}")]
    struct Outer(u32, #[source] Fault);

    let mut seen = (Vec::new(), None);
    let result = retrying!(max_attempts = 41, backoff(delay = 0), |ctx| {
        seen = (ctx.errors().to_vec(), ctx.stop_reason());
        Err::<(), _>(Outer(ctx.attempt(), Fault::Busy))
    });
    let expected: Vec<_> = [1].into_iter().chain(26..=40).map(|number| format!("attempt {number}: busy")).collect();
    assert_eq!((result.unwrap_err().0, seen), (41, (expected, None::<StopReason>)));
}

#[test]
fn a_call_that_is_dropped_inside_its_hook_is_cancelled() {
    let journal = Journal::default();
    let call = retrying!(
        listeners = [journal],
        backoff(delay = ms(1)),
        before_retry = |_| pending::<()>().await,
        async || Err::<(), _>(Fault::Busy)
    );
    assert_eq!(sent(smol::future::poll_once(call)), None);
    assert_eq!(journal.entries(), ["open", "error 1 busy", "close cancelled"]);
}
