//! One run of the body, with what belongs to it alone: its number, its deadline, its breaker permit, its place and its guard.

use alloc::boxed::Box;
use core::{
    mem::ManuallyDrop,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use pin_project_lite::pin_project;

use crate::{
    breaker::Permit,
    doubt::{Mark, Reports, Unknown},
    error::RetryError,
    guard::{self, Guard},
    idempotency::set_under_transaction,
    matching::Subject,
    observe::ProgressMark,
    stateful::StatefulKey,
    throttle::Place,
    time::{Clock, Sleep},
};

/// An attempt that its call has admitted. It does not borrow the call, so several can be alive at once.
///
/// It has a state only if its call has, or if a call inside it has reported. Dropping it unfinished, as a panic or a cancellation does, gives its permit back.
#[must_use]
pub struct Attempt<'a>(
    /// The compiler would drop a plain `Option` through a call as large as the state's whole drop, even if it held nothing.
    pub(super) ManuallyDrop<Option<Box<AttemptState<'a>>>>,
);

impl Drop for Attempt<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(state) = self.0.take() {
            state.close();
        }
    }
}

#[derive(Default)]
pub(super) struct AttemptState<'a> {
    pub(super) number: u32,
    pub(super) is_hedge: bool,
    pub(super) is_under_transaction: bool,
    pub(super) permit: Option<Permit<'a>>,
    pub(super) place: Option<Place>,
    /// Set until the attempt is finished: the key to leave in doubt, and whether being cut off is enough for that.
    pub(super) stateful: Option<(&'a StatefulKey, bool)>,
    pub(super) deadline: Option<Deadline>,
    pub(super) guard: Option<Box<Guard>>,
    /// When it began, if `reset_after` needs to know.
    pub(super) started: Option<Duration>,
    /// When its stream was first read.
    #[cfg(feature = "stream")]
    pub(super) opened: Option<Duration>,
    /// Set once the body has been given the context.
    pub(super) progress: Option<ProgressMark>,
    /// What the calls inside have reported of outcomes that nobody knows.
    pub(super) inside: Reports,
    /// Under `repeatable`, it takes those reports in place of the thread, so that nobody sees them.
    pub(super) kept_apart: Option<Reports>,
}

/// The time limit of an attempt under `attempt_timeout`.
pub(super) struct Deadline {
    clock: Clock,
    ends: Duration,
    /// The timer is only made once the body has had to wait.
    timer: Option<Sleep>,
    has_passed: bool,
}

impl Deadline {
    pub(super) fn new(clock: Clock, ends: Duration) -> Self {
        Self { clock, ends, timer: None, has_passed: false }
    }

    pub(super) fn passed(clock: Clock) -> Self {
        Self { has_passed: true, ..Self::new(clock, Duration::ZERO) }
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        // A body that keeps using up tokio's cooperative budget starves the timer, so the clock is read too.
        let left = self.ends.saturating_sub(self.clock.now()).min(guard::time_left().unwrap_or(Duration::MAX));
        self.has_passed =
            left.is_zero() || self.timer.get_or_insert_with(|| self.clock.timer(left)).as_mut().poll(cx).is_ready();
        if self.has_passed { Poll::Ready(()) } else { Poll::Pending }
    }
}

impl<'a> Attempt<'a> {
    #[inline(always)]
    pub(super) fn with(state: Option<Box<AttemptState<'a>>>) -> Self {
        Self(ManuallyDrop::new(state))
    }

    /// Runs a sync body, or one poll of an async one. The calls that it makes are inside this attempt.
    #[inline(always)]
    pub fn run<R>(&mut self, body: impl FnOnce() -> R) -> R {
        let _inside = Inside::enter(self);
        body()
    }

    /// Runs an async body whose call has no `attempt_timeout`, and is neither `repeatable` nor `stateful`.
    #[inline(always)]
    pub fn run_async<F: Future>(&mut self, body: F) -> Running<'_, 'a, F> {
        Running { body, attempt: self }
    }

    /// Runs any async body, and cuts it off with `AttemptTimedOut` if it has a deadline and reaches that.
    #[inline]
    pub fn run_with_deadline<F: Future>(&mut self, body: F) -> Timed<'_, 'a, F> {
        Timed { body: Some(body), attempt: self }
    }

