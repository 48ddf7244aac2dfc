//! Stand-ins for the types that a call waits and tells the time with, on a target that has no timer of its own.
//!
//! There a call only says how long its wait is, and the attribute's code takes that to the user's sleeper.

use alloc::boxed::Box;
use core::{
    mem,
    pin::{Pin, pin},
    task::{Context, Poll, Waker},
    time::Duration,
};

use super::sleeper::Sleep;

/// Only an option that needs `std` reads the clock.
#[derive(Clone, Debug)]
pub(crate) struct Clock;

impl Clock {
    pub(crate) fn new(_: Option<&dyn SleeperSource>, _blocking: bool) -> Self {
        Self
    }

    pub(crate) fn now(&self) -> Duration {
        Duration::ZERO
    }

    pub(crate) fn timer(&self, _: Duration) -> Sleep {
        Box::pin(core::future::pending())
    }
}

pub trait SleeperSource: Sync {}

impl SleeperSource for () {}

pub enum StopSignal {}

impl StopSignal {
    pub(crate) fn is_stopped(&self) -> bool {
        match *self {}
    }
}

/// A wait that has yet to be made. Awaiting it only yields, which is all that a function without a sleeper needs.
#[must_use]
pub struct Pause {
    pub(crate) duration: Duration,
    yields: bool,
}

impl Pause {
    pub(crate) const OVER: Self = Self { duration: Duration::ZERO, yields: false };

    pub(crate) fn new(_: &Clock, duration: Duration, _: Option<&StopSignal>) -> Self {
        Self { duration, ..Self::OVER }
    }

    pub(crate) fn yielding(_has_sleeper: bool) -> Self {
        Self { yields: true, ..Self::OVER }
    }
}

impl Future for Pause {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        if !mem::take(&mut self.yields) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}

/// Polls `future` until it ends, since there is no thread to park.
pub(crate) fn block_on<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    loop {
        match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(output) => return output,
            Poll::Pending => core::hint::spin_loop(),
        }
    }
}
