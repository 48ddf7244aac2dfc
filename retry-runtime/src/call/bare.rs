//! The protocol for a call with no need of a first attempt. No attempt of it can be refused or delayed, so a driver has one step:
//!
//! ```text
//! loop {
//!     outcome = body()
//!     call.report_and_wait(assessment, outcome)    // done with this result; or: await this pause
//! }
//! ```

use core::mem;

use super::{
    assessment::Assessment,
    needs::Needs,
    numbering::Counter,
    options::Plan,
    plan::LiteralPlan,
    slot::{No, Slot},
    state::Call,
    steps::BareReport,
};
use crate::{
    backoff::Backoff,
    matching::Covers,
    observe::{Progress, telemetry},
};

impl<'a, P: Plan<'a, T>, N: Needs<FirstAttempt = No>, T, E, const BLOCKING: bool> Call<'a, P, N, T, E, BLOCKING> {
    /// `next`, `report` and `wait` in one, for an attempt that has been made already.
    #[inline]
    pub(crate) fn report_and_wait(
        &mut self,
        assessment: Assessment<E>,
        outcome: Result<T, E>,
    ) -> BareReport<Result<T, E>>
    where
        P::Kind: Covers<E>,
    {
        if outcome.is_ok() && !assessment.is_rejected {
            self.succeed();
            return BareReport::Done(outcome);
        }
        let attempt = self.start_attempt(Slot::empty());
        let Some(wait) = self.judge(attempt, assessment, &outcome) else {
            self.progress = Progress::ENDED;
            return BareReport::Done(outcome);
        };
        drop(outcome);
        BareReport::Wait(self.back_off(wait))
    }

    /// Ends the call with a value.
    #[inline]
    pub(crate) fn succeed(&mut self) {
        telemetry::succeeded(|| self.options().label(), self.counter.next_number());
        self.progress = Progress::ENDED;
    }

    /// All that there is to keep of the call until its next step. The driver must report a cancellation meanwhile.
    #[inline]
    pub(crate) fn suspend(mut self) -> Counter
    where
        N: Needs<WaitHistory = No>,
    {
        self.progress = Progress::ENDED;
        self.counter
    }

    /// A call that goes on from `counter`, and is yet to be told of its latest attempt.
    #[inline]
    pub(crate) fn resumed(plan: P, counter: Counter) -> Self
    where
        P: Plan<'a, T, Needs = N>,
    {
        let mut call = Self::new(plan);
        call.counter = counter;
        call
    }
}

/// The call of the commonest function: one whose plan has no layers, and that has no hook.
///
/// It decides nothing itself. Its type is simpler than a [`Call`]'s, which cuts the compile-time benchmark by a third.
pub struct BareCall<const ATTEMPTS: u32, const BLOCKING: bool, F> {
    backoff: F,
    counter: Counter,
    progress: Progress,
}

impl<const ATTEMPTS: u32, const BLOCKING: bool, F> BareCall<ATTEMPTS, BLOCKING, F> {
    #[inline]
    pub(crate) fn new(backoff: F) -> Self {
        Self { backoff, counter: Counter::after(0), progress: Progress::UNDER_WAY }
    }
}

impl<const ATTEMPTS: u32, const BLOCKING: bool, F: Fn() -> Backoff + Copy> BareCall<ATTEMPTS, BLOCKING, F> {
    /// Takes the step on a full [`Call`], which is made for that step alone.
    #[inline]
    pub fn report_and_wait<T, E>(
        &mut self,
        assessment: Assessment<E>,
        outcome: Result<T, E>,
    ) -> BareReport<Result<T, E>> {
        let mut call = Call::<_, _, T, E, BLOCKING>::resumed(LiteralPlan::<ATTEMPTS, F>(self.backoff), self.counter);
        // Counting here, and not after the step, saves a first success 2 instructions.
        if outcome.is_err() || assessment.is_rejected {
            self.counter = Counter::after(self.counter.next_number());
        }
        let report = call.report_and_wait(assessment, outcome);
        self.progress = mem::replace(&mut call.progress, Progress::ENDED);
        report
    }
}

#[cfg(any(feature = "tracing", feature = "metrics-024", feature = "metrics-025"))]
impl<const ATTEMPTS: u32, const BLOCKING: bool, F> Drop for BareCall<ATTEMPTS, BLOCKING, F> {
    #[inline]
    fn drop(&mut self) {
        if !BLOCKING {
            self.progress.on_drop(crate::observe::Label::of::<F>);
        }
    }
}
