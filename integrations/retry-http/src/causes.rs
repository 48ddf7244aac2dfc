//! What the causes of an error say: whether another try may succeed, and whether the request ever left.

use std::{error::Error, io, iter};

use retry_runtime::{AsError, RetryError};

/// No more causes than this are read, in case they form a circle.
const MAX_DEPTH: usize = 32;

type Cause = dyn Error + 'static;

/// Whether `error` comes from a failure of the network, a timeout, or a status of 408, 429, or any 5xx but 501, 505 and 511.
///
/// It takes any error with reqwest's, hyper's or `io`'s among its causes, `anyhow::Error` and `Box<dyn Error>` included.
/// A bad certificate, URL or redirect is not transient, and neither is an `io::Error` such as `NotFound`. It
/// reads reqwest's timeouts and statuses under the `reqwest` feature, ureq's under `ureq`, and tonic's `Unavailable` under `grpc`.
///
/// **It cannot see into a variant with `#[error(transparent)]`,** which hides reqwest's error, and so is false for a
/// status or a timeout there. Give the variant a message of its own, or match on it and pass in the error that it holds.
///
/// It cannot know whether the request is safe to repeat. That is for the function that it is used on to make sure of.
///
/// ```
/// use retry_runtime::retryable;
/// use std::net::TcpStream;
///
/// #[retryable(when = retry_http::is_transient)]
/// fn connect(address: &str) -> Result<TcpStream, Box<dyn std::error::Error>> {
///     Ok(TcpStream::connect(address)?)
/// }
/// ```
pub fn is_transient<Shape>(error: &(impl AsError<Shape> + ?Sized)) -> bool {
    is_transient_cause(error.error_with_causes())
}

#[cfg(any(feature = "reqwest", feature = "tower", feature = "ureq"))]
pub(crate) fn is_transient_status(status: http::StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 429) || (status.is_server_error() && !matches!(status.as_u16(), 501 | 505 | 511))
}

/// The error and its causes, outermost first, with those that `source` skips.
pub(crate) fn chain(error: &Cause) -> impl Iterator<Item = &Cause> {
    iter::successors(Some(error), |&cause| hidden_in(cause).or_else(|| cause.source())).take(MAX_DEPTH)
}

fn hidden_in(error: &Cause) -> Option<&Cause> {
    #[cfg(feature = "reqwest-middleware")]
    match error.downcast_ref() {
        Some(reqwest_middleware::Error::Reqwest(inner)) => return Some(inner),
        Some(reqwest_middleware::Error::Middleware(inner)) => return Some(&**inner),
        None => {}
    }
    #[cfg(any(feature = "reqwest", feature = "tower"))]
    if let Some(inner) = error.downcast_ref().and_then(h2::Error::get_io) {
        return Some(inner);
    }
    #[cfg(feature = "ureq")]
    if let Some(ureq::Error::Io(inner)) = error.downcast_ref() {
        return Some(inner);
    }
    Some(error.downcast_ref::<io::Error>()?.get_ref()?)
}

/// One cause that rules a retry out outweighs any that speak for one: TLS reports a bad certificate as a failure of I/O.
pub(crate) fn is_transient_cause(error: &Cause) -> bool {
    let is_connecting = chain(error).any(is_failure_to_connect);
    chain(error).filter_map(|cause| speaks_for_retry(cause, is_connecting)).reduce(|all, one| all && one) == Some(true)
}

