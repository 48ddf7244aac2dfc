//! Whatever ends the body early ends only the attempt.

use std::{cell::RefCell, error::Error, rc::Rc};

use anyhow::{bail, ensure};
use retry_runtime::retryable;

use super::flaky;
use crate::support::{Fault, Flaky, Journal, instantly, sent};

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("app: {0}")]
struct App(#[from] Fault);

#[test]
fn question_mark_converts_with_from() {
    #[retryable]
    fn blocking(service: &Flaky) -> Result<u32, App> {
        Ok(service.call()?)
    }
    #[retryable]
    async fn awaiting(service: &Flaky) -> Result<u32, App> {
        Ok(service.call_async().await?)
    }
    assert_eq!(instantly(|| blocking(&flaky())), Ok(3));
    assert_eq!(sent(awaiting(&flaky())), Ok(3));
}

#[test]
fn return_and_macros_that_hide_it() {
    #[retryable(max_attempts = 4)]
    fn check(service: &Flaky) -> anyhow::Result<u32> {
        let _ = service.call();
        if service.calls() == 1 {
            return Err(Fault::Busy.into());
        }
        if service.calls() == 2 {
            bail!("second");
        }
        ensure!(service.calls() > 3, "third");
        Ok(service.calls())
    }
    assert_eq!(instantly(|| check(&flaky())).unwrap(), 4);
}

#[test]
fn question_mark_inside_format() {
    #[retryable]
    async fn describe(service: &Flaky) -> Result<String, Fault> {
        Ok(format!("call {}", service.call()?))
    }
    assert_eq!(sent(describe(&flaky())).unwrap(), "call 3");
}

#[test]
fn loops_labels_and_closures_keep_their_own_meaning() {
    #[retryable]
    fn search(service: &Flaky) -> Result<u32, Fault> {
        let parse = |text: &str| -> Result<u32, std::num::ParseIntError> { Ok(text.parse::<u32>()? + 1) };
        'outer: for text in ["x", "1"] {
            loop {
                if parse(text).is_err() {
                    continue 'outer;
                }
                if text == "1" {
                    break 'outer;
                }
            }
        }
        service.call()
    }
    assert_eq!(instantly(|| search(&flaky())), Ok(3));
}

#[test]
fn a_future_with_a_boxed_error_stays_send() {
    #[retryable(include = Fault::Busy, timeout = "1h", attempt_timeout = "1m", listeners = Journal::default())]
    async fn fetch(service: &Flaky) -> Result<u32, Box<dyn Error>> {
        Ok(service.call_async().await?)
    }
    assert_eq!(sent(fetch(&flaky())).unwrap(), 3);
}

#[test]
fn a_future_need_not_be_send() {
    #[retryable(backoff(delay = 0))]
    async fn fetch(service: Rc<Flaky>) -> Result<u32, Fault> {
        service.call_async().await
    }
    assert_eq!(smol::block_on(fetch(Rc::new(flaky()))), Ok(3));
}

struct Noisy<'a>(&'a Journal, &'static str);

impl Drop for Noisy<'_> {
    fn drop(&mut self) {
        self.0.note(format_args!("drop {}", self.1));
    }
}

#[test]
fn guards_live_until_the_call_ends_and_errors_only_until_the_wait() {
    #[retryable(max_attempts = 2, listeners = journal)]
    fn blocking<'a>(journal: &'a Journal, _guard: Noisy<'a>, _: Noisy<'a>) -> Result<(), Noisy<'a>> {
        let _local = Noisy(journal, "local");
        Err(Noisy(journal, "error"))
    }
    #[retryable(max_attempts = 2, listeners = journal)]
    async fn awaiting<'a>(journal: &'a Journal, _guard: Noisy<'a>, _: Noisy<'a>) -> Result<(), Noisy<'a>> {
        let _local = Noisy(journal, "local");
        tokio::task::yield_now().await;
        Err(Noisy(journal, "error"))
    }
    let drops =
        |journal: &Journal| journal.entries().into_iter().filter(|entry| entry.starts_with("drop")).collect::<Vec<_>>();
    let expected = ["drop local", "drop error", "drop local", "drop unnamed", "drop guard", "drop error"];

    let journal = Journal::default();
    drop(instantly(|| blocking(&journal, Noisy(&journal, "guard"), Noisy(&journal, "unnamed"))));
    assert_eq!(drops(&journal), expected);

    let journal = Journal::default();
    drop(sent(awaiting(&journal, Noisy(&journal, "guard"), Noisy(&journal, "unnamed"))));
    assert_eq!(drops(&journal), expected);
}

#[test]
fn the_error_is_dropped_before_the_wait() {
    fn sleeper(journal: &Journal) -> impl Fn(std::time::Duration) -> std::future::Ready<()> + Clone + use<> {
        let journal = journal.clone();
        move |_| {
            journal.note("sleep");
            std::future::ready(())
        }
    }
    #[retryable(max_attempts = 2, sleeper = sleeper(journal))]
    fn fail(journal: &Journal) -> Result<(), Noisy<'_>> {
        Err(Noisy(journal, "error"))
    }
    let journal = Journal::default();
    let _last = fail(&journal);
    assert_eq!(journal.entries(), ["drop error", "sleep"]);
}

#[test]
fn a_temporary_in_the_tail_may_borrow_a_local() {
    #[retryable]
    fn read(service: &Flaky) -> Result<u32, Fault> {
        let cell = RefCell::new(service.call()?);
        Ok(*cell.borrow())
    }
    assert_eq!(instantly(|| read(&flaky())), Ok(3));
}

#[test]
fn an_item_in_the_body_may_shadow_the_result_type() {
    #[retryable]
    fn read(service: &Flaky) -> Result<u32, Fault> {
        struct Fault(u32);
        Ok(Fault(service.call()?).0)
    }
    assert_eq!(instantly(|| read(&flaky())), Ok(3));
}

#[test]
fn a_panic_is_not_retried() {
    #[retryable]
    fn explode(service: &Flaky) -> Result<u32, Fault> {
        panic!("after {:?}", service.call())
    }
    let service = flaky();
    assert!(std::panic::catch_unwind(|| instantly(|| explode(&service))).is_err());
    assert_eq!(service.calls(), 1);
}

#[test]
fn a_function_may_call_itself() {
    #[retryable]
    fn descend(service: &Flaky, depth: u32) -> Result<u32, Fault> {
        if depth == 0 { service.call() } else { descend(service, depth - 1) }
    }
    let service = Flaky::down();
    assert_eq!(instantly(|| descend(&service, 2)), Err(Fault::Busy));
    assert_eq!(service.calls(), 27);
}
