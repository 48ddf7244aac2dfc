//! The frame of a guarded attempt. It is the thread's current one only while that attempt's code runs, so a neighbour
//! in a `join!` never sees it.

use std::{
    cell::RefCell,
    mem,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use crate::{observe::Label, time::Clock};

thread_local! {
    static CURRENT: RefCell<Frame> = const { RefCell::new(Frame::OUTSIDE) };
}

/// Whether any guard in this process has had a deadline. Every retry asks for the deadline, and to ask a thread-local
/// would cost a first success 2 to 4 instructions.
static HAS_HAD_DEADLINE: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Debug)]
pub struct Frame {
    deadline: Option<Deadline>,
    inbox: Inbox,
}

/// A time by the clock of the guard that has set it, since a call inside may have another.
#[derive(Clone, Debug)]
struct Deadline {
    clock: Clock,
    ends: Duration,
}

impl Deadline {
    fn time_left(&self) -> Duration {
        self.ends.saturating_sub(self.clock.now())
    }
}

/// Where the calls inside leave their reports.
#[derive(Clone, Debug)]
enum Inbox {
    NoGuard,
    /// Most attempts hear of nothing, and so allocate nothing.
    Unused,
    Shared(Arc<Reports>),
}

#[derive(Debug, Default)]
struct Reports {
    /// The label of the first call that has given up.
    given_up: OnceLock<Label>,
    has_doubt: AtomicBool,
}

impl Inbox {
    fn share(&mut self) -> Option<&Reports> {
        if matches!(self, Self::Unused) {
            *self = Self::Shared(Arc::default());
        }
        if let Self::Shared(reports) = self { Some(reports) } else { None }
    }
}

impl Frame {
    /// The frame of code that is inside no guard.
    pub(super) const OUTSIDE: Self = Self { deadline: None, inbox: Inbox::NoGuard };

    /// A new frame, with the earlier of the call's own deadline and that of the guard above.
    pub(crate) fn for_attempt(own: Option<(&Clock, Duration)>) -> Self {
        if own.is_some() && !HAS_HAD_DEADLINE.load(Relaxed) {
            HAS_HAD_DEADLINE.store(true, Relaxed);
        }
        let own = own.map(|(clock, ends)| Deadline { clock: clock.clone(), ends });
        let deadline = match (own, current_deadline()) {
            (Some(own), Some(above)) => [own, above].into_iter().min_by_key(Deadline::time_left),
            (own, above) => own.or(above),
        };
        Self { deadline, inbox: Inbox::Unused }
    }

    /// This frame, with an inbox that its clones share.
    pub(super) fn shared(mut self) -> Self {
        self.inbox.share();
        self
    }

    /// A frame that reports to the same guard as the current one.
    pub(super) fn share_current() -> Self {
        let shared = with_current(|frame| {
            frame.inbox.share();
            frame.clone()
        });
        shared.unwrap_or(Self::OUTSIDE)
    }

    /// Runs `body` with this as the current frame. The earlier one is put back afterwards, after a panic too.
    pub(crate) fn enter<R>(&mut self, body: impl FnOnce() -> R) -> R {
        struct Entered<'a>(&'a mut Frame);

        impl Drop for Entered<'_> {
            fn drop(&mut self) {
                self.0.swap_with_current();
            }
        }

        self.swap_with_current();
        let _entered = Entered(self);
        body()
    }

    /// The label of the first call that has given up inside.
    pub(crate) fn given_up(&self) -> Option<Label> {
        if let Inbox::Shared(reports) = &self.inbox { reports.given_up.get().cloned() } else { None }
    }

    /// A doubt that recovery has settled is no give-up, and does not count.
    pub(crate) fn has_doubt(&self) -> bool {
        let Inbox::Shared(reports) = &self.inbox else { return false };
        reports.has_doubt.load(Relaxed) && reports.given_up.get().is_some()
    }

    fn swap_with_current(&mut self) {
        with_current(|current| mem::swap(current, self));
    }
}

/// What is left of the deadline of the guard around the running code.
#[inline]
pub(crate) fn time_left() -> Option<Duration> {
    #[cold]
    fn read() -> Option<Duration> {
        current_deadline().as_ref().map(Deadline::time_left)
    }
    if HAS_HAD_DEADLINE.load(Relaxed) { read() } else { None }
}

/// Gives `wait` back if it ends before that deadline. Handing it through keeps it out of the caller's saved registers.
#[inline]
pub(crate) fn if_it_fits(wait: Duration) -> Option<Duration> {
    #[cold]
    fn check(wait: Duration) -> Option<Duration> {
        time_left().is_none_or(|left| wait < left).then_some(wait)
    }
    match wait {
        _ if !HAS_HAD_DEADLINE.load(Relaxed) => Some(wait),
        // A literal `delay = 0` stays a constant, so that the code for waiting is left out.
        Duration::ZERO => check(wait).and(Some(Duration::ZERO)),
        _ => check(wait),
    }
}

/// Tells the guard around the running code, if there is one, that the call with this label has given up.
#[cold]
pub(crate) fn report_give_up(label: Label) {
    with_current(|frame| {
        if let Some(reports) = frame.inbox.share() {
            reports.given_up.get_or_init(|| label);
        }
    });
}

/// Tells it that the effect of a call may have happened, so that a guard with an idempotency key keeps that in doubt.
#[cold]
pub(crate) fn report_doubt() {
    with_current(|frame| frame.inbox.share().map(|reports| reports.has_doubt.store(true, Relaxed)));
}

/// It is a copy, so that the user's clock is never read while the frame is borrowed.
fn current_deadline() -> Option<Deadline> {
    with_current(|frame| frame.deadline.clone())?
}

/// Gives `None` in a thread that is ending, whose last calls then run unguarded.
fn with_current<R>(action: impl FnOnce(&mut Frame) -> R) -> Option<R> {
    CURRENT.try_with(|frame| action(&mut frame.borrow_mut())).ok()
}
