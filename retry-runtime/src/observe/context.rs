//! What is known about a call in progress.

use alloc::sync::Arc;
use core::time::Duration;

use super::label::Label;
use crate::time::Clock;

/// A call in progress, as its body, its listeners and its policy see it.
#[derive(Clone, Debug)]
pub struct RetryContext {
    pub(crate) label: Label,
    pub(crate) attempt: u32,
    pub(crate) clock: Clock,
    pub(crate) started: Duration,
    pub(crate) timeout: Option<Duration>,
    pub(crate) last_error: Option<Arc<str>>,
    pub(crate) idempotency_key: Option<Arc<str>>,
    pub(crate) recovered: bool,
}

impl RetryContext {
    /// The `label` option, or else the function's path.
    #[must_use]
    pub fn label(&self) -> &str {
        self.label.as_str()
    }

    /// The number of the latest attempt, from 1. With `stateful`, earlier calls count too.
    #[must_use]
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// The time since the call was entered.
    #[must_use]
    pub fn elapsed(&self) -> Duration {
        self.clock.now().saturating_sub(self.started)
    }

    /// What is left of `timeout`, if one is set.
    #[must_use]
    pub fn remaining(&self) -> Option<Duration> {
        self.timeout.map(|timeout| timeout.saturating_sub(self.elapsed()))
    }

    /// The text of the latest error, cut at 1024 bytes.
    #[must_use]
    pub fn last_error(&self) -> Option<&str> {
        self.last_error.as_deref()
    }

    /// The idempotency key, to pass on to a service that takes one.
    #[must_use]
    pub fn idempotency_key(&self) -> Option<&str> {
        self.idempotency_key.as_deref()
    }

    /// Whether recovery has run and given a value.
    #[must_use]
    pub fn is_recovered(&self) -> bool {
        self.recovered
    }
}
