//! A `RetryError` in the form that a call keeps it in.

use alloc::boxed::Box;

use crate::error::RetryError;

/// An error with fields is boxed. Cloning or dropping one in place would keep the whole call in memory, which costs a
/// closed breaker 13 instructions.
pub(super) enum KeptError {
    CircuitOpen,
    AttemptTimedOut,
    Other(Box<RetryError>),
}

impl KeptError {
    #[inline]
    pub(super) fn new(error: RetryError) -> Self {
        match error {
            RetryError::CircuitOpen => Self::CircuitOpen,
            RetryError::AttemptTimedOut => Self::AttemptTimedOut,
            other => Self::Other(Box::new(other)),
        }
    }

    #[inline]
    pub(super) fn to_error(&self) -> RetryError {
        match self {
            Self::CircuitOpen => RetryError::CircuitOpen,
            Self::AttemptTimedOut => RetryError::AttemptTimedOut,
            Self::Other(error) => RetryError::clone(error),
        }
    }
}
