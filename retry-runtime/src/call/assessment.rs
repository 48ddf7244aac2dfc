//! What the options that depend on the user's types say about an outcome.

use core::time::Duration;

use crate::{
    matching::{Covers, ErrorRules, Matches, Subject, is_retryable},
    observe::Formatter,
};

/// The answers of `include`, `when`, `until` and the like for one outcome.
///
/// The driver fills it in, because only its code knows the types. Each `None` is an option that was not written,
/// for which a template's is used.
#[must_use]
pub struct Assessment<E> {
    pub(super) formatter: Formatter<E>,
    /// Whether the outcome is an `Ok` that `until` turned down.
    pub(super) is_rejected: bool,
    in_doubt: bool,
    include: Option<Matches>,
    exclude: Option<Matches>,
    when: Option<bool>,
    #[allow(clippy::option_option, reason = "the option may be written and give no hint")]
    retry_after: Option<Option<Duration>>,
}

/// What all the options together say about an error.
pub(super) struct Verdict {
    pub(super) retryable: bool,
    pub(super) in_doubt: bool,
    pub(super) retry_after: Option<Duration>,
}

impl<E> Assessment<E> {
    /// An assessment with no answers yet.
    #[inline]
    pub fn new(formatter: Formatter<E>) -> Self {
        Self {
            formatter,
            is_rejected: false,
            in_doubt: false,
            include: None,
            exclude: None,
            when: None,
            retry_after: None,
        }
    }

    #[inline]
    pub fn rejected(self, retry_after: Option<Duration>) -> Self {
        Self { is_rejected: true, retry_after: Some(retry_after), ..self }
    }

    #[inline]
    pub fn include(self, matches: Matches) -> Self {
        Self { include: Some(matches), ..self }
    }

    #[inline]
    pub fn exclude(self, matches: Matches) -> Self {
        Self { exclude: Some(matches), ..self }
    }

    #[inline]
    pub fn in_doubt(self, matches: Matches) -> Self {
        Self { in_doubt: matches.any(), ..self }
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

    /// Keeping this out of line saves a template with no rules 191 instructions when it fails twice.
    #[inline(never)]
    fn inherited_verdict<Kind>(mut self, subject: Subject<'_, Kind>, rules: &ErrorRules<Kind>) -> Verdict {
        self.include = self.include.or_else(|| Some(rules.include.as_ref()?.test(subject)));
        self.exclude = self.exclude.or_else(|| Some(rules.exclude.as_ref()?.test(subject)));
        self.when = self.when.or_else(|| rules.when.as_ref().map(|test| subject.timed_out() || test(subject.error)));
        self.retry_after = self.retry_after.or_else(|| Some(rules.retry_after.as_ref()?(subject.error)));
        self.own_verdict(subject.timed_out())
    }

    #[inline]
    fn own_verdict(&self, timed_out: bool) -> Verdict {
        let retryable = is_retryable(self.include, self.exclude, timed_out) && self.when != Some(false);
        Verdict { retryable, in_doubt: self.in_doubt, retry_after: self.hint() }
    }

    /// The shortest wait that the server has asked for.
    #[inline]
    pub(super) fn hint(&self) -> Option<Duration> {
        self.retry_after.flatten()
    }
}
