//! What makes a setting valid.

#[cfg(feature = "serde")]
pub(crate) mod durations;
pub(crate) mod rules;

use alloc::{string::ToString, vec::Vec};

use self::rules::Problems;
use crate::error::ConfigError;

/// Runs `check`, and gathers all the problems that it finds into one error.
pub(crate) fn validate(check: impl FnOnce(&mut Problems)) -> Result<(), ConfigError> {
    let mut problems = Problems::default();
    check(&mut problems);
    if problems.0.is_empty() {
        return Ok(());
    }
    let messages: Vec<_> = problems.0.into_iter().map(|(_, message)| message).collect();
    Err(ConfigError::new(messages.join("\n")))
}

impl Problems {
    /// Adds the error of another check, if it found one.
    pub(crate) fn add_error(&mut self, option: &'static str, checked: Result<(), ConfigError>) {
        if let Err(error) = checked {
            self.add(option, error.to_string());
        }
    }
}
