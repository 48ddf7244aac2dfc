//! `on_failure`, and how a template shows an error.

use std::{
    error::Error,
    fmt, io,
    sync::{Arc, Mutex, MutexGuard, TryLockResult},
};

use retry_runtime::{Backoff, FailureEvent, RetryError, RetryListener, RetryTemplate, retryable, retrying};

use crate::support::{Fault, Journal, instantly, sent};

#[derive(Clone, Default)]
struct Failures(Journal);

impl RetryListener for Failures {
    fn on_failure(&self, event: &FailureEvent<'_>) {
        let (itself, inside) =
            (event.downcast_ref::<Fault>(), event.error().and_then(<dyn Error>::downcast_ref::<Fault>));
        let decision = (event.will_retry(), event.wait(), event.context().stop_reason());
        self.0.note(format_args!("{} {decision:?} {itself:?} {inside:?}", event.text()));
    }
}

fn heard(call: impl FnOnce(&Failures) -> bool) -> Vec<String> {
    let failures = Failures::default();
    assert!(instantly(|| call(&failures)));
    failures.0.entries()
}

#[retryable(max_attempts = 2, listeners = [failures])]
fn typed(failures: &Failures) -> Result<(), Fault> {
    Err(Fault::Busy)
}

#[test]
fn a_listener_hears_the_decision_and_can_downcast_the_error() {
    let expected =
        |seen| [format!("busy (true, Some(1s), None) {seen}"), format!("busy (false, None, Some(Exhausted)) {seen}")];
    assert_eq!(heard(|failures| typed(failures).is_err()), expected("Some(Busy) Some(Busy)"));
    let boxed = |failures: &Failures| {
        let call = retrying!(max_attempts = 2, listeners = [failures], async || -> anyhow::Result<_> {
            Err::<(), _>(Fault::Busy.into())
        });
        sent(call).is_err()
    };
    assert_eq!(heard(boxed), expected("None Some(Busy)"));

    let template = |failures: &Failures| {
        RetryTemplate::for_errors::<Fault>()
            .max_attempts(2)
            .backoff(Backoff::fixed())
            .listener(failures.clone())
            .build()
            .unwrap()
    };
    let fail = || Err::<(), _>(Fault::Busy);
    assert_eq!(heard(|failures| template(failures).execute(fail).is_err()), expected("Some(Busy) None"));
    assert_eq!(
        heard(|failures| retrying!(template = template(failures), || -> Result<_, Fault> { fail() }).is_err()),
        expected("Some(Busy) Some(Busy)")
    );
}

#[derive(Debug, thiserror::Error)]
#[error("at {0}")]
struct Borrowing<'a>(&'a str);

type Parsed<'a, T> = Result<T, Borrowing<'a>>;

#[allow(unknown_lints, mismatched_lifetime_syntaxes, reason = "the hidden lifetime is what is tested")]
#[retryable(max_attempts = 1, listeners = [Failures::default()])]
fn hides_a_lifetime(text: &str) -> Parsed<u8> {
    Err(Borrowing(text))
}

struct Generic<Failure>(Failure);

impl<Failure: Error + Clone> Generic<Failure> {
    #[retryable(max_attempts = 1, listeners = [failures])]
    fn fail(&self, failures: &Failures) -> Result<(), Failure> {
        Err(self.0.clone())
    }
}

impl<Cause: fmt::Debug + Clone> Generic<Cause> {
    #[retryable(template = RetryTemplate::default())]
    fn fail_shared(&self) -> Result<(), Arc<Cause>> {
        Err(Arc::new(self.0.clone()))
    }
}

#[retryable(template = RetryTemplate::default())]
fn lock<'a>(mutex: &'a Mutex<u8>, _: &str) -> TryLockResult<MutexGuard<'a, u8>> {
    mutex.try_lock()
}

fn any_error<T, E: fmt::Debug>(mut work: impl FnMut() -> Result<T, E>) -> Result<T, E> {
    retrying!(template = RetryTemplate::default(), || work())
}

#[test]
fn no_error_has_to_be_static_for_listeners() {
    let (mutex, text) = (Mutex::new(7), String::from("borrowed"));
    let held = lock(&mutex, "").unwrap();
    assert!(any_error(|| mutex.try_lock()).is_err() && *held == 7);
    assert_eq!(Generic(text.as_str()).fail_shared(), Err(Arc::new("borrowed")));
}

#[test]
fn an_error_that_may_borrow_is_shown_only_as_text() {
    assert!(hides_a_lifetime(&String::from("the start")).is_err());
    assert_eq!(
        heard(|failures| Generic(Fault::Busy).fail(failures).is_err()),
        ["busy (false, None, Some(Exhausted)) None None"]
    );
}

#[derive(Debug)]
struct Refused {
    #[allow(dead_code, reason = "only `Debug` would show it")]
    password: &'static str,
}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("login refused")
    }
}

impl From<RetryError> for Refused {
    fn from(_: RetryError) -> Self {
        Self { password: "" }
    }
}

#[test]
fn for_errors_shows_errors_by_display() {
    let journal = Journal::default();
    let template = RetryTemplate::for_errors::<Refused>().max_attempts(1).listener(journal.clone()).build().unwrap();
    let login = || Err::<(), _>(Refused { password: "hunter2" });
    assert!(template.execute(login).is_err() && sent(template.execute_async(|| async { login() })).is_err());
    assert!(template.call().execute(|_| login()).is_err() && template.wrap(|()| login()).call(()).is_err());
    let errors: Vec<_> = journal.entries().into_iter().filter(|entry| entry.starts_with("error")).collect();
    assert_eq!(errors, ["error 1 login refused"; 4]);
}

#[test]
fn for_errors_shows_the_causes_that_anyhow_has() {
    let template = RetryTemplate::for_errors::<anyhow::Error>().max_attempts(1).build().unwrap();
    let fail = |_| Err(anyhow::Error::new(io::Error::other("reset")).context("loading"));
    let texts =
        template.call().execute_or_recover(fail, |_, ctx| Ok(format!("{:?} {:?}", ctx.last_error(), ctx.errors())));
    assert_eq!(texts.unwrap(), r#"Some("loading") ["loading: reset"]"#);
}
