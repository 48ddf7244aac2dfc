//! What a call remembers beyond its attempt number.

use std::time::Duration;

use crate::{
    RetryContext, RetryError, StopReason,
    shared::{breaker::Permit, stateful::StatefulKey},
};

/// Where the sequence of waits stands.
#[derive(Clone, Copy, Debug, Default)]
pub struct Waits {
    /// The attempts before the sequence last started again.
    pub(crate) skipped: u32,
    pub(crate) previous: Option<Duration>,
}

pub struct Detail {
    pub(super) context: RetryContext,
    pub(super) attempt_started: Duration,
    /// What to report if the call ends now.
    pub(super) reason: StopReason,
    /// What the runtime made the latest error from.
    pub(super) made: Option<RetryError>,
    pub(super) stateful: Option<StatefulKey>,
    /// A `stateful` caller will call again, or another call may have taken over the idempotency key.
    pub(super) skips_recovery: bool,
    #[cfg(feature = "idempotency")]
    pub(super) claim: Option<crate::idempotency::Claim>,
}

impl Detail {
    pub(super) fn new(context: RetryContext) -> Self {
        Self {
            attempt_started: context.started,
            context,
            reason: StopReason::Cancelled,
            made: None,
            stateful: None,
            skips_recovery: false,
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

/// A call carries only what its options need, which keeps its future small.
pub trait Memory: Default {
    #[inline]
    fn get(&self) -> Option<&Detail> {
        None
    }

    /// Room for a [`Detail`], if there is any.
    #[inline]
    fn slot(&mut self) -> Option<&mut Option<Detail>> {
        None
    }

    #[inline]
    fn permit(&mut self) -> Option<&mut Permit> {
        None
    }

    #[inline]
    fn waits(&self) -> Waits {
        Waits::default()
    }

    #[inline]
    fn set_waits(&mut self, _waits: Waits) {}
}

/// For options that need only the attempt number.
#[derive(Default)]
pub struct Brief;

impl Memory for Brief {}

/// For a breaker among those.
#[derive(Default)]
pub struct Guarded(Permit);

impl Memory for Guarded {
    #[inline]
    fn permit(&mut self) -> Option<&mut Permit> {
        Some(&mut self.0)
    }
}

/// For a backoff that may look at the wait before.
#[derive(Default)]
pub struct Paced(Waits);

impl Memory for Paced {
    #[inline]
    fn waits(&self) -> Waits {
        self.0
    }

    #[inline]
    fn set_waits(&mut self, waits: Waits) {
        self.0 = waits;
    }
}

#[derive(Default)]
pub struct Detailed {
    permit: Permit,
    waits: Waits,
    /// Filled on entry if the call is watched, and otherwise at the first failure.
    pub(super) detail: Option<Detail>,
}

impl Memory for Detailed {
    #[inline]
    fn get(&self) -> Option<&Detail> {
        self.detail.as_ref()
    }

    #[inline]
    fn slot(&mut self) -> Option<&mut Option<Detail>> {
        Some(&mut self.detail)
    }

    #[inline]
    fn permit(&mut self) -> Option<&mut Permit> {
        Some(&mut self.permit)
    }

    #[inline]
    fn waits(&self) -> Waits {
        self.waits
    }

    #[inline]
    fn set_waits(&mut self, waits: Waits) {
        self.waits = waits;
    }
}
