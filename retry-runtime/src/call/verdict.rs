//! What the options that depend on the user's types say about an outcome.

use alloc::boxed::Box;
use core::time::Duration;

use super::error_class::ErrorClass;
use crate::{
    matching::{ErrorRules, ErrorView, Matcher, Matches, Subject, is_retryable},
    observe::{ErrorText, Formatter},
    policy::ErasedPolicy,
};

/// All that the engine learns of an attempt's outcome. Its tag is a byte of its own, so that a loop knows it without reading it back.
#[repr(u8)]
pub enum Verdict<'e> {
    Succeeded,
    /// `until` has turned the value down. The server may have asked for this long a wait.
    Rejected(Option<Duration>),
    Failed(Failure<'e>),
}

/// What all the options together say about an error.
#[allow(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct Failure<'e> {
    pub(super) text: ErrorText<'e>,
    pub(super) view: ErrorView<'e>,
    pub(super) retryable: bool,
    pub(super) in_doubt: bool,
    /// Whether it leaves the call in doubt, unless a later attempt succeeds.
    pub(super) may_have_run: bool,
    /// Whether it counts against the breaker. With `None`, it does if it is retryable.
    pub(super) trips: Option<bool>,
    pub(super) retry_after: Option<Duration>,
    /// Whether that wait is for this call's own work, and so says nothing to other callers.
    pub(super) is_in_progress: bool,
    /// Whether the service has asked callers to slow down, whether or not it has named a wait.
    pub(super) asks_to_slow_down: bool,
    /// Whether the other side has retried already.
    pub(super) was_retried_below: bool,
    /// The template's policy, together with this error.
    pub(super) policy: Option<Box<dyn ErasedPolicy + 'e>>,
}

/// The verdict of a call in which no option looks at the outcome.
#[inline(always)]
pub fn verdict<T, E>(outcome: &Result<T, E>, formatter: Formatter<E>) -> Verdict<'_> {
    match outcome {
        Ok(_) => Verdict::Succeeded,
        Err(error) => Verdict::Failed(unassessed_failure(formatter(error))),
    }
}

#[cold]
fn unassessed_failure(text: ErrorText<'_>) -> Failure<'_> {
    Assessment::of_text(text, false).failure()
}

/// The answers of `include`, `when` and the like for one error, as they are gathered.
///
/// The loop fills it in, because only its code knows the types. For each option that it leaves out, a template's is used.
#[must_use]
pub struct Assessment<'e> {
    text: ErrorText<'e>,
    view: ErrorView<'e>,
    policy: Option<Box<dyn ErasedPolicy + 'e>>,
    timed_out: bool,
    class: ErrorClass,
    may_have_run: bool,
    least_wait: Option<Duration>,
    asks_to_slow_down: bool,
    include: ListAnswer,
    exclude: ListAnswer,
    in_doubt: ListAnswer,
    trip_on: ListAnswer,
    when: Option<bool>,
    #[allow(clippy::option_option, reason = "the option may be written and give no hint")]
    retry_after: Option<Option<Duration>>,
}

/// What one list of matchers says of an error.
#[derive(Clone, Copy)]
pub struct ListAnswer {
    /// `None` if the list has no matchers.
    matches: Option<Matches>,
    /// Whether the template's list, or else the option's default, is yet to be added.
    inherits: bool,
}

impl ListAnswer {
    /// The list was not written, or is only `[..]`.
    pub const INHERITED: Self = Self { matches: None, inherits: true };
    /// The list is `[]`.
    pub const EMPTY: Self = Self { matches: None, inherits: false };
    /// The list is an `in_doubt = []`, which unlike `in_doubt = None` still covers an attempt that is cut off.
    pub const NO_MATCH: Self = Self { matches: Some(Matches::NONE), inherits: false };

    #[inline]
    pub fn new(matches: Matches, inherits: bool) -> Self {
        Self { matches: Some(matches), inherits }
    }

    #[inline]
    pub(crate) fn inheriting<E>(self, inherited: Option<&Matcher<E>>, subject: Subject<'_, E>) -> Self {
        match inherited.filter(|_| self.inherits) {
            Some(list) => Self::new(self.matches.unwrap_or_default().union(list.test(subject)), list.inherits),
            None => self,
        }
    }

    #[inline]
    pub(crate) fn any(self) -> bool {
        self.matches.is_some_and(Matches::any)
    }
}

impl<'e> Assessment<'e> {
    /// An assessment with no answers yet.
    #[inline]
    pub fn new<E>(subject: Subject<'e, E>, formatter: Formatter<E>) -> Self {
        Self::of_text(formatter(subject.error), subject.timed_out())
    }

    #[inline]
    fn of_text(text: ErrorText<'e>, timed_out: bool) -> Self {
        Self {
            text,
            view: ErrorView::default(),
            policy: None,
            timed_out,
            class: ErrorClass::Retryable,
            may_have_run: false,
            least_wait: None,
            asks_to_slow_down: false,
            include: ListAnswer::INHERITED,
            exclude: ListAnswer::INHERITED,
            in_doubt: ListAnswer::INHERITED,
            trip_on: ListAnswer::INHERITED,
            when: None,
            retry_after: None,
        }
    }

