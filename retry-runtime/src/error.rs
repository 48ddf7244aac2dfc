//! The errors that the runtime itself makes.

use alloc::{
    boxed::Box,
    string::{String, ToString},
    sync::Arc,
};
use core::{error::Error, fmt, panic::AssertUnwindSafe};
#[cfg(feature = "std")]
use std::io;

/// A failure that comes from the runtime, not from the body.
///
/// Only the options that can make one need the function's error type to implement
/// `From<RetryError>`, or a `map_error`. `io::Error`, `Box<dyn Error>` and `anyhow::Error` have it.
///
/// ```
/// use retry_runtime::{RetryError, retryable};
///
/// #[derive(Debug, PartialEq)]
/// enum ApiError {
///     Down,
///     Retry(RetryError),
/// }
///
/// impl From<RetryError> for ApiError {
///     fn from(error: RetryError) -> Self {
///         Self::Retry(error)
///     }
/// }
///
/// #[retryable(max_attempts = 1, circuit_breaker(failures = 1))]
/// fn price() -> Result<u32, ApiError> {
///     Err(ApiError::Down)
/// }
///
/// assert_eq!(price(), Err(ApiError::Down));
/// assert_eq!(price(), Err(ApiError::Retry(RetryError::CircuitOpen)));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RetryError {
    /// The circuit breaker is open, so the body did not run.
    CircuitOpen,
    /// `attempt_timeout` has cut the attempt off.
    AttemptTimedOut,
    /// Earlier `stateful` calls used up this key's attempts, so the body did not run.
    #[non_exhaustive]
    Exhausted {
        /// How many attempts were made.
        attempts: u32,
        /// The last error's text; `None` if each attempt panicked or was cancelled.
        last_error: Option<String>,
    },
    /// The retries ended with a value that `until` had rejected.
    NotReady,
    /// The call's turn at its throttle did not come in time, so the body did not run.
    Throttled,
    /// Another call holds this idempotency key, or is making the last attempt that this `stateful` key has.
    InProgress,
    /// An earlier call with this `idempotent` or `stateful` key may or may not have had its effect.
    InDoubt,
    /// This idempotency key was used before, with another fingerprint.
    KeyReused,
    /// The idempotency store could not say whether the body may run, so the body did not run.
    Store(StoreError),
    /// The call cannot honour its template, so the body did not run: `attempt_timeout` or an async hook
    /// in sync code, or a `stateful` or `idempotent` call beside an option that it refuses.
    Config(ConfigError),
}

impl RetryError {
    /// The variant's name, if only a `#[recover]` that names it may have this error.
    pub(crate) fn reserved_name(&self) -> Option<&'static str> {
        match self {
            Self::CircuitOpen | Self::AttemptTimedOut | Self::Exhausted { .. } | Self::NotReady | Self::Throttled => {
                None
            }
            Self::InProgress => Some("InProgress"),
            Self::InDoubt => Some("InDoubt"),
            Self::KeyReused => Some("KeyReused"),
            Self::Store(_) => Some("Store"),
            Self::Config(_) => Some("Config"),
        }
    }
}

impl fmt::Display for RetryError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CircuitOpen => f.write_str("the circuit breaker is open"),
            Self::AttemptTimedOut => f.write_str("the attempt timed out"),
            Self::Exhausted { attempts, last_error } => {
                write!(f, "gave up after {attempts} {}", if *attempts == 1 { "attempt" } else { "attempts" })?;
                match last_error {
                    Some(text) => write!(f, ": {text}"),
                    None => f.write_str(", with no result"),
                }
            }
            Self::NotReady => f.write_str("the result was still not ready when the retries ended"),
            Self::Throttled => f.write_str("the call's turn at the throttle did not come in time"),
            Self::InProgress => f.write_str("another call with this key is in progress"),
            Self::InDoubt => f.write_str("an earlier call with this idempotency key is in doubt"),
            Self::KeyReused => f.write_str("this idempotency key was used for a different request"),
            Self::Store(error) => write!(f, "idempotency store: {error}"),
            Self::Config(error) => error.fmt(f),
        }
    }
}

