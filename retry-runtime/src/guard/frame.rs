//! The frame of a guarded attempt, where the calls inside leave their reports. It is the thread's current one only
//! while that attempt's code runs, so a neighbour in a `join!` never sees it.

use std::{
    cell::Cell,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread::LocalKey,
};

use super::swapped::{PerThread, Swapped};
use crate::observe::Label;

thread_local! {
    static CURRENT: Cell<Frame> = const { Cell::new(Frame::NoGuard) };
}

impl PerThread for Frame {
    const CURRENT: &'static LocalKey<Cell<Self>> = &CURRENT;
}

#[derive(Clone, Debug, Default)]
pub enum Frame {
    #[default]
    NoGuard,
    /// Most attempts hear of nothing, and so allocate nothing.
    Unused,
    Shared(Arc<Reports>),
}

#[derive(Debug, Default)]
pub struct Reports {
    /// The label of the first call that has given up.
    given_up: OnceLock<Label>,
    has_doubt: AtomicBool,
}

impl Frame {
    #[inline]
    pub(crate) fn for_attempt() -> Self {
        Self::Unused
    }

    /// A frame that reports to the same guard as the current one.
    pub(super) fn share_current() -> Self {
        with_reports(Arc::clone).map_or(Self::NoGuard, Self::Shared)
    }

    /// Makes this the current frame, until the result is dropped.
    #[inline]
    pub(crate) fn enter(&mut self) -> impl Sized {
        Swapped::new(self)
    }

    /// The label of the first call that has given up inside.
    #[inline]
    pub(crate) fn given_up(&self) -> Option<Label> {
        if let Self::Shared(reports) = self { reports.given_up.get().cloned() } else { None }
    }

    /// A doubt that recovery has settled is no give-up, and does not count.
    #[inline]
    pub(crate) fn has_doubt(&self) -> bool {
        let Self::Shared(reports) = self else { return false };
        reports.has_doubt.load(Relaxed) && reports.given_up.get().is_some()
    }
}

/// Tells the guard around the running code, if there is one, that the call with this label has given up.
#[cold]
pub(crate) fn report_give_up(label: Label) {
    with_reports(|reports| reports.given_up.set(label));
}

/// Tells it that the effect of a call may have happened, so that a guard with an idempotency key keeps that in doubt.
#[cold]
pub(crate) fn report_doubt() {
    with_reports(|reports| reports.has_doubt.store(true, Relaxed));
}

/// Gives `None` outside every guard.
fn with_reports<R>(action: impl FnOnce(&Arc<Reports>) -> R) -> Option<R> {
    Frame::with_current(|frame| {
        if matches!(frame, Frame::Unused) {
            *frame = Frame::Shared(Arc::default());
        }
        if let Frame::Shared(reports) = frame { Some(action(reports)) } else { None }
    })
}
