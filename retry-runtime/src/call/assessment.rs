//! What the options that depend on the user's types say about an outcome.

use core::{any::type_name, time::Duration};

use super::error_class::ErrorClass;
use crate::{
    matching::{Covers, ErrorRules, Matcher, Matches, Subject, Viewer, is_retryable},
    observe::{ErrorText, Formatter, RetryContext},
};

/// The answers of `include`, `when`, `until` and the like for one outcome.
///
/// The driver fills it in, because only its code knows the types. For each option that it leaves out, a template's is
/// used.
#[must_use]
#[allow(clippy::struct_excessive_bools, reason = "each is the answer of another option")]
pub struct Assessment<E> {
    pub(super) formatter: Formatter<E>,
    /// Set by a template's own driver, which knows less of the error type than the template may.
    pub(super) defers_presentation: bool,
    pub(super) viewer: Option<Viewer<E>>,
    /// Whether the outcome is an `Ok` that `until` turned down.
    pub(super) is_rejected: bool,
    pub(super) has_progressed: bool,
    pub(super) class: ErrorClass,
    /// The answer of the `in_doubt` inside `idempotent(..)`, which says nothing of timeouts or the breaker.
    key_in_doubt: bool,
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

/// What all the options together say about an error.
pub(super) struct Verdict {
    pub(super) retryable: bool,
    pub(super) in_doubt: bool,
    /// Whether it counts against the breaker. With `None`, it does if it is retryable.
    pub(super) trips: Option<bool>,
    pub(super) retry_after: Option<Duration>,
}

impl Verdict {
    /// A class can stop a retry or put it off, but cannot bring one about.
    #[inline]
    pub(super) fn narrowed_by(self, class: ErrorClass) -> Self {
        match class {
            ErrorClass::Retryable | ErrorClass::RetriedBelow => self,
            ErrorClass::RetryAfter(hint) => Self { retry_after: self.retry_after.max(Some(hint)), ..self },
            ErrorClass::InProgress(hint) => {
                Self { retry_after: self.retry_after.max(Some(hint)), trips: Some(false), ..self }
            }
            ErrorClass::NotRetryable => Self { retryable: false, ..self },
            ErrorClass::InDoubt => Self { in_doubt: true, trips: Some(true), ..self },
        }
    }
}

impl<E> Assessment<E> {
    /// An assessment with no answers yet, for an error whose text nothing reads.
    pub const UNREAD: Self = Self::new(|_| ErrorText::Plain(type_name::<E>()));

    /// An assessment with no answers yet.
    #[inline]
    pub const fn new(formatter: Formatter<E>) -> Self {
        Self {
            formatter,
            defers_presentation: false,
            viewer: None,
            is_rejected: false,
            has_progressed: false,
            class: ErrorClass::Retryable,
            key_in_doubt: false,
            include: ListAnswer::INHERITED,
            exclude: ListAnswer::INHERITED,
            in_doubt: ListAnswer::INHERITED,
            trip_on: ListAnswer::INHERITED,
            when: None,
            retry_after: None,
        }
    }

    #[inline]
    pub(crate) fn deferring_presentation(self) -> Self {
        Self { defers_presentation: true, ..self }
    }

    #[inline]
    pub(crate) fn class(self, class: ErrorClass) -> Self {
        Self { class, ..self }
    }

    #[inline]
    pub fn viewer(self, viewer: Viewer<E>) -> Self {
        Self { viewer: Some(viewer), ..self }
    }

    /// Takes note of a call to `progressed` on the context that the attempt was given.
    #[inline]
    pub fn progress(self, context: &RetryContext) -> Self {
        Self { has_progressed: context.has_progressed(), ..self }
    }

    #[inline]
    pub fn rejected(self, retry_after: Option<Duration>) -> Self {
        Self { is_rejected: true, retry_after: Some(retry_after), ..self }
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
    pub fn key_in_doubt(self, answer: ListAnswer) -> Self {
        Self { key_in_doubt: answer.any(), ..self }
    }

    /// `when` tests only the body's errors, so an attempt that timed out passes.
    #[inline]
    pub fn when(self, subject: Subject<'_, E>, test: impl FnOnce(&E) -> bool) -> Self {
        Self { when: Some(subject.timed_out() || test(subject.error)), ..self }
    }

    #[inline]
    pub fn retry_after(self, subject: Subject<'_, E>, hint: impl FnOnce(&E) -> Option<Duration>) -> Self {
        Self { retry_after: Some(hint(subject.error)), ..self }
    }

    /// Joins the answers about an error. A template's `rules` answer for each option that the driver did not.
    #[inline]
    pub(super) fn verdict<Kind: Covers<E>>(self, subject: Subject<'_, E>, rules: Option<&ErrorRules<Kind>>) -> Verdict {
        match rules {
            Some(rules) => self.inherited_verdict(Kind::view(subject), rules),
            None => self.own_verdict(subject.timed_out()),
        }
    }

    /// Keeping this out of line saves a template with a `when` 64 instructions when it fails twice.
    #[inline(never)]
    fn inherited_verdict<Kind>(mut self, subject: Subject<'_, Kind>, rules: &ErrorRules<Kind>) -> Verdict {
        self.include = self.include.inheriting(rules.include.as_ref(), subject);
        self.exclude = self.exclude.inheriting(rules.exclude.as_ref(), subject);
        self.in_doubt = self.in_doubt.inheriting(rules.in_doubt.as_ref(), subject);
        self.trip_on = self.trip_on.inheriting(rules.trip_on.as_ref(), subject);
        self.when = self.when.or_else(|| rules.when.as_ref().map(|test| subject.timed_out() || test(subject.error)));
        self.retry_after = self.retry_after.or_else(|| Some(rules.retry_after.as_ref()?(subject.error)));
        self.own_verdict(subject.timed_out())
    }

    #[inline]
    fn own_verdict(&self, timed_out: bool) -> Verdict {
        let include = self.include.matches.map(|own| own.as_include(self.include.inherits));
        let retryable = is_retryable(include, self.exclude.matches, timed_out) && self.when != Some(false);
        let in_doubt = self.in_doubt.matches.is_some_and(|matches| timed_out || matches.any());
        let trips = if in_doubt || self.trip_on.matches.is_some_and(|matches| timed_out || matches.any()) {
            Some(true)
        } else {
            self.trip_on.matches.filter(|_| !self.trip_on.inherits).map(|_| false)
        };
        Verdict { retryable, in_doubt: in_doubt || self.key_in_doubt, trips, retry_after: self.hint() }
    }

    /// The shortest wait that the server has asked for.
    #[inline]
    pub(super) fn hint(&self) -> Option<Duration> {
        self.retry_after.flatten()
    }
}