/// `None` for a cause that says nothing either way.
fn speaks_for_retry(cause: &Cause, is_connecting: bool) -> Option<bool> {
    #[cfg(feature = "reqwest")]
    if let Some(error) = cause.downcast_ref::<reqwest::Error>() {
        return match error.status() {
            Some(status) => Some(is_transient_status(status)),
            None if error.is_builder() || error.is_redirect() => Some(false),
            None => (error.is_timeout() || error.is_dns()).then_some(true),
        };
    }
    #[cfg(feature = "ureq")]
    if let Some(error) = cause.downcast_ref::<ureq::Error>() {
        use ureq::Error::{ConnectionFailed, HostNotFound, Io, StatusCode, Timeout};
        return match error {
            StatusCode(status) => Some(http::StatusCode::from_u16(*status).is_ok_and(is_transient_status)),
            // ureq passes on std's error for a failed lookup, which has no kind of its own.
            Io(error) => error.to_string().starts_with("failed to lookup address").then_some(true),
            other => Some(matches!(other, Timeout(_) | HostNotFound | ConnectionFailed)),
        };
    }
    #[cfg(feature = "tower")]
    if cause.is::<tower::timeout::error::Elapsed>() {
        return Some(true);
    }
    #[cfg(feature = "grpc")]
    if let Some(status) = cause.downcast_ref::<tonic::Status>() {
        return (status.code() == tonic::Code::Unavailable).then_some(true);
    }
    #[cfg(feature = "grpc")]
    if cause.is::<tonic::TimeoutExpired>() {
        return Some(true);
    }
    if is_connecting && is_refused_tunnel(cause) {
        return Some(true);
    }
    if let Some(error) = cause.downcast_ref::<hyper::Error>() {
        return Some(!error.is_user() && !error.is_parse());
    }
    if let Some(error) = cause.downcast_ref::<io::Error>() {
        return io_speaks_for_retry(error, is_connecting);
    }
    let is_timeout = matches!(cause.downcast_ref(), Some(RetryError::AttemptTimedOut));
    (is_timeout || cause.is::<tokio::time::error::Elapsed>()).then_some(true)
}

/// Whether one of reqwest's own timers has ended the request, and not the system's.
#[cfg(any(feature = "reqwest", feature = "tower"))]
#[cfg_attr(not(feature = "reqwest"), allow(unused_variables))]
pub(crate) fn is_timeout_of_reqwest(error: &Cause) -> bool {
    #[cfg(feature = "reqwest")]
    return error.downcast_ref().is_some_and(reqwest::Error::is_timeout)
        && !chain(error).any(Cause::is::<hyper::Error>);
    #[cfg(not(feature = "reqwest"))]
    false
}

/// Whether a proxy has not opened the tunnel, for any reason but a password. hyper-util does not export that error's type.
pub(crate) fn is_refused_tunnel(cause: &Cause) -> bool {
    cause.source().is_none()
        && matches!(&*cause.to_string(), "tunnel error: unsuccessful" | "tunnel error: unexpected end of file")
}

fn io_speaks_for_retry(error: &io::Error, is_connecting: bool) -> Option<bool> {
    use io::ErrorKind as Kind;
    match error.kind() {
        Kind::ConnectionRefused
        | Kind::ConnectionReset
        | Kind::ConnectionAborted
        | Kind::NotConnected
        | Kind::BrokenPipe
        | Kind::UnexpectedEof
        | Kind::TimedOut
        | Kind::HostUnreachable
        | Kind::NetworkUnreachable
        | Kind::NetworkDown => Some(true),
        Kind::InvalidData | Kind::InvalidInput => Some(false),
        Kind::Other => None,
        // A failed DNS lookup has no kind of its own.
        _ => is_connecting.then_some(true),
    }
}

#[cfg_attr(not(any(feature = "reqwest", feature = "tower")), allow(unused_variables))]
pub(crate) fn is_failure_to_connect(cause: &Cause) -> bool {
    #[cfg(feature = "reqwest")]
    if cause.downcast_ref().is_some_and(reqwest::Error::is_connect) {
        return true;
    }
    #[cfg(feature = "tower")]
    if cause.downcast_ref().is_some_and(hyper_util::client::legacy::Error::is_connect) {
        return true;
    }
    #[cfg(feature = "grpc")]
    if cause.is::<tonic::ConnectError>() {
        return true;
    }
    false
}
