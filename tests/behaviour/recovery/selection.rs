//! Which recover function gets which error.

use std::{error::Error, io};

use retry_runtime::{RetryError, recover, retryable};

use crate::support::{Fault, Flaky, instantly, timed};

#[derive(Debug, thiserror::Error)]
enum App {
    #[error("fault")]
    Fault(#[from] Fault),
    #[error("io")]
    Io(#[from] io::Error),
    #[error("plain")]
    Plain,
}

#[recover(Fault::Status(500..))]
fn by_pattern() -> &'static str {
    "pattern"
}

#[recover([Fault::Status, Fault::Denied])]
fn by_variant() -> &'static str {
    "variant"
}

#[recover]
fn by_fault(_: &Fault) -> &'static str {
    "fault"
}

#[recover(io::Error)]
fn by_io() -> &'static str {
    "io"
}

#[recover]
fn catch_all(_: &dyn Error) -> &'static str {
    "all"
}

macro_rules! in_both_orders {
    ($name:ident: $error:ty) => {
        #[test]
        fn $name() {
            #[retryable(max_attempts = 1, recover = [by_pattern, by_variant, by_fault, by_io, catch_all])]
            fn narrow_first(make: fn() -> App) -> Result<&'static str, $error> {
                Err(make())?
            }
            #[retryable(max_attempts = 1, recover = [catch_all, by_io, by_fault, by_variant, by_pattern])]
            fn narrow_last(make: fn() -> App) -> Result<&'static str, $error> {
                Err(make())?
            }
            let cases: [(fn() -> App, _); 6] = [
                (|| Fault::Status(503).into(), "pattern"),
                (|| Fault::Status(404).into(), "variant"),
                (|| Fault::Busy.into(), "fault"),
                (|| io::Error::other(Fault::Busy).into(), "io"),
                (|| io::Error::other(Fault::Denied).into(), "variant"),
                (|| App::Plain, "all"),
            ];
            for (make, handler) in cases {
                assert_eq!([narrow_first(make).unwrap(), narrow_last(make).unwrap()], [handler; 2], "{:?}", make());
            }
        }
    };
}

in_both_orders!(the_narrowest_wins_behind_from: App);
in_both_orders!(the_narrowest_wins_in_a_box: Box<dyn Error>);
in_both_orders!(the_narrowest_wins_in_anyhow: anyhow::Error);
in_both_orders!(the_narrowest_wins_in_eyre: eyre::Report);

#[test]
fn a_tie_goes_to_the_first() {
    #[recover(Fault::Status(400..=503))]
    fn overlapping() -> &'static str {
        "overlapping"
    }
    #[retryable(max_attempts = 1, recover = [overlapping, by_pattern])]
    fn one_way() -> Result<&'static str, Fault> {
        Err(Fault::Status(503))
    }
    #[retryable(max_attempts = 1, recover = [by_pattern, overlapping])]
    fn other_way() -> Result<&'static str, Fault> {
        Err(Fault::Status(503))
    }
    assert_eq!((one_way(), other_way()), (Ok("overlapping"), Ok("pattern")));
}

#[test]
fn with_a_matcher_and_a_cause_both_must_hold() {
    #[recover(App::Io)]
    fn both(cause: &Fault) -> String {
        cause.to_string()
    }
    #[retryable(max_attempts = 1, recover = both)]
    fn fail(make: fn() -> App) -> Result<String, App> {
        Err(make())
    }
    assert_eq!(fail(|| io::Error::other(Fault::Busy).into()).unwrap(), "busy");
    assert!(fail(|| io::Error::other("text").into()).is_err());
    assert!(fail(|| Fault::Busy.into()).is_err());
}

#[test]
fn an_error_that_is_no_std_error() {
    #[derive(Debug, PartialEq)]
    enum Plain {
        Soft,
        Hard,
    }
    #[recover(Plain::Soft)]
    fn soft() -> u8 {
        1
    }
    #[retryable(max_attempts = 1, recover = soft)]
    fn fail(soft: bool) -> Result<u8, Plain> {
        Err(if soft { Plain::Soft } else { Plain::Hard })
    }
    #[recover("gone")]
    fn gone(text: &str) -> usize {
        text.len()
    }
    #[recover]
    fn any_text(_: String) -> usize {
        0
    }
    #[retryable(max_attempts = 1, recover = [gone, any_text])]
    fn fail_with(text: &str) -> Result<usize, String> {
        Err(text.to_owned())
    }
    assert_eq!((fail(true), fail(false)), (Ok(1), Err(Plain::Hard)));
    assert_eq!((fail_with("gone"), fail_with("other")), (Ok(4), Ok(0)));
}

