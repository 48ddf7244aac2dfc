//! Which errors a matcher finds.

use std::{error::Error, fmt, io, sync::Arc};

use anyhow::Context;
use retry_runtime::{RetryError, matcher, retryable};

use crate::support::{Fault, timed};

/// Whether a function with these options retries this error.
macro_rules! retries {
    ($error:ty = $make:expr, $($options:tt)*) => {{
        #[retryable(max_attempts = 2, $($options)*)]
        fn fail() -> Result<(), $error> {
            Err($make)
        }
        !timed(fail).1.is_empty()
    }};
}

#[derive(Debug, thiserror::Error)]
#[error("outer")]
struct Outer<Cause: Error + 'static>(#[source] Cause);

#[test]
fn variants_of_any_shape_and_patterns() {
    assert!(retries!(Fault = Fault::Busy, include = Fault::Busy));
    assert!(retries!(Fault = Fault::Status(404), include = Fault::Status));
    assert!(retries!(Fault = Fault::SlowDown { hint: None }, include = [Fault::Busy, Fault::SlowDown]));
    assert!(!retries!(Fault = Fault::Denied, include = [Fault::Busy, Fault::Status]));
    assert!(retries!(Fault = Fault::Status(503), include = Fault::Status(500..=599)));
    assert!(!retries!(Fault = Fault::Status(404), include = Fault::Status(500..=599) | Fault::Busy));
    assert!(retries!(Fault = Fault::Status(10), include = Fault::Status(code) if *code > 9));
    assert!(!retries!(Fault = Fault::Status(9), include = Fault::Status(code) if *code > 9, exclude = Fault::Denied));
    assert!(!retries!(Fault = Fault::Busy, exclude = error if error.hint().is_none()));
}

#[test]
fn the_narrowest_matcher_decides_and_a_tie_excludes() {
    assert!(retries!(Fault = Fault::Status(503), include = Fault::Status(503), exclude = [Fault::Status, Fault]));
    assert!(!retries!(Fault = Fault::Status(501), include = [Fault::Status, Fault], exclude = Fault::Status(501)));
    assert!(retries!(Fault = Fault::Busy, include = Fault::Busy, exclude = Fault));
    assert!(!retries!(Fault = Fault::Busy, include = Fault, exclude = Fault::Busy));
    assert!(!retries!(Fault = Fault::Status(503), include = Fault::Status(500..), exclude = Fault::Status(..=503)));
    assert!(!retries!(Fault = Fault::Busy, include = Fault::Busy, exclude = crate::support::Fault::Busy));
    assert!(!retries!(Fault = Fault::Busy, include = Fault, exclude = crate::support::Fault));
    assert!(!retries!(Fault = Fault::Busy, exclude = [Fault::Busy, Fault::Busy | Fault::Denied, Fault]));
    assert!(retries!(Fault = Fault::Busy, include = [Fault::Busy, Fault::Busy | Fault::Denied], exclude = Fault));
    assert!(retries!(Fault = Fault::Busy, include = [Fault, Fault::Busy, Fault::Busy | Fault::Denied]));
}

#[test]
fn two_matchers_for_one_error_do_not_cancel_out() {
    assert!(retries!(Fault = Fault::Status(503), include = [Fault, Fault::Status]));
    assert!(!retries!(Fault = Fault::Status(503), exclude = [Fault, Fault::Status]));
    assert!(!retries!(Fault = Fault::Status(503), exclude = [Fault::Status, Fault::Status(503)]));
}

#[test]
fn a_retry_error_that_is_a_cause_is_a_link_of_its_own() {
    assert!(retries!(Outer<RetryError> = Outer(RetryError::CircuitOpen), include = RetryError::CircuitOpen));
    assert!(
        !retries!(Outer<RetryError> = Outer(RetryError::CircuitOpen), include = RetryError::CircuitOpen, exclude = Outer<RetryError>)
    );
}

