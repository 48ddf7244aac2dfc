//! The frame of a guarded attempt, where the calls inside leave their reports. It is the thread's current one only
//! while that attempt's code runs, so a neighbour in a `join!` never sees it.

use std::{
    cell::RefCell,
    mem,
    sync::{Arc, OnceLock},
    time::Duration,
};

use super::deadline::Deadlines;
use crate::{observe::Label, time::Clock};

thread_local! {
    static CURRENT: RefCell<Option<Arc<Reports>>> = const { RefCell::new(None) };
}

/// A frame and a deadline for the calls inside some code.
#[derive(Clone, Debug)]
pub(crate) struct Guard {
    /// `None` outside every guard.
    reports: Option<Arc<Reports>>,
    /// Without one, the calls inside go by the deadline of the guard above.
    deadline: Option<Deadlines>,
}

#[derive(Debug, Default)]
struct Reports {
    /// The label of the first call that has given up.
    given_up: OnceLock<Label>,
}

impl Guard {
    pub(super) const DETACHED: Self = Self { reports: None, deadline: Some(Deadlines::NONE) };

    /// A new guard, whose calls must end by `ends` on `clock`.
    pub(crate) fn new(clock: &Clock, ends: Option<Duration>) -> Self {
        Self { reports: Some(Arc::default()), deadline: ends.map(|ends| Deadlines::current().for_calls(clock, ends)) }
    }

    /// The same guard, in which calls that could end in doubt wait only until `ends`.
    pub(crate) fn limiting_waits(self, clock: &Clock, ends: Duration) -> Self {
        Self { deadline: Some(self.deadline.unwrap_or_else(Deadlines::current).for_waits(clock, ends)), ..self }
    }

    /// The guard around the running code.
    pub(crate) fn current() -> Self {
        Self { reports: current_reports(), deadline: Some(Deadlines::current()) }
    }

    /// The same guard, which keeps the deadline from here wherever it runs.
    pub(super) fn with_fixed_deadline(self) -> Self {
        Self { deadline: self.deadline.or_else(|| Some(Deadlines::current())), ..self }
    }

    /// Makes this the thread's guard, or gives the thread its earlier one back.
    pub(crate) fn swap_with_current(&mut self) {
        let _thread_is_ending = CURRENT.try_with(|current| mem::swap(&mut self.reports, &mut current.borrow_mut()));
        if let Some(deadline) = &mut self.deadline {
            deadline.swap_with_current();
        }
    }

    pub(super) fn time_left(&self) -> Option<Duration> {
        self.deadline.as_ref()?.time_left()
    }

    /// The label of the first call that has given up inside.
    pub(crate) fn given_up(&self) -> Option<Label> {
        self.reports.as_ref()?.given_up.get().cloned()
    }
}

/// Tells the guard around the running code, if there is one, that the call with this label has given up.
pub(crate) fn report_give_up(label: &Label) {
    current_reports().inspect(|reports| _ = reports.given_up.set(label.clone()));
}

fn current_reports() -> Option<Arc<Reports>> {
    CURRENT.try_with(|current| current.borrow().clone()).ok()?
}
