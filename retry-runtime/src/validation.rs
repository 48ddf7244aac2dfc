//! The problems that the checks of `retry-options` find, as a `ConfigError`.

use alloc::vec::Vec;

use retry_options::Problems;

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
