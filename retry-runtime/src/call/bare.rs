//! The protocol for the commonest function: one whose plan has no layers, and that has no recovery.

use core::mem;

use super::{
    assessment::Assessment,
    attempt::Attempt,
    needs::Nothing,
    numbering::Counter,
    plan::LiteralPlan,
    state::Call,
    steps::{Next, Report, Wait},
};
use crate::{backoff::Backoff, observe::Progress, time::Pause};

/// A [`Call`] with a simpler type, which cuts the compile-time benchmark by 33%. It decides nothing itself.
///
/// Such a call needs `Nothing`, so its counter and its progress are all that it keeps from one step to the next.
pub struct BareCall<const ATTEMPTS: u32, const BLOCKING: bool, F> {
    backoff: F,
    counter: Counter,
    progress: Progress,
}

impl<const ATTEMPTS: u32, const BLOCKING: bool, F: Fn() -> Backoff + Copy> BareCall<ATTEMPTS, BLOCKING, F> {
    #[inline]
    pub fn new(backoff: F) -> Self {
        Self { backoff, counter: Counter::after(0), progress: Progress::UNDER_WAY }
    }

    /// Nothing can refuse or delay an attempt of this call, so the answer is always one.
    #[inline]
    #[allow(clippy::should_implement_trait, reason = "it is named as `Call::next` is")]
    pub fn next(&mut self) -> Attempt<'static, Nothing> {
        match self.step::<(), (), _>(Call::next) {
            Next::Attempt(attempt) => attempt,
            _ => unreachable!("a call that needs nothing admits every attempt"),
        }
    }

    #[inline]
    pub fn report<T, E>(
        &mut self,
        attempt: Attempt<'static, Nothing>,
        assessment: Assessment<E>,
        outcome: Result<T, E>,
    ) -> Report<T, E> {
        self.step(|call| call.report(attempt, assessment, outcome))
    }

    #[inline]
    #[allow(clippy::needless_pass_by_value, reason = "each wait is made once")]
    pub fn wait(&mut self, wait: Wait) -> Pause<'static> {
        match wait {
            Wait::Backoff(duration) => self.step::<(), (), _>(|call| call.back_off(duration)),
            #[cfg(feature = "idempotency")]
            Wait::Store => Pause::OVER,
        }
    }

    /// Takes one step on a full [`Call`], which is made for that step alone.
    #[inline]
    fn step<T, E, R>(
        &mut self,
        step: impl FnOnce(&mut Call<'static, LiteralPlan<ATTEMPTS, F>, Nothing, T, E, BLOCKING>) -> R,
    ) -> R {
        let mut call = Call::new(LiteralPlan(self.backoff));
        call.counter = self.counter;
        let answer = step(&mut call);
        self.counter = call.counter;
        self.progress = mem::replace(&mut call.progress, Progress::ENDED);
        answer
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
