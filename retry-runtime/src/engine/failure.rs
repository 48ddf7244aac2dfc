//! A failed attempt, with what the options say about its error.

use std::time::Duration;

use crate::{
    matching::{Matches, Subject, is_retryable},
    observe::ErrorText,
    template::{Covers, ErrorRules},
};

/// Each `None` is an option that was not written, which a template may supply.
#[must_use]
pub struct Failure<'a, E> {
    pub(crate) subject: Subject<'a, E>,
    pub(super) text: ErrorText<'a>,
    include: Option<Matches>,
    exclude: Option<Matches>,
    when: Option<bool>,
    #[allow(clippy::option_option, reason = "the option may be written and give no hint")]
    retry_after: Option<Option<Duration>>,
    pub(super) in_doubt: bool,
}

impl<'a, E> Failure<'a, E> {
    #[inline]
    pub fn new(subject: Subject<'a, E>, text: ErrorText<'a>) -> Self {
        Self { subject, text, include: None, exclude: None, when: None, retry_after: None, in_doubt: false }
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

    /// Only the body's errors are tested, so not that of an attempt which was cut off.
    #[inline]
    pub fn when(self, test: impl FnOnce(&E) -> bool) -> Self {
        Self { when: Some(self.subject.timed_out() || test(self.subject.error)), ..self }
    }

    #[inline]
    pub fn retry_after(self, hint: impl FnOnce(&E) -> Option<Duration>) -> Self {
        Self { retry_after: Some(hint(self.subject.error)), ..self }
    }

    /// Whether the error is one to retry, and the least wait, once a template's rules have had their say.
    #[inline]
    pub(super) fn verdict<Kind: Covers<E>>(self, rules: Option<&ErrorRules<Kind>>) -> (bool, Option<Duration>) {
        match rules {
            Some(rules) => self.inherited_verdict(rules),
            None => self.own_verdict(),
        }
    }

    #[inline(never)]
    fn inherited_verdict<Kind: Covers<E>>(mut self, rules: &ErrorRules<Kind>) -> (bool, Option<Duration>) {
        let subject = Kind::view(self.subject);
        self.include = self.include.or_else(|| Some(rules.include.as_ref()?.test(subject)));
        self.exclude = self.exclude.or_else(|| Some(rules.exclude.as_ref()?.test(subject)));
        self.when = self.when.or_else(|| rules.when.as_ref().map(|test| subject.timed_out() || test(subject.error)));
        self.retry_after = self.retry_after.or_else(|| Some(rules.retry_after.as_ref()?(subject.error)));
        self.own_verdict()
    }

    #[inline]
    fn own_verdict(&self) -> (bool, Option<Duration>) {
        let is_listed = is_retryable(self.include, self.exclude, self.subject.timed_out());
        (is_listed && self.when != Some(false), self.retry_after.flatten())
    }
}