#[test]
fn recovery_gets_the_last_error_and_the_arguments_as_passed() {
    #[retryable(recover = report)]
    fn consume(mut list: Vec<u16>, (first, second): (String, u8), _: char, service: &Flaky) -> Result<String, Fault> {
        list.clear();
        drop((first, second));
        let _ = service.call();
        Err(Fault::Status(u16::try_from(service.calls()).unwrap()))
    }
    #[recover]
    fn report(error: Fault, list: Vec<u16>, pair: (String, u8), ignored: char) -> String {
        format!("{:?}", (error, list, pair, ignored))
    }
    assert_eq!(
        instantly(|| consume(vec![7], ("a".into(), 1), 'x', &Flaky::down())).unwrap(),
        r#"(Status(3), [7], ("a", 1), 'x')"#
    );
}

#[test]
fn its_own_error_is_returned_and_not_retried() {
    #[retryable(recover = [give_up, never])]
    fn fail() -> Result<(), Fault> {
        Err(Fault::Busy)
    }
    #[recover(Fault::Busy)]
    fn give_up() -> Result<(), Fault> {
        Err(Fault::Denied)
    }
    #[recover(Fault::Denied)]
    fn never() {}
    let (result, waits) = timed(fail);
    assert_eq!((result, waits.len()), (Err(Fault::Denied), 2));
}

#[test]
fn the_errors_of_idempotency_reach_only_a_function_that_names_them() {
    #[recover(RetryError::InProgress)]
    fn named() -> &'static str {
        "named"
    }
    #[recover]
    fn by_type(_: &RetryError) -> &'static str {
        "type"
    }
    #[retryable(max_attempts = 1, recover = [catch_all, by_type, named])]
    fn fail(error: RetryError) -> Result<&'static str, Fault> {
        Err(error.into())
    }
    assert_eq!(fail(RetryError::InProgress), Ok("named"));
    assert_eq!(fail(RetryError::CircuitOpen), Ok("type"));
    for reserved in
        [RetryError::InDoubt, RetryError::KeyReused, RetryError::Store(retry_runtime::StoreError::new("down"))]
    {
        assert_eq!(fail(reserved.clone()), Err(Fault::Retry(reserved)));
    }
}

#[test]
fn a_nested_calls_refusal_is_seen_however_the_error_is_spelled() {
    trait Pay {
        type Error;
        fn pay(refusal: RetryError) -> Result<(), Self::Error>;
    }
    #[recover]
    fn queue() {}
    macro_rules! check {
        ($($error:ty),*) => {$({
            struct Shop;
            impl Pay for Shop {
                type Error = $error;
                #[retryable(exclude = RetryError::InDoubt, recover = queue)]
                fn pay(refusal: RetryError) -> Result<(), Self::Error> {
                    Err(refusal.into())
                }
            }
            let outcomes = [RetryError::InDoubt, RetryError::InProgress, RetryError::CircuitOpen]
                .map(|refusal| timed(|| Shop::pay(refusal)))
                .map(|(result, waits)| (result.is_ok(), waits.len()));
            assert_eq!(outcomes, [(false, 0), (false, 2), (true, 2)], stringify!($error));
        })*};
    }
    check!(anyhow::Error, Box<dyn Error + Send + Sync>, io::Error, Fault, RetryError);
}

#[test]
fn and_when_the_error_borrows() {
    #[derive(Debug, thiserror::Error)]
    #[error("{0}")]
    struct Borrowing<'a>(&'a str, #[source] RetryError);
    #[recover]
    fn queue() {}
    #[retryable(max_attempts = 1, recover = queue)]
    fn pay(order: &str, refusal: RetryError) -> Result<(), Borrowing<'_>> {
        Err(Borrowing(order, refusal))
    }
    let order = String::from("order");
    assert_eq!(
        [RetryError::InProgress, RetryError::CircuitOpen].map(|refusal| pay(&order, refusal).is_ok()),
        [false, true]
    );
}
