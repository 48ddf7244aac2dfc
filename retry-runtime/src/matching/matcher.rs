//! Matchers as a value, for templates.

use alloc::{format, sync::Arc, vec::Vec};
use core::{fmt, iter};

use super::matches::{Matches, Subject};
use retry_options::Problems;

type Test<E> = dyn Fn(Subject<'_, E>) -> Matches + Send + Sync;

/// A set of errors of type `E`, for a template's `include`, `exclude` and the like.
///
/// The `matcher!` macro makes one from the same matchers as the attribute takes. For `exclude`, `in_doubt` and
/// `not_recoverable` it adds to the builder's list, which `[]` drops. For the others it replaces that, unless it is `[.., M]`.
///
/// ```
/// use retry_runtime::{Matcher, matcher};
/// use std::io::{self, ErrorKind};
///
/// let by_macro = matcher!(io::Error => [ErrorKind::TimedOut, ErrorKind::Interrupted]);
/// let by_hand = Matcher::from_fn(|error: &io::Error| error.kind() == ErrorKind::TimedOut);
/// let error = io::Error::from(ErrorKind::TimedOut);
/// assert!(by_macro.matches(&error) && by_hand.matches(&error));
/// ```
pub struct Matcher<E> {
    /// Each matcher as it was written, for messages and to notice one that is in two lists.
    spellings: &'static [&'static str],
    test: Arc<Test<E>>,
    /// Whether it begins with a `..` that no list has filled, which then stands for the option's default.
    pub(crate) inherits: bool,
    inherited: Option<Arc<Self>>,
    /// The first of its matchers that `#[error(transparent)]` could hide.
    hidden: Option<&'static str>,
    is_empty: bool,
}

pub fn new_matcher<E>(
    spellings: &'static [&'static str],
    could_be_hidden: &[bool],
    inherits: bool,
    test: impl Fn(Subject<'_, E>) -> Matches + Send + Sync + 'static,
) -> Matcher<E> {
    let hidden =
        spellings.iter().zip(could_be_hidden).find(|(_, is_hidden)| **is_hidden).map(|(spelling, _)| *spelling);
    Matcher { spellings, test: Arc::new(test), inherits, inherited: None, hidden, is_empty: spellings.is_empty() }
}

impl<E> Matcher<E> {
    /// The errors that pass `test`, for code without macros. It counts as a pattern on the error itself.
    pub fn from_fn(test: impl Fn(&E) -> bool + Send + Sync + 'static) -> Self {
        let test =
            move |subject: Subject<'_, E>| Matches { by_pattern: test(subject.error).into(), ..Matches::default() };
        Self { is_empty: false, ..new_matcher(&[], &[], false, test) }
    }

    /// Whether `error` or one of its causes is in the set.
    pub fn matches(&self, error: &E) -> bool {
        self.test(Subject { error, runtime_error: None }).any()
    }

    pub(crate) fn test(&self, subject: Subject<'_, E>) -> Matches {
        self.lists().fold(Matches::default(), |matches, list| matches.union((list.test)(subject)))
    }

    /// Makes this the value of an option, and puts the option's earlier value in the place of its `..`.
    pub(crate) fn assign_to(mut self, option: &mut Option<Self>) {
        if let Some(earlier) = option.take().filter(|_| self.inherits) {
            (self.inherits, self.inherited) = (earlier.inherits, Some(Arc::new(earlier)));
        }
        *option = Some(self);
    }

    /// As [`Self::assign_to`], for a list of errors that must not be retried or recovered. Only `[]` drops the earlier one.
    pub(crate) fn add_to(mut self, option: &mut Option<Self>) {
        self.inherits = !self.is_empty;
        self.assign_to(option);
    }

    pub(crate) fn hidden(&self) -> Option<&'static str> {
        self.lists().find_map(|list| list.hidden)
    }

    /// Refuses a list for `option` that could match nothing where it seems to match.
    pub(crate) fn check_visibility(list: Option<&Self>, option: &'static str, problems: &mut Problems) {
        if let Some(hidden) = list.and_then(Self::hidden) {
            problems.add(
                option,
                format!(
                    "`#[error(transparent)]` could hide `{hidden}` from `{option}`; name the variant that holds it"
                ),
            );
        }
    }

    /// This list, and each that it has inherited.
    fn lists(&self) -> impl Iterator<Item = &Self> {
        iter::successors(Some(self), |list| list.inherited.as_deref())
    }

    fn spellings(&self) -> impl Iterator<Item = &'static str> {
        self.lists().flat_map(|list| list.spellings).copied()
    }

    /// Reports each matcher that is in both lists.
    pub(crate) fn check_lists(include: Option<&Self>, exclude: Option<&Self>, problems: &mut Problems) {
        let (Some(include), Some(exclude)) = (include, exclude) else { return };
        for twice in exclude.spellings().filter(|excluded| include.spellings().any(|included| included == *excluded)) {
            problems.add("exclude", format!("`{twice}` is in both `include` and `exclude`; remove it from one"));
        }
    }
}

impl<E> Clone for Matcher<E> {
    fn clone(&self) -> Self {
        Self { test: Arc::clone(&self.test), inherited: self.inherited.clone(), ..*self }
    }
}

impl<E> fmt::Debug for Matcher<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Matcher").field(&self.spellings().collect::<Vec<_>>()).finish()
    }
}