    /// The body is dropped as soon as it has ended, and inside the attempt, since the calls that it cuts off end then.
    #[inline]
    pub(crate) fn poll_with_deadline<F: Future>(
        &mut self,
        mut body: Pin<&mut Option<F>>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<F::Output, RetryError>> {
        let has_time = !self.0.as_deref().is_some_and(AttemptState::timed_out);
        let polled =
            self.run(|| body.as_mut().as_pin_mut().filter(|_| has_time).map_or(Poll::Pending, |body| body.poll(cx)));
        let ended = match (polled, self.0.as_deref_mut().and_then(|state| state.deadline.as_mut())) {
            (Poll::Ready(outcome), _) => Poll::Ready(Ok(outcome)),
            (Poll::Pending, Some(deadline)) => deadline.poll(cx).map(|()| Err(RetryError::AttemptTimedOut)),
            (Poll::Pending, None) => Poll::Pending,
        };
        if ended.is_ready() {
            self.drop_body(body);
        }
        ended
    }

    #[inline]
    pub(super) fn drop_body<F>(&mut self, mut body: Pin<&mut Option<F>>) {
        if body.is_some() {
            self.run(|| body.set(None));
        }
    }

    /// The gravest outcome that nobody knows, among the calls inside it so far.
    #[cfg(feature = "std")]
    pub(super) fn unknown_inside(&self) -> Option<Unknown> {
        self.0.as_deref()?.inside.gravest()
    }

    pub(super) fn state(&mut self) -> &mut AttemptState<'a> {
        self.0.get_or_insert_with(Box::default)
    }

    /// This attempt's error, as matchers take it.
    #[inline]
    pub fn subject<'e, E>(&self, error: &'e E) -> Subject<'e, E> {
        static TIMED_OUT: RetryError = RetryError::AttemptTimedOut;
        set_under_transaction(self.0.as_deref().is_some_and(|state| state.is_under_transaction));
        Subject { error, runtime_error: self.0.as_deref().is_some_and(AttemptState::timed_out).then_some(&TIMED_OUT) }
    }
}

impl AttemptState<'_> {
    #[allow(clippy::boxed_local, reason = "it is freed here, and not in each caller")]
    #[inline(never)]
    fn close(self: Box<Self>) {
        match self.stateful {
            Some((key, has_in_doubt)) if has_in_doubt || self.inside.gravest() == Some(Unknown::InDoubt) => {
                key.record_doubt();
            }
            _ => {}
        }
    }

    #[inline]
    pub(super) fn timed_out(&self) -> bool {
        self.deadline.as_ref().is_some_and(|deadline| deadline.has_passed)
    }

    /// Makes what the calls inside inherit the thread's own. It takes the box, so that the attempt can stay in a register.
    #[allow(clippy::unnecessary_box_returns, reason = "the attempt keeps it in this box")]
    #[cold]
    fn enter(mut self: Box<Self>) -> Box<Self> {
        if let Some(reports) = &mut self.kept_apart {
            reports.swap_with_current();
        }
        if let Some(guard) = &mut self.guard {
            guard.swap_with_current();
        }
        self.permit.as_ref().inspect(|permit| permit.enter());
        self.place.as_ref().inspect(|place| place.enter());
        self
    }

    /// Undoes `enter`, and takes in what has been reported since. That may be the first need for a state.
    #[allow(clippy::unnecessary_box_returns, reason = "the attempt keeps it in this box")]
    #[cold]
    fn leave(state: Option<Box<Self>>, since: Mark) -> Box<Self> {
        let mut state = state.unwrap_or_default();
        state.place.as_ref().inspect(|place| place.leave());
        state.permit.as_ref().inspect(|permit| permit.leave());
        if let Some(guard) = &mut state.guard {
            guard.swap_with_current();
        }
        if let Some(reports) = &mut state.kept_apart {
            reports.swap_with_current();
        }
        if Mark::now() != since {
            state.inside.collect(since);
        }
        state
    }
}

/// Says that this thread is running an attempt's body. It is left again in a panic too.
struct Inside<'r, 'a> {
    attempt: &'r mut Attempt<'a>,
    since: Mark,
}

impl<'r, 'a> Inside<'r, 'a> {
    #[inline(always)]
    fn enter(attempt: &'r mut Attempt<'a>) -> Self {
        if let Some(state) = attempt.0.take() {
            attempt.0 = ManuallyDrop::new(Some(state.enter()));
        }
        Self { attempt, since: Mark::now() }
    }
}

impl Drop for Inside<'_, '_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.attempt.0.is_some() || Mark::now() != self.since {
            self.attempt.0 = ManuallyDrop::new(Some(AttemptState::leave(self.attempt.0.take(), self.since)));
        }
    }
}

pin_project! {
    pub struct Running<'r, 'a, F> {
        #[pin]
        body: F,
        attempt: &'r mut Attempt<'a>,
    }
}

impl<F: Future> Future for Running<'_, '_, F> {
    type Output = F::Output;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        this.attempt.run(|| this.body.poll(cx))
    }
}

pin_project! {
    pub struct Timed<'r, 'a, F> {
        #[pin]
        body: Option<F>,
        attempt: &'r mut Attempt<'a>,
    }

    impl<F> PinnedDrop for Timed<'_, '_, F> {
        fn drop(this: Pin<&mut Self>) {
            let this = this.project();
            this.attempt.drop_body(this.body);
        }
    }
}

impl<F: Future> Future for Timed<'_, '_, F> {
    type Output = Result<F::Output, RetryError>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        this.attempt.poll_with_deadline(this.body, cx)
    }
}
