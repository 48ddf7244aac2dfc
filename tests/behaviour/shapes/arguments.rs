//! Each attempt sees the arguments as the caller passed them.

use std::{cell::Cell, fmt, pin::Pin};

use retry_runtime::retryable;

use super::flaky;
use crate::support::{Fault, Flaky, instantly, sent};

/// Not `Clone`, so a test that takes one compiles only if nothing clones it.
#[derive(Debug, Default, PartialEq)]
struct Unique(u32);

impl fmt::Display for Unique {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone)]
struct Message(String);

impl Message {
    fn send(self) -> String {
        self.0
    }
}

#[test]
fn an_argument_that_is_given_away_is_cloned() {
    #[retryable]
    async fn give(
        service: &Flaky,
        passed: String,
        bound: String,
        iterated: Vec<u8>,
        converted: String,
        captured: String,
        matched: Option<String>,
    ) -> Result<u32, Fault> {
        drop(passed);
        let moved = bound;
        for byte in iterated {
            assert_eq!(byte, 7);
        }
        assert_eq!(converted.into_bytes(), moved.as_bytes());
        let show = move || format!("{captured}!");
        assert_eq!(show(), "c!");
        if let Some(text) = matched {
            drop(text);
        }
        service.call_async().await
    }
    let text = || "c".to_owned();
    assert_eq!(sent(give(&flaky(), text(), text(), vec![7], text(), text(), Some(text()))), Ok(3));
}

#[test]
#[allow(clippy::needless_pass_by_value, reason = "the body only borrows, which is the point")]
fn an_option_that_is_unwrapped_is_cloned_and_one_that_is_looked_at_is_not() {
    #[retryable]
    fn label(service: &Flaky, name: Option<String>, token: Option<Unique>) -> Result<String, Fault> {
        Ok(format!("{} {} {}", name.unwrap_or_default(), token.as_ref().unwrap(), service.call()?))
    }
    assert_eq!(instantly(|| label(&flaky(), Some("a".into()), Some(Unique(1)))).unwrap(), "a 1 3");
}

#[test]
fn an_argument_given_to_a_macro_is_cloned() {
    #[retryable]
    fn collect(service: &Flaky, listed: String, repeated: String, error: Fault) -> anyhow::Result<usize> {
        let all = [vec![listed], vec![repeated; 2]].concat();
        if service.call().is_err() {
            anyhow::bail!(error);
        }
        Ok(all.len())
    }
    assert_eq!(instantly(|| collect(&flaky(), String::new(), String::new(), Fault::Denied)).unwrap(), 3);
}

#[test]
fn a_mut_argument_starts_afresh() {
    #[retryable]
    fn extend(
        service: &Flaky,
        mut list: Vec<u32>,
        mut count: u32,
        mut rest: &str,
    ) -> Result<(Vec<u32>, u32, usize), Fault> {
        list.push(service.calls());
        count += 1;
        rest = &rest[1..];
        service.call()?;
        Ok((list, count, rest.len()))
    }
    assert_eq!(instantly(|| extend(&flaky(), vec![9], 0, "abcd")), Ok((vec![9, 2], 1, 3)));
}

#[test]
#[allow(clippy::needless_pass_by_value, clippy::uninlined_format_args, reason = "each way to borrow is the point")]
fn an_argument_that_is_only_borrowed_need_not_be_clone() {
    #[retryable]
    fn borrow(
        service: &Flaky,
        token: Unique,
        maybe: Option<Unique>,
        check: impl Fn(&Unique) -> bool,
    ) -> anyhow::Result<u32> {
        assert!(check(&token) && token == Unique(token.0) && token.to_string() == format!("{token}"));
        assert_eq!(token, Unique(1), "{}", token);
        assert!(matches!(maybe, Some(Unique(_))));
        tracing::trace!(?token, shown = %token, field = token.0, "{}", token);
        match maybe {
            Some(ref inner) => anyhow::ensure!(inner.0 == 2, "{:?}", maybe),
            None => anyhow::bail!("no {}", token),
        }
        Ok(service.call()?)
    }
    assert_eq!(instantly(|| borrow(&flaky(), Unique(1), Some(Unique(2)), |_| true)).unwrap(), 3);
}

#[test]
#[allow(clippy::needless_pass_by_value, reason = "the body only borrows, which is the point")]
fn a_shadowed_argument_is_not_given_away() {
    #[retryable]
    fn shadow(service: &Flaky, token: Unique) -> Result<String, Fault> {
        let lengths: Vec<_> = [String::new()].into_iter().map(|token| token.into_bytes().len()).collect();
        for token in [String::new(), String::new()] {
            drop(token);
        }
        if let Some(token) = lengths.first().map(ToString::to_string) {
            drop(token);
        }
        let token = format!("{token} {}", service.call()?);
        Ok(token)
    }
    #[retryable]
    fn after_the_shadow(service: &Flaky, text: String) -> Result<String, Fault> {
        {
            let text = 1;
            assert_eq!(text, 1);
        }
        service.call()?;
        Ok(text)
    }
    assert_eq!(instantly(|| shadow(&flaky(), Unique(1))).unwrap(), "1 3");
    assert_eq!(instantly(|| after_the_shadow(&flaky(), "whole".into())).unwrap(), "whole");
}

