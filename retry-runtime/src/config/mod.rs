//! Checking settings, and reading them from files.

#[cfg(feature = "serde")]
mod file;
pub(crate) mod rules;
#[cfg(feature = "serde")]
mod scalar;

use std::{error::Error, fmt};

#[cfg(feature = "serde")]
pub use file::RetryConfig;
use rules::Problems;

/// Settings that cannot work. The message names each wrong option and says what to write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError {
    message: String,
}

impl ConfigError {
    /// An error with this message, for the `validate` method of your own policy.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into() }
    }

    /// Runs `check`, and gathers all that it finds into one error.
    pub(crate) fn gather(check: impl FnOnce(&mut Problems)) -> Result<(), Self> {
        let mut problems = Problems::default();
        check(&mut problems);
        if problems.0.is_empty() {
            return Ok(());
        }
        let messages: Vec<_> = problems.0.into_iter().map(|(_, message)| message).collect();
        Err(Self::new(messages.join("\n")))
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for ConfigError {}

impl Problems {
    pub(crate) fn absorb(&mut self, option: &'static str, checked: Result<(), ConfigError>) {
        if let Err(error) = checked {
            self.add(option, error.message);
        }
    }
}
