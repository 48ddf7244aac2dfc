//! What is known about a call in progress.

use std::{sync::Arc, time::Duration};

use crate::time::Clock;

/// The name of a call in logs and metrics.
#[derive(Clone, Debug)]
pub enum Label {
    /// The type name of a closure inside the function, which starts with the function's path.
    Closure(&'static str),
    /// A literal `label`.
    Static(&'static str),
    /// A `label` made at run time.
    Shared(Arc<str>),
}

impl Label {
    #[inline]
    pub(crate) fn of<F>() -> Self {
        Self::Closure(std::any::type_name::<F>())
    }

    /// The text, without what marks a closure.
    #[must_use]
    pub fn as_str(&self) -> &str {
        match self {
            Self::Closure(name) => without_generics(name.trim_end_matches("::{{closure}}")),
            Self::Static(label) => label,
            Self::Shared(label) => label,
        }
    }
}

/// Cuts off a function's own `<..>`, which under `#[async_trait]` every method has.
fn without_generics(path: &str) -> &str {
    let mut depth = 0;
    for (at, character) in path.char_indices().rev() {
        match character {
            '>' if !path[..at].ends_with('-') => depth += 1,
            '<' if depth == 1 => return &path[..at],
            '<' if depth > 1 => depth -= 1,
            _ if depth == 0 => break,
            _ => {}
        }
    }
    path
}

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