#[test]
fn changes_through_a_mut_reference_persist() {
    fn push(mut list: impl AsMut<Vec<u32>>) {
        list.as_mut().push(0);
    }
    #[retryable]
    async fn grow(direct: &mut Vec<u32>, moved: &mut Vec<u32>, mut pinned: Pin<&mut u32>) -> Result<u32, Fault> {
        direct.push(0);
        push(moved);
        *pinned += 1;
        let count = *pinned.get_mut();
        tokio::task::yield_now().await;
        if count < 3 { Err(Fault::Busy) } else { Ok(count) }
    }
    let (mut direct, mut moved, mut count) = (Vec::new(), Vec::new(), 0);
    assert_eq!(sent(grow(&mut direct, &mut moved, Pin::new(&mut count))), Ok(3));
    assert_eq!((direct.len(), moved.len()), (3, 3));
}

#[test]
fn an_optional_mut_reference_is_reborrowed() {
    #[retryable]
    fn log(service: &Flaky, matched: Option<&mut Vec<u32>>, mut taken: Option<&mut u32>) -> Result<u32, Fault> {
        if let Some(log) = matched {
            log.push(service.calls());
        }
        *taken.take().unwrap() += 1;
        service.call()
    }
    let (mut calls, mut count) = (Vec::new(), 0);
    assert_eq!(
        (instantly(|| log(&flaky(), Some(&mut calls), Some(&mut count))), calls, count),
        (Ok(3), vec![0, 1, 2], 3)
    );
}

#[test]
fn a_mut_argument_need_not_be_sync() {
    #[retryable]
    async fn replace<T: Copy + Send>(mut value: T, mut other: T) -> Result<T, Fault> {
        tokio::task::yield_now().await;
        std::mem::swap(&mut value, &mut other);
        Ok(value)
    }
    fn any<T: Copy + Send>(value: T, other: T) -> Result<T, Fault> {
        sent(replace(value, other))
    }
    assert_eq!(any(1, 2), Ok(2));
}

#[test]
fn keep_shares_one_value() {
    #[retryable(keep = [connection])]
    fn count(mut connection: Unique) -> Result<u32, Fault> {
        connection.0 += 1;
        if connection.0 < 3 { Err(Fault::Busy) } else { Ok(connection.0) }
    }
    #[retryable(keep = not_sync)]
    async fn count_in_cell(not_sync: Cell<u32>) -> Result<u32, Fault> {
        tokio::task::yield_now().await;
        not_sync.set(not_sync.get() + 1);
        if not_sync.get() < 3 { Err(Fault::Busy) } else { Ok(not_sync.get()) }
    }
    #[retryable(keep = operation)]
    fn run(mut operation: impl FnMut() -> Result<u32, Fault>) -> Result<u32, Fault> {
        operation()
    }
    assert_eq!(instantly(|| count(Unique(0))), Ok(3));
    assert_eq!(sent(count_in_cell(Cell::new(0))), Ok(3));
    let service = flaky();
    assert_eq!(instantly(|| run(|| service.call())), Ok(3));
}

#[test]
fn clone_forces_what_syntax_cannot_show() {
    #[retryable(clone = [message])]
    fn send(service: &Flaky, message: Message) -> Result<String, Fault> {
        Ok(format!("{} {}", message.send(), service.call()?))
    }
    assert_eq!(instantly(|| send(&flaky(), Message("sent".into()))).unwrap(), "sent 3");
}

#[test]
fn pattern_and_ignored_arguments() {
    #[retryable]
    async fn unpack(
        (service, text): (&Flaky, String),
        Message(inner): Message,
        &number: &u32,
        [first, _]: [u8; 2],
        _: Unique,
    ) -> Result<String, Fault> {
        let joined = [text, inner].concat();
        Ok(format!("{joined} {number} {first} {}", service.call_async().await?))
    }
    assert_eq!(sent(unpack((&flaky(), "a".into()), Message("b".into()), &1, [2, 0], Unique(0))).unwrap(), "ab 1 2 3");
}

#[test]
fn conditional_arguments() {
    #[retryable]
    fn pick(
        service: &Flaky,
        #[cfg(test)] text: String,
        #[cfg(not(test))] text: Vec<u8>,
        #[cfg(not(test))] mut absent: String,
    ) -> Result<String, Fault> {
        #[cfg(not(test))]
        absent.clear();
        service.call()?;
        Ok(text)
    }
    let service = flaky();
    assert_eq!(instantly(|| pick(&service, "kept".into())).unwrap(), "kept");
    assert_eq!(service.calls(), 3);
}

#[test]
fn raw_identifiers() {
    #[retryable]
    fn r#try(service: &Flaky, r#type: String) -> Result<String, Fault> {
        service.call()?;
        Ok(r#type)
    }
    assert_eq!(instantly(|| r#try(&flaky(), "raw".into())).unwrap(), "raw");
}

#[test]
fn a_kept_mut_binding_of_a_slice_keeps_its_place() {
    #[retryable(keep = [rest])]
    fn fill(source: &mut impl Iterator<Item = Result<u8, Fault>>, mut rest: &mut [u8]) -> Result<(), Fault> {
        let write = |place: &mut [u8], byte| place[0] = byte;
        while !rest.is_empty() {
            write(rest, source.next().unwrap()?);
            rest = &mut std::mem::take(&mut rest)[1..];
        }
        Ok(())
    }
    let (mut source, mut buffer) = ([Ok(1), Err(Fault::Busy), Ok(2), Ok(3)].into_iter(), [0; 2]);
    assert_eq!((instantly(|| fill(&mut source, &mut buffer)), buffer), (Ok(()), [1, 2]));
}