#[test]
fn when_and_the_lists_must_agree() {
    assert!(retries!(Fault = Fault::Status(503), include = Fault::Status, when = |error| *error != Fault::Status(404)));
    assert!(!retries!(
        Fault = Fault::Status(404),
        include = Fault::Status,
        when = |error| *error != Fault::Status(404)
    ));
    assert!(!retries!(Fault = Fault::Busy, include = Fault::Status, when = |_| true));
}

#[test]
fn a_guard_can_use_the_arguments_and_self() {
    struct Policy(u16);
    impl Policy {
        #[retryable(max_attempts = 2, include = Fault::Status(code) if (self.0..below).contains(code))]
        fn fail(&self, below: u16) -> Result<(), Fault> {
            Err(Fault::Status(503))
        }
    }
    assert_eq!([600, 503].map(|below| timed(|| Policy(500).fail(below)).1.len()), [1, 0]);
}

#[test]
fn io_errors_by_kind_and_by_payload() {
    assert!(retries!(io::Error = io::ErrorKind::TimedOut.into(), include = io::ErrorKind::TimedOut));
    assert!(!retries!(
        io::Error = io::ErrorKind::NotFound.into(),
        include = io::ErrorKind::TimedOut | io::ErrorKind::WouldBlock
    ));
    assert!(retries!(io::Error = io::Error::other(Fault::Busy), include = Fault::Busy));
    assert!(retries!(Outer<io::Error> = Outer(io::ErrorKind::TimedOut.into()), include = io::ErrorKind::TimedOut));
    assert!(
        retries!(io::Error = io::Error::from_raw_os_error(11), include = error @ io::Error { .. } if error.raw_os_error() == Some(11))
    );
}

#[test]
fn causes_behind_each_kind_of_wrapper() {
    assert!(retries!(Box<dyn Error> = Outer(Fault::Busy).into(), include = Fault::Busy));
    assert!(retries!(Box<dyn Error + Send + Sync> = Fault::Busy.into(), include = Fault));
    assert!(retries!(Arc<dyn Error + Send + Sync> = Arc::new(Outer(Fault::Busy)), include = Fault::Busy));
    assert!(retries!(
        anyhow::Error = Err::<(), _>(Fault::Busy).context("while paying").unwrap_err(),
        include = Fault::Busy
    ));
    assert!(retries!(eyre::Report = eyre::Report::new(Fault::Busy).wrap_err("while paying"), include = Fault::Busy));
    assert!(retries!(Box<Fault> = Box::new(Fault::Busy), include = Fault::Busy));
    assert!(retries!(Outer<Box<Fault>> = Outer(Box::new(Fault::Busy)), include = Fault::Busy));
    assert!(retries!(Outer<Arc<Fault>> = Outer(Arc::new(Fault::Busy)), include = Fault::Busy));
    assert!(retries!(Outer<Arc<dyn Error + Send + Sync>> = Outer(Arc::new(Fault::Busy)), include = Fault::Busy));
    assert!(!retries!(anyhow::Error = anyhow::anyhow!("text"), include = Fault));
}

