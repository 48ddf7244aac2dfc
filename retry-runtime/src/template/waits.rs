//! A template's backoff.

use std::{any::Any, sync::Arc, time::Duration};

use crate::{
    backoff::{BackOffPolicy, BackOffStep, Backoff, Delays},
    error::ConfigError,
};

/// The built-in policies stay known as such, so that a config can change one of their settings.
#[derive(Clone)]
pub(crate) enum Waits {
    Computed(Backoff),
    Listed(Delays),
    Own(Arc<dyn BackOffPolicy>),
}

impl Waits {
    pub(super) fn new(policy: impl BackOffPolicy) -> Self {
        let any: &dyn Any = &policy;
        match (any.downcast_ref::<Backoff>(), any.downcast_ref::<Delays>()) {
            (Some(backoff), _) => Self::Computed(*backoff),
            (_, Some(delays)) => Self::Listed(delays.clone()),
            (None, None) => Self::Own(Arc::new(policy)),
        }
    }

    fn policy(&self) -> &dyn BackOffPolicy {
        match self {
            Self::Computed(backoff) => backoff,
            Self::Listed(delays) => delays,
            Self::Own(policy) => &**policy,
        }
    }
}

impl BackOffPolicy for Waits {
    #[inline]
    fn wait(&self, step: BackOffStep) -> Duration {
        if let Self::Computed(backoff) = self { backoff.wait(step) } else { self.policy().wait(step) }
    }

    fn shortest_wait(&self, step: BackOffStep) -> Option<Duration> {
        self.policy().shortest_wait(step)
    }

    fn resets_after(&self) -> Option<Duration> {
        self.policy().resets_after()
    }

    fn validate(&self) -> Result<(), ConfigError> {
        self.policy().validate()
    }
}
