//! A template's backoff.

use std::{any::Any, sync::Arc};

use crate::backoff::{BackOffPolicy, Backoff, Delays};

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

    pub(super) fn policy(&self) -> &dyn BackOffPolicy {
        match self {
            Self::Computed(backoff) => backoff,
            Self::Listed(delays) => delays,
            Self::Own(policy) => &**policy,
        }
    }
}