#[test]
fn errors_that_match_only_as_themselves() {
    enum Plain {
        Soft,
        Hard,
    }
    #[derive(PartialEq, Eq)]
    struct Errno(i32);
    impl Errno {
        const AGAIN: Self = Self(11);
    }
    const BUSY: Errno = Errno(16);
    assert!(retries!(Plain = Plain::Soft, include = Plain::Soft));
    assert!(!retries!(Plain = Plain::Hard, include = Plain::Soft));
    assert!(retries!(Errno = Errno(11), include = Errno::AGAIN));
    assert!(!retries!(Errno = Errno(12), include = [Errno::AGAIN, BUSY]));
    assert!(retries!(String = "busy".to_owned(), include = "busy"));
    assert!(!retries!(&'static str = "gone", include = "busy" | "later"));
    assert!(retries!(u16 = 503, include = 500..=599));
}

impl Fault {
    #[retryable(max_attempts = 2, include = Self::Busy)]
    fn raise(&self) -> Result<(), Self> {
        Err(self.clone())
    }
}

#[test]
fn generic_enums_self_and_forced_types() {
    #[derive(Debug, thiserror::Error)]
    enum SdkError<Detail> {
        #[error("timeout")]
        TimeoutError(u8),
        #[error("service")]
        Service(Detail),
    }
    trait Backend {
        type Error: Error + 'static;
    }
    impl Backend for () {
        type Error = Fault;
    }
    #[retryable(max_attempts = 2, include = <B::Error>)]
    fn through<B: Backend>(make: fn() -> B::Error) -> anyhow::Result<()>
    where
        B::Error: Send + Sync,
    {
        Err(make().into())
    }
    assert!(retries!(SdkError<u8> = SdkError::TimeoutError(1), include = SdkError::TimeoutError));
    assert!(
        retries!(SdkError<String> = SdkError::Service(String::new()), include = SdkError::Service(text) if text.is_empty())
    );
    assert!(retries!(anyhow::Error = SdkError::Service(1u8).into(), include = SdkError<u8>::Service));
    assert_eq!(timed(|| through::<()>(|| Fault::Busy)).1.len(), 1);
    assert_eq!([Fault::Busy, Fault::Denied].map(|fault| timed(|| fault.raise()).1.len()), [1, 0]);
}

#[test]
fn causes_are_followed_to_a_depth_of_64() {
    #[derive(Debug, thiserror::Error)]
    #[error("layer")]
    struct Layer(#[source] Box<dyn Error>);
    let buried = |depth| (0..depth).fold(Box::<dyn Error>::from(Fault::Busy), |cause, _| Layer(cause).into());
    let busy = matcher!(Box<dyn Error> => Fault::Busy);
    assert_eq!([64, 65].map(|depth| busy.matches(&buried(depth))), [true, false]);
}

#[test]
fn a_chain_that_loops_ends() {
    #[derive(Debug)]
    struct Ouroboros;
    impl fmt::Display for Ouroboros {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("again")
        }
    }
    impl Error for Ouroboros {
        fn source(&self) -> Option<&(dyn Error + 'static)> {
            Some(self)
        }
    }
    assert!(!retries!(Ouroboros = Ouroboros, include = Fault));
}

#[test]
fn what_rust_hides_and_the_remedy() {
    #[derive(Debug, thiserror::Error)]
    enum App {
        #[error(transparent)]
        Io(#[from] io::Error),
    }
    assert!(!retries!(App = App::Io(io::ErrorKind::TimedOut.into()), include = io::ErrorKind::TimedOut));
    assert!(
        retries!(App = App::Io(io::ErrorKind::TimedOut.into()), include = App::Io(error) if error.kind() == io::ErrorKind::TimedOut)
    );
    assert!(!retries!(anyhow::Error = anyhow::anyhow!("text").context(Fault::Busy), include = Fault::Busy));
    assert!(retries!(anyhow::Error = anyhow::anyhow!("text").context(Fault::Busy), when = anyhow::Error::is::<Fault>));
}

#[test]
fn an_error_behind_a_static_reference() {
    assert!(retries!(&'static Fault = &Fault::Busy, include = Fault::Busy));
    assert!(!retries!(&'static Fault = &Fault::Denied, include = Fault::Busy));
}

#[test]
fn a_matcher_without_macros() {
    let busy = retry_runtime::Matcher::from_fn(|fault| *fault == Fault::Busy);
    assert_eq!([Fault::Busy, Fault::Denied].map(|fault| busy.matches(&fault)), [true, false]);
}

#[test]
fn an_anyhow_context_value_is_no_cause_but_a_predicate_finds_it() {
    #[retryable(include = Fault::Busy)]
    fn by_matcher() -> anyhow::Result<()> {
        Err(anyhow::anyhow!("down").context(Fault::Busy))
    }
    #[retryable(when = |error| error.downcast_ref() == Some(&Fault::Busy))]
    fn by_predicate() -> anyhow::Result<()> {
        Err(anyhow::anyhow!("down").context(Fault::Busy).context("loading"))
    }
    assert_eq!([by_matcher, by_predicate].map(|call| crate::support::timed(call).1.len()), [0, 2]);
}
