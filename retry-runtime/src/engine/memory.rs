//! What a call remembers beyond its attempt number.

use std::time::Duration;

use crate::{RetryContext, RetryError, StopReason, shared::stateful::StatefulKey};

/// Where the sequence of waits stands.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Waits {
    /// The attempts before the sequence last started again.
    pub(crate) skipped: u32,
    pub(crate) previous: Option<Duration>,
}

pub struct Detail {
    pub(super) context: RetryContext,
    pub(super) waits: Waits,
    pub(super) attempt_started: Duration,
    /// What to report if the call ends now.
    pub(super) reason: StopReason,
    /// What the runtime made the latest error from.
    pub(super) made: Option<RetryError>,
    pub(super) stateful: Option<StatefulKey>,
    /// Whether the error goes back to a `stateful` caller, who will call again.
    pub(super) handed_back: bool,
    #[cfg(feature = "idempotency")]
    pub(super) claim: Option<crate::idempotency::Claim>,
}

impl Detail {
    pub(super) fn new(context: RetryContext) -> Self {
        Self {
            attempt_started: context.started,
            context,
            waits: Waits::default(),
            reason: StopReason::Cancelled,
            made: None,
            stateful: None,
            handed_back: false,
            #[cfg(feature = "idempotency")]
            claim: None,
        }
    }

    pub(super) fn has_lost_lease(&self) -> bool {
        #[cfg(feature = "idempotency")]
        return self.claim.as_ref().is_some_and(crate::idempotency::Claim::is_lost);
        #[cfg(not(feature = "idempotency"))]
        false
    }
}

/// Room for a [`Detail`], or none.
pub trait Memory: Default {
    fn get(&self) -> Option<&Detail>;
    fn slot(&mut self) -> Option<&mut Option<Detail>>;
}

/// For options that need only the attempt number. It keeps their future small.
#[derive(Default)]
pub struct Brief;

/// Filled on entry if the call is watched, and otherwise at the first failure.
pub type Detailed = Option<Detail>;

impl Memory for Brief {
    #[inline]
    fn get(&self) -> Option<&Detail> {
        None
    }

    #[inline]
    fn slot(&mut self) -> Option<&mut Option<Detail>> {
        None
    }
}

impl Memory for Detailed {
    #[inline]
    fn get(&self) -> Option<&Detail> {
        self.as_ref()
    }

    #[inline]
    fn slot(&mut self) -> Option<&mut Option<Detail>> {
        Some(self)
    }
}
