//! Stand-ins for the breaker, the budget, the throttle and hedging, on a target that has no clock.
//!
//! No value of these types can exist, so each step of a call that would use one compiles to nothing.

#![allow(clippy::needless_pass_by_value, clippy::trivially_copy_pass_by_ref, reason = "the real signatures")]

pub(crate) mod breaker {
    use alloc::sync::Arc;

    use crate::{observe::Listeners, time::SleeperSource};

    pub enum CircuitBreaker {}

    impl CircuitBreaker {
        pub(crate) fn allows_retry(&self) -> bool {
            match *self {}
        }

        pub(crate) fn ask_again_in(&self) -> Option<core::time::Duration> {
            match *self {}
        }

        pub(crate) fn shared_name(&self) -> Arc<str> {
            match *self {}
        }
    }

    pub(crate) struct Caller<'a> {
        pub(crate) sleeper: Option<&'a dyn SleeperSource>,
        pub(crate) blocking: bool,
        pub(crate) listeners: Listeners<'a>,
        pub(crate) is_job: bool,
        pub(crate) is_jobs_retry: bool,
    }

    pub(crate) struct FailedJob {
        pub(crate) enqueued: core::time::Duration,
        pub(crate) failed_before: Option<core::time::Duration>,
        pub(crate) can_be_excused: bool,
        pub(crate) has_attempts_to_spare: bool,
        pub(crate) is_patient: bool,
    }

    #[derive(Clone, Copy, Default)]
    pub(crate) struct Snapshot;

    impl Snapshot {
        pub(crate) fn of(breaker: &CircuitBreaker) -> Self {
            match *breaker {}
        }

        pub(crate) fn acts_on_success(self) -> bool {
            false
        }
    }

    pub struct Permit<'a>(&'a CircuitBreaker);

    impl<'a> Permit<'a> {
        pub(crate) fn acquire(breaker: &'a CircuitBreaker, _: Caller<'_>) -> Option<Self> {
            match *breaker {}
        }

        pub(crate) fn granted(breaker: &'a CircuitBreaker, _: Snapshot) -> Self {
            Self(breaker)
        }

        pub(crate) fn is_probe(&self) -> bool {
            match *self.0 {}
        }

        pub(crate) fn record_success(self, _: Caller<'_>) {}

        pub(crate) fn record_failure(
            self,
            _: Caller<'_>,
            _: Option<core::time::Duration>,
            _: Option<FailedJob>,
        ) -> core::time::Duration {
            match *self.0 {}
        }

        pub(crate) fn enter(&self) {}

        pub(crate) fn leave(&self) {}
    }
}

pub(crate) mod budget {
    use alloc::boxed::Box;
    use core::time::Duration;

    use crate::time::{Clock, Pause, StopSignal};

    pub enum RetryBudget {}

    #[derive(Clone, Copy)]
    pub(crate) struct Booking {
        pub(crate) wait: Duration,
    }

    pub(crate) enum Turn {}

    impl Turn {
        pub(crate) fn after(_: Duration, _: Booking) -> Option<Box<Self>> {
            None
        }

        pub(crate) fn wait(&self, _: &RetryBudget, _: &Clock, _: Option<&StopSignal>) -> Pause {
            match *self {}
        }
    }

    impl RetryBudget {
        pub(crate) fn count_call(&self) {}

        pub(crate) fn count_success(&self) {}

        pub(crate) fn end_call(&self) {}

        pub(crate) fn take_retry(&self, _: Duration, _: crate::decision::Patience, _: u32) -> Option<Booking> {
            match *self {}
        }
    }
}

pub(crate) mod throttle {
    use core::time::Duration;

    use crate::time::{Clock, Pause, StopSignal};

    pub enum Throttle {}

    pub(crate) enum Ticket {}

    impl Ticket {
        pub(crate) fn new(throttle: &Throttle) -> alloc::sync::Arc<Self> {
            match *throttle {}
        }

        pub(crate) fn behind_others(throttle: &Throttle) -> alloc::sync::Arc<Self> {
            match *throttle {}
        }

        pub(crate) fn wait_after(&self, _: Pause, _: &Clock, _: Duration, _: Option<&StopSignal>) -> Pause {
            match *self {}
        }

        pub(crate) fn pause(&self, _: Duration, _: Duration) {
            match *self {}
        }

        pub(crate) fn has_place(&self) -> bool {
            match *self {}
        }

        pub(crate) fn time_until_next_start(&self, _: Duration) -> Duration {
            match *self {}
        }

        pub(crate) fn take_place(&self) -> Option<Place> {
            match *self {}
        }

        pub(crate) fn try_place(&self, _: Duration) -> Option<Place> {
            match *self {}
        }
    }

    pub(crate) enum Place {}

    #[derive(Clone, Copy)]
    #[allow(dead_code, reason = "there is no place to read it")]
    pub(crate) enum Answer {
        Taken,
        Refused(Option<Duration>),
    }

    pub(crate) struct SharedPause {
        pub(crate) length: Duration,
        pub(crate) standing: Standing,
    }

    #[derive(PartialEq)]
    pub(crate) enum Standing {
        First,
        Last,
    }

    impl Place {
        pub(crate) fn end(self, _: Duration, _: Answer) -> Option<SharedPause> {
            match self {}
        }

        pub(crate) fn enter(&self) {}

        pub(crate) fn leave(&self) {}
    }
}

pub(crate) mod hedge {
    pub enum Hedger {}

    impl Hedger {
        pub(crate) fn take_warning(&self) -> bool {
            match *self {}
        }
    }
}