    #[inline]
    pub(crate) fn class(self, class: ErrorClass) -> Self {
        Self { class, ..self }
    }

    #[inline]
    pub(crate) fn policy(self, policy: Option<Box<dyn ErasedPolicy + 'e>>) -> Self {
        Self { policy, ..self }
    }

    /// Lets listeners downcast the error, unless an earlier view does.
    #[inline]
    pub fn view(self, view: ErrorView<'e>) -> Self {
        if self.view.itself.is_some() { self } else { Self { view, ..self } }
    }

    #[inline]
    pub fn include(self, include: ListAnswer) -> Self {
        Self { include, ..self }
    }

    #[inline]
    pub fn exclude(self, exclude: ListAnswer) -> Self {
        Self { exclude, ..self }
    }

    #[inline]
    pub fn in_doubt(self, in_doubt: ListAnswer) -> Self {
        Self { in_doubt, ..self }
    }

    #[inline]
    pub fn trip_on(self, trip_on: ListAnswer) -> Self {
        Self { trip_on, ..self }
    }

    #[inline]
    pub(crate) fn may_have_run(self, may_have_run: bool) -> Self {
        Self { may_have_run, ..self }
    }

    #[inline]
    pub(crate) fn least_wait(self, least_wait: Option<Duration>) -> Self {
        Self { least_wait, ..self }
    }

    #[inline]
    pub(crate) fn slow_down(self, asks_to_slow_down: bool) -> Self {
        Self { asks_to_slow_down, ..self }
    }

    /// `when` tests only the body's errors, so an attempt that timed out passes.
    #[inline]
    pub fn when<E>(self, subject: Subject<'_, E>, test: impl FnOnce(&E) -> bool) -> Self {
        Self { when: Some(subject.timed_out() || test(subject.error)), ..self }
    }

    #[inline]
    pub fn retry_after<E>(self, subject: Subject<'_, E>, hint: impl FnOnce(&E) -> Option<Duration>) -> Self {
        Self { retry_after: Some(hint(subject.error)), ..self }
    }

    /// Has a template's `rules` answer for each option that has no answer yet.
    #[inline]
    pub(crate) fn inheriting<Kind>(mut self, rules: &ErrorRules<Kind>, subject: Subject<'_, Kind>) -> Self {
        self.include = self.include.inheriting(rules.include.as_ref(), subject);
        self.exclude = self.exclude.inheriting(rules.exclude.as_ref(), subject);
        self.in_doubt = self.in_doubt.inheriting(rules.in_doubt.as_ref(), subject);
        self.trip_on = self.trip_on.inheriting(rules.trip_on.as_ref(), subject);
        self.when = self.when.or_else(|| rules.when.as_ref().map(|test| subject.timed_out() || test(subject.error)));
        self.retry_after = self.retry_after.or_else(|| Some(rules.retry_after.as_ref()?(subject.error)));
        self
    }

    /// Joins the answers.
    #[inline(always)]
    pub fn verdict(self) -> Verdict<'e> {
        Verdict::Failed(self.failure())
    }

    #[inline]
    fn failure(self) -> Failure<'e> {
        let Self { text, view, policy, timed_out, class, may_have_run, asks_to_slow_down, .. } = self;
        let include = self.include.matches.map(|own| own.as_include(self.include.inherits));
        let retryable = is_retryable(include, self.exclude.matches, timed_out) && self.when != Some(false);
        let in_doubt = self.in_doubt.matches.is_some_and(|matches| timed_out || matches.any());
        let trips = if in_doubt || self.trip_on.matches.is_some_and(|matches| timed_out || matches.any()) {
            Some(true)
        } else {
            self.trip_on.matches.filter(|_| !self.trip_on.inherits).map(|_| false)
        };
        let retry_after = self.retry_after.flatten().max(self.least_wait);
        let mut failure = Failure {
            text,
            view,
            retryable,
            in_doubt,
            may_have_run,
            trips,
            retry_after,
            is_in_progress: false,
            asks_to_slow_down,
            was_retried_below: false,
            policy,
        };
        // A class can stop a retry or put it off, but cannot bring one about.
        match class {
            ErrorClass::Retryable => {}
            ErrorClass::RetriedBelow => failure.was_retried_below = true,
            ErrorClass::RetryAfter(hint) => failure.retry_after = retry_after.max(Some(hint)),
            ErrorClass::InProgress(hint) | ErrorClass::StillRunning(hint) => {
                (failure.retry_after, failure.trips) = (retry_after.max(Some(hint)), Some(false));
                failure.is_in_progress = true;
                failure.may_have_run |= matches!(class, ErrorClass::StillRunning(_));
            }
            ErrorClass::NotRetryable => failure.retryable = false,
            ErrorClass::Unhealthy => (failure.retryable, failure.trips) = (false, Some(trips.unwrap_or(retryable))),
            ErrorClass::InDoubt => (failure.in_doubt, failure.trips) = (true, Some(true)),
        }
        failure
    }
}
