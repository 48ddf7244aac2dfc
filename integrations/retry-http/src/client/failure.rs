//! A failed attempt, as the template sees it.

use std::{
    any::Any,
    error::Error,
    fmt, mem,
    sync::{Arc, Mutex, OnceLock, PoisonError},
    time::Duration,
};

use http::StatusCode;
use retry_runtime::{ErrorClass, RetryError};

use crate::{
    body::{BoxError, lock},
    causes,
};

/// A failed attempt: a status that may be worth a retry, an error of the client, or one of the runtime.
///
/// It is the error type of an [`HttpRetry`](crate::HttpRetry)'s template, so it is what `when`, `trip_on`, hooks and
/// listeners get. The caller gets the response or the error inside it. Its text has no URL or header.
///
/// ```
/// use http::StatusCode;
/// use retry_http::{Failure, HttpRetry};
///
/// // This API asks not to be retried after a 429.
/// let is_not_throttled = |failure: &Failure| failure.status() != Some(StatusCode::TOO_MANY_REQUESTS);
/// let policy = HttpRetry::new(HttpRetry::template_builder().when(is_not_throttled).build()?);
/// # Ok::<(), retry_runtime::ConfigError>(())
/// ```
pub struct Failure(Box<Parts>);

struct Parts {
    /// An exchange may hold it too, until its call ends.
    what: Arc<What>,
    /// It is `None` for an error of the runtime or of a hook.
    class: Option<ErrorClass>,
    /// The wait that the server asks of all requests, whether or not this one is retried.
    pause: Option<Duration>,
    /// Whether it says nothing of what the request has done, as after a redirect.
    hides_effect: bool,
    /// Why it is not retried, where the log's `reason` does not say enough.
    remark: OnceLock<&'static str>,
}

enum What {
    /// The response's type is hidden so that one template serves every client. The lock makes it `Sync`.
    Answer {
        status: StatusCode,
        grpc_code: Option<u8>,
        response: Mutex<Box<dyn Any + Send>>,
    },
    Error(BoxError),
    /// Why a response does not carry on a download.
    Refusal(&'static str),
}

impl Failure {
    pub(super) fn of_response(
        response: impl Any + Send,
        status: StatusCode,
        grpc_code: Option<u8>,
        class: ErrorClass,
    ) -> Self {
        Self::new(What::Answer { status, grpc_code, response: Mutex::new(Box::new(response)) }, Some(class))
    }

    pub(super) fn of_error(error: BoxError, class: ErrorClass) -> Self {
        Self::new(What::Error(error), Some(class))
    }

    pub(super) fn of_refusal(why: &'static str) -> Self {
        Self::new(What::Refusal(why), Some(ErrorClass::NotRetryable))
    }

    fn new(what: What, class: Option<ErrorClass>) -> Self {
        Self(Box::new(Parts { what: Arc::new(what), class, pause: None, hides_effect: false, remark: OnceLock::new() }))
    }

    pub(super) fn with_pause(mut self, pause: Option<Duration>) -> Self {
        self.0.pause = pause;
        self
    }

    pub(super) fn pause(&self) -> Option<Duration> {
        self.0.pause
    }

    pub(super) fn hiding_effect(mut self, hides: bool) -> Self {
        self.0.hides_effect = hides;
        self
    }

    pub(super) fn hides_effect(&self) -> bool {
        self.0.hides_effect
    }

    pub(super) fn share(&self) -> Self {
        Self(Box::new(Parts {
            what: Arc::clone(&self.0.what),
            class: self.0.class,
            pause: None,
            hides_effect: self.0.hides_effect,
            remark: OnceLock::new(),
        }))
    }

    pub(super) fn map_response<R: Any + Send>(&self, map: impl FnOnce(R) -> R) {
        let What::Answer { response, .. } = &*self.0.what else { return };
        let mut response = lock(response);
        *response = match mem::replace(&mut *response, Box::new(())).downcast() {
            Ok(own) => Box::new(map(*own)),
            Err(other) => other,
        };
    }

    pub(super) fn into_doubt(mut self) -> Self {
        self.0.class = Some(ErrorClass::InDoubt);
        self.remark("its retry got a 412, and may have met its own write");
        self
    }

    /// The status, if the server has answered. Otherwise [`source`](Error::source) has the error.
    #[must_use]
    pub fn status(&self) -> Option<StatusCode> {
        if let What::Answer { status, .. } = *self.0.what { Some(status) } else { None }
    }

    /// The code, if the server has answered a gRPC call. The HTTP status is then usually 200.
    #[cfg(feature = "grpc")]
    #[must_use]
    pub fn grpc_code(&self) -> Option<tonic::Code> {
        let What::Answer { grpc_code, .. } = *self.0.what else { return None };
        grpc_code.map(|code| tonic::Code::from_i32(code.into()))
    }

    pub(super) fn class(&self) -> Option<ErrorClass> {
        self.0.class
    }

    pub(super) fn remark(&self, remark: &'static str) {
        self.0.remark.get_or_init(|| remark);
    }

    /// What the caller gets.
    pub(super) fn into_outcome<R: 'static>(self) -> Result<R, BoxError> {
        // Only a hook that keeps a failure from one call for another can leave it shared.
        match Arc::into_inner(self.0.what).ok_or("the failure is that of another request")? {
            What::Error(error) => Err(error),
            What::Refusal(why) => Err(why.into()),
            What::Answer { status, response, .. } => {
                let response = response.into_inner().unwrap_or_else(PoisonError::into_inner).downcast();
                // Only a hook that swaps the failures of two clients can make the type differ.
                response.map(|response| *response).map_err(|_| format!("status {status}").into())
            }
        }
    }
}

impl From<RetryError> for Failure {
    fn from(error: RetryError) -> Self {
        Self::from(BoxError::from(error))
    }
}

/// For a `before_retry` that ends the call. The caller gets this error.
impl From<BoxError> for Failure {
    fn from(error: BoxError) -> Self {
        Self::new(What::Error(error), None)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.0.what {
            What::Answer { grpc_code: Some(code), .. } => write!(f, "gRPC status {code}")?,
            What::Answer { status, .. } => write!(f, "status {}", status.as_u16())?,
            What::Error(error) => describe(&**error, f)?,
            What::Refusal(why) => f.write_str(why)?,
        }
        self.0.remark.get().map_or(Ok(()), |remark| write!(f, "; {remark}"))
    }
}

/// The outer errors may quote the URL, so only the innermost is shown, and only if it is the network's or the runtime's.
fn describe(error: &(dyn Error + 'static), f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let innermost = causes::chain(error).last().unwrap_or(error);
    #[cfg(feature = "reqwest")]
    if let Some(status) = innermost.downcast_ref().and_then(reqwest::Error::status) {
        return write!(f, "status {}", status.as_u16());
    }
    if causes::chain(error).any(causes::is_failure_to_connect) {
        write!(f, "cannot connect: {innermost}")
    } else if innermost.is::<RetryError>() || causes::is_transient_cause(error) {
        write!(f, "{innermost}")
    } else {
        f.write_str("an error that is not the network's")
    }
}

/// It is the same as `Display`, so that it has no URL or header either.
impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Error for Failure {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        if let What::Error(error) = &*self.0.what { Some(&**error) } else { None }
    }
}
