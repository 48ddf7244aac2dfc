//! One run of the body, with what belongs to it alone: its number, its deadline, its breaker permit and its guard's frame.

use core::{
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use pin_project_lite::pin_project;

use super::{
    needs::{Needs, TimedGuard},
    numbering::Number,
    slot::{MakesRoomFor, No, Room, Slot, Yes},
};
use crate::{
    breaker::Permit,
    error::RetryError,
    guard::{self, Frame, GuardDeadline},
    matching::Subject,
    observe::Label,
    time::{Clock, Sleep},
};

/// An attempt that its call has admitted. It does not borrow the call, so several can be alive at once.
///
/// Dropping it without a report, as a panic or a cancellation does, gives its permit back.
#[must_use]
pub struct Attempt<'a, N: Needs> {
    pub(super) number: Number<N::Context>,
    pub(super) permit: Slot<N::Permit, Permit<'a>>,
    pub(super) deadline: Slot<N::Deadline, Deadline>,
    pub(super) frame: Slot<N::Guard, Frame>,
    /// Without one, the calls inside go by the deadline of the guard above.
    pub(super) guard_deadline: Slot<TimedGuard<N>, GuardDeadline>,
    /// When it was admitted, if `reset_after` needs to know.
    pub(super) started: Slot<N::Context, Duration>,
}

/// An async body under all that an attempt with the needs `N` can have.
type Running<'a, N, F> =
    Timed<'a, <N as Needs>::Deadline, <N as Needs>::Guard, TimedGuard<N>, Permitted<'a, <N as Needs>::Permit, F>>;

impl<Row: Needs<Permit = Yes>> MakesRoomFor<Permit<'_>> for Row {}
impl<Row: Needs<Deadline = Yes>> MakesRoomFor<Deadline> for Row {}
impl<Row: Needs<Guard = Yes>> MakesRoomFor<Frame> for Row {}
impl<Row: Needs<Context = Yes>> MakesRoomFor<Duration> for Row {}

/// The time limit of an attempt under `attempt_timeout`.
pub(super) struct Deadline {
    clock: Clock,
    attempt_timeout: Duration,
    /// When the call's own `timeout` ends, which ends the attempt too.
    call_ends: Option<Duration>,
    has_passed: bool,
}

impl Deadline {
    pub(super) fn new(clock: Clock, attempt_timeout: Duration, call_ends: Option<Duration>) -> Self {
        Self { clock, attempt_timeout, call_ends, has_passed: false }
    }

    fn start(&mut self) -> Countdown<'_> {
        let ends = self.clock.now().saturating_add(self.attempt_timeout).min(self.call_ends.unwrap_or(Duration::MAX));
        Countdown { deadline: self, ends, timer: None }
    }
}

