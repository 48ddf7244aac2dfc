//! Generics, aliases, borrowed results and returned futures.

use std::{fmt::Display, io, pin::Pin, sync::Arc};

use retry_runtime::retryable;
use smol::future::FutureExt;

use super::flaky;
use crate::support::{Fault, Flaky, instantly, sent};

#[test]
fn result_under_any_alias() {
    type Answer = Result<u32, Fault>;
    #[retryable]
    fn bare(service: &Flaky) -> Answer {
        service.call()
    }
    #[retryable(include = Fault)]
    fn io(service: &Flaky) -> io::Result<u32> {
        service.call().map_err(io::Error::other)
    }
    assert_eq!(instantly(|| bare(&flaky())), Ok(3));
    assert_eq!(instantly(|| io(&flaky())).unwrap(), 3);
}

#[test]
fn a_generic_error_needs_no_bound() {
    #[retryable]
    fn run<T, E, const N: usize>(operations: &[&dyn Fn() -> Result<T, E>; N]) -> Result<T, E> {
        operations[N - 1]()
    }
    struct Opaque;
    let service = flaky();
    assert_eq!(instantly(|| run(&[&|| service.call().map_err(|_| Opaque)])).ok(), Some(3));
}

#[test]
fn an_error_may_borrow() {
    #[derive(Debug, PartialEq, thiserror::Error)]
    enum Parse<'a> {
        #[error("incomplete: {0}")]
        Incomplete(&'a str),
        #[error("invalid: {0}")]
        Invalid(&'a str),
    }
    #[retryable(max_attempts = 5, include = Parse::Incomplete)]
    fn parse<'a>(service: &Flaky, input: &'a str) -> Result<u32, Parse<'a>> {
        service.call().map_err(|_| Parse::Incomplete(input))?;
        Err(Parse::Invalid(input))
    }
    let (service, input) = (flaky(), String::from("text"));
    assert_eq!(instantly(|| parse(&service, &input)), Err(Parse::Invalid("text")));
    assert_eq!(service.calls(), 3);
}

#[test]
fn a_result_may_borrow() {
    #[retryable]
    async fn tail<'a>(service: &Flaky, text: &'a str) -> Result<&'a str, Fault> {
        Ok(&text[service.call_async().await? as usize..])
    }
    #[retryable]
    fn head(pair: &(Flaky, String)) -> Result<&str, Fault> {
        Ok(&pair.1[..pair.0.call()? as usize])
    }
    assert_eq!(sent(tail(&flaky(), "abcde")), Ok("de"));
    let pair = (flaky(), "abcde".to_owned());
    assert_eq!(instantly(|| head(&pair)), Ok("abc"));
}

#[test]
fn impl_trait_on_both_sides() {
    #[retryable]
    fn count(service: &Flaky, prefix: impl Into<String> + Clone) -> Result<impl Iterator<Item = String>, impl Display> {
        let (prefix, calls) = (prefix.into(), service.call()?);
        Ok::<_, Fault>((0..calls).map(move |index| format!("{prefix}{index}")))
    }
    let service = flaky();
    assert_eq!(instantly(|| count(&service, "n")).ok().unwrap().collect::<Vec<_>>(), ["n0", "n1", "n2"]);
}

#[test]
fn a_result_is_coerced_to_the_declared_type() {
    #[retryable]
    async fn boxed(service: &Flaky) -> Result<Box<dyn Display + Send>, Fault> {
        match service.call_async().await? {
            0 => Ok(Box::new("none")),
            calls => Ok(Box::new(calls)),
        }
    }
    assert_eq!(sent(boxed(&flaky())).unwrap().to_string(), "3");
}

#[test]
#[allow(clippy::manual_async_fn)]
fn a_returned_future_is_retried_inside() {
    type Pending<'a> = Pin<Box<dyn Future<Output = Result<u32, Fault>> + Send + 'a>>;

    #[retryable]
    fn opaque(service: &Flaky) -> impl Future<Output = Result<u32, Fault>> + Send {
        async { service.call_async().await }
    }
    #[retryable]
    fn prepared(service: &Arc<Flaky>, name: &str) -> Pin<Box<dyn Future<Output = Result<String, Fault>> + Send>> {
        let (service, name) = (Arc::clone(service), name.to_owned());
        Box::pin(async move { Ok([name, service.call_async().await?.to_string()].concat()) })
    }
    #[retryable(include = Fault::Busy)]
    fn aliased(service: &Flaky) -> Pending<'_> {
        async move { service.call_async().await }.boxed()
    }
    assert_eq!(sent(opaque(&flaky())), Ok(3));
    assert_eq!(sent(prepared(&Arc::new(flaky()), "call ")).unwrap(), "call 3");
    assert_eq!(sent(aliased(&flaky())), Ok(3));
}