impl Error for RetryError {}

#[cfg(feature = "std")]
impl From<RetryError> for io::Error {
    fn from(error: RetryError) -> Self {
        let kind = match error {
            RetryError::AttemptTimedOut => io::ErrorKind::TimedOut,
            _ => io::ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}

/// Why an idempotency store could not do what was asked. Two are equal if their text is.
///
/// ```
/// use retry_runtime::{StoreError, StoreErrorKind};
///
/// let error = StoreError::new("the database has not answered").with_kind(StoreErrorKind::TimedOut);
/// assert_eq!(error.kind(), StoreErrorKind::TimedOut);
/// ```
#[derive(Clone)]
pub struct StoreError(Box<StoreErrorParts>);

/// They are boxed so that a `RetryError`, which many futures have room for, stays small.
#[derive(Clone)]
struct StoreErrorParts {
    kind: StoreErrorKind,
    message: String,
    source: Option<Arc<Source>>,
}

/// It is only ever read, so a panic cannot leave it broken.
type Source = AssertUnwindSafe<Box<dyn Error + Send + Sync>>;

/// The kind of a [`StoreError`], for choosing a status code or an alert.
///
/// ```
/// use retry_runtime::{StoreError, StoreErrorKind};
///
/// fn status(error: &StoreError) -> u16 {
///     if error.kind() == StoreErrorKind::InvalidKey { 400 } else { 503 }
/// }
///
/// assert_eq!(status(&StoreError::new("connection refused")), 503);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StoreErrorKind {
    /// The store cannot be reached, or takes no writes at present.
    Unavailable,
    /// The store did not answer in time, or its answer was lost. It may have made the swap all the same.
    TimedOut,
    /// This process has more work for the store than it can take, or cannot start a thread for it.
    Overloaded,
    /// The store has no room for a new key.
    Full,
    /// The store has refused the password, or the user lacks a permission.
    Denied,
    /// The store's settings do not fit its server, such as a database that does not exist.
    Misconfigured,
    /// The key, its name or its fingerprint is not valid.
    InvalidKey,
    /// The key's record cannot be read, or its result could not be stored.
    InvalidRecord,
    /// A claim ended while its call was still using it.
    LeaseLost,
    /// Anything else.
    Other,
}

impl StoreError {
    /// An error with this text, of the kind `Other`. The text reaches callers and logs, so leave credentials out.
    pub fn new(message: impl fmt::Display) -> Self {
        Self(Box::new(StoreErrorParts { kind: StoreErrorKind::Other, message: message.to_string(), source: None }))
    }

    #[cfg(feature = "idempotency")]
    pub(crate) fn of(kind: StoreErrorKind, message: impl fmt::Display) -> Self {
        Self::new(message).with_kind(kind)
    }

    /// The same error, of this kind.
    #[must_use]
    pub fn with_kind(mut self, kind: StoreErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// The same error, with this as its [`source`](Error::source). That too must hold no credential or key.
    #[must_use]
    pub fn with_source(mut self, source: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        self.0.source = Some(Arc::new(AssertUnwindSafe(source.into())));
        self
    }

    /// The kind of this error.
    #[must_use]
    pub fn kind(&self) -> StoreErrorKind {
        self.0.kind
    }
}

impl PartialEq for StoreError {
    fn eq(&self, other: &Self) -> bool {
        self.0.message == other.0.message
    }
}

impl Eq for StoreError {}

impl fmt::Debug for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("StoreError");
        fields.field("kind", &self.0.kind).field("message", &self.0.message);
        if let Some(source) = &self.0.source {
            fields.field("source", &source.0);
        }
        fields.finish()
    }
}

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl Error for StoreError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.0.source.as_deref().map(|source| &*source.0 as _)
    }
}

/// Settings that cannot work. The message names each wrong option and says what to write.
///
/// ```
/// let error = retry_runtime::RetryTemplate::builder().max_attempts(0).build().unwrap_err();
/// assert!(error.to_string().contains("max_attempts"));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError {
    message: String,
}

impl ConfigError {
    /// An error with this message, for the `validate` method of your own policy.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into() }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for ConfigError {}