impl<N: Needs> Attempt<'_, N> {
    /// Runs a sync body that cannot be guarded. As an `FnOnce`, it may move what it captures.
    #[inline]
    pub fn run<R>(&self, body: impl FnOnce() -> R) -> R
    where
        N: Needs<Guard = No>,
    {
        body()
    }

    /// Runs a sync body, inside its frame if it has one.
    #[inline]
    pub fn run_guarded<R>(&mut self, body: impl FnOnce() -> R) -> R {
        let _frame = self.frame.get_mut().map(Frame::enter);
        let _deadline = self.guard_deadline.get_mut().map(GuardDeadline::enter);
        body()
    }

    /// Runs an async body that can have no permit, deadline or frame.
    ///
    /// It is not wrapped, since each wrapper counts against the depth to which rustc proves that a future is `Send`.
    #[inline]
    pub fn run_async<F: Future>(&self, body: F) -> F
    where
        N: Needs<Permit = No, Deadline = No, Guard = No>,
    {
        body
    }

    /// Runs an async body that can have no deadline or frame, under its permit if it has one.
    #[inline]
    pub fn run_with_permit<F: Future>(&self, body: F) -> Permitted<'_, N::Permit, F>
    where
        N: Needs<Deadline = No, Guard = No>,
    {
        Permitted { body, permit: Slot::if_needed(self.permit.get()) }
    }

    /// Runs any async body, and cancels it with `AttemptTimedOut` if it has a deadline and reaches that.
    #[inline]
    pub fn run_with_deadline<F: Future>(&mut self, body: F) -> Running<'_, N, F> {
        Timed {
            body: Permitted { body, permit: Slot::if_needed(self.permit.get()) },
            frame: Slot::if_needed(self.frame.get_mut()),
            guard_deadline: Slot::if_needed(self.guard_deadline.get_mut()),
            countdown: Slot::if_needed(self.deadline.get_mut().map(Deadline::start)),
        }
    }

    /// This attempt's error, as matchers take it.
    #[inline]
    pub fn subject<'a, E>(&self, error: &'a E) -> Subject<'a, E> {
        static TIMED_OUT: RetryError = RetryError::AttemptTimedOut;
        Subject { error, runtime_error: self.timed_out().then_some(&TIMED_OUT) }
    }

    /// The label of a call inside this attempt that has given up.
    #[inline]
    pub(super) fn given_up_inside(&self) -> Slot<N::Guard, Label> {
        Slot::if_needed(self.frame.get().and_then(Frame::given_up))
    }

    /// Whether a call inside this attempt has ended in doubt.
    #[inline]
    pub(super) fn has_doubt_inside(&self) -> bool {
        self.frame.get().is_some_and(Frame::has_doubt)
    }

    #[inline]
    pub(super) fn timed_out(&self) -> bool {
        self.deadline.get().is_some_and(|deadline| deadline.has_passed)
    }
}

pin_project! {
    /// A body under its attempt's permit, so that the calls which a probe makes get through the breaker.
    pub struct Permitted<'a, R: Room, F> {
        #[pin]
        body: F,
        permit: Slot<R, &'a Permit<'a>>,
    }
}

impl<R: Room, F: Future> Future for Permitted<'_, R, F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        match this.permit.get() {
            Some(permit) => permit.cover(|| this.body.poll(cx)),
            None => this.body.poll(cx),
        }
    }
}

pin_project! {
    /// A body that is polled inside its attempt's frame, and cancelled at its deadline.
    pub struct Timed<'a, R: Room, Guard: Room, Timing: Room, F> {
        #[pin]
        body: F,
        frame: Slot<Guard, &'a mut Frame>,
        guard_deadline: Slot<Timing, &'a mut GuardDeadline>,
        countdown: Slot<R, Countdown<'a>>,
    }
}

impl<R: Room, Guard: Room, Timing: Room, F: Future> Future for Timed<'_, R, Guard, Timing, F> {
    type Output = Result<F::Output, RetryError>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let polled = {
            let _frame = this.frame.get_mut().map(|frame| frame.enter());
            let _deadline = this.guard_deadline.get_mut().map(|deadline| deadline.enter());
            this.body.poll(cx)
        };
        if let Poll::Ready(outcome) = polled {
            return Poll::Ready(Ok(outcome));
        }
        match this.countdown.get_mut() {
            Some(countdown) => countdown.poll(cx).map(|()| Err(RetryError::AttemptTimedOut)),
            None => Poll::Pending,
        }
    }
}

struct Countdown<'a> {
    deadline: &'a mut Deadline,
    ends: Duration,
    /// The timer is only made once the body has had to wait.
    timer: Option<Sleep>,
}

impl Countdown<'_> {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Deadline { clock, has_passed, .. } = self.deadline;
        // A body that keeps using up tokio's cooperative budget starves the timer, so the clock is read too.
        let left = self.ends.saturating_sub(clock.now()).min(guard::time_left().unwrap_or(Duration::MAX));
        *has_passed =
            left.is_zero() || self.timer.get_or_insert_with(|| clock.timer(left)).as_mut().poll(cx).is_ready();
        if *has_passed { Poll::Ready(()) } else { Poll::Pending }
    }
}
