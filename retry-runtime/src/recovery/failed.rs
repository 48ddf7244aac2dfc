//! Choosing the handler for the error that retrying has ended with.

use core::marker::PhantomData;

use crate::{
    call::{Call, Ending, ListAnswer},
    error::RetryError,
    matching::{
        Covers, ErrorRules, Matches, Subject,
        causes::{CauseLookup, find_retry_error},
    },
};

/// How closely a handler matches an error. The lowest rank wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Pattern,
    Variant,
    Type { depth: usize },
    CatchAll,
}

impl Rank {
    pub(super) fn of(matches: Matches) -> Option<Self> {
        match matches {
            Matches { by_pattern: 1.., .. } => Some(Self::Pattern),
            Matches { by_variant: 1.., .. } => Some(Self::Variant),
            Matches { by_type: links @ 1.., .. } => Some(Self::Type { depth: links.trailing_zeros() as usize }),
            _ => None,
        }
    }
}

/// The last error of a call, and the best handler that has been offered for it so far.
///
/// It is only ever moved. Were it borrowed in the user's function, the compiler would count it as
/// living across an await, and a future whose error is not `Send` would not be.
pub struct Failed<T, E> {
    pub(super) error: E,
    pub(super) runtime_error: Option<RetryError>,
    /// The name of a `RetryError` variant that a handler must have among its matchers to get this error.
    required_name: Option<&'static str>,
    /// The effect may have happened, so only a handler that is written for this error may have it.
    in_doubt: bool,
    /// `stop` has prevented a retry, so the attempts have not all failed.
    was_stopped: bool,
    /// The handler's rank, and its index in the function's list. Of two alike, the one without `on_stop` comes first.
    best: Option<((Rank, bool), usize)>,
    success: PhantomData<fn() -> T>,
}

/// Gives the error of `result` if recovery may have it, and otherwise gives `result` back.
#[inline]
pub fn recoverable<T, E, Kind: Covers<E>>(
    call: &Call<'_>,
    template: Option<&ErrorRules<Kind>>,
    result: Result<T, E>,
    not_recoverable: impl FnOnce(Subject<'_, E>) -> ListAnswer,
) -> Result<Failed<T, E>, Result<T, E>> {
    let Err(error) = result else { return Err(result) };
    let Ending { skips_recovery, in_doubt, was_stopped, required_name, runtime_error } = call.ending();
    let subject = Subject { error: &error, runtime_error: runtime_error.as_ref() };
    let inherited = template.and_then(|rules| rules.not_recoverable.as_ref());
    if not_recoverable(subject).inheriting(inherited, Kind::view(subject)).any() || skips_recovery {
        return Err(Err(error));
    }
    Ok(Failed { error, runtime_error, required_name, in_doubt, was_stopped, best: None, success: PhantomData })
}

/// The last argument of [`recoverable`] for a call that does not set the option, so that its template's applies.
#[inline]
pub fn not_recoverable_of_template<E>(_: Subject<'_, E>) -> ListAnswer {
    ListAnswer::INHERITED
}

/// The last argument of [`recoverable`] for a call that sets the option. It gives the closure's parameter a type.
pub fn not_recoverable<T, E, F: FnOnce(Subject<'_, E>) -> ListAnswer>(
    _: PhantomData<fn() -> Result<T, E>>,
    test: F,
) -> F {
    test
}

/// Gives `result` back with a token of its type. A borrow would count against the future's `Send`.
pub fn with_type<R>(result: R) -> (PhantomData<fn() -> R>, R) {
    (PhantomData, result)
}

impl<T, E> Failed<T, E> {
    pub(super) fn subject(&self) -> Subject<'_, E> {
        Subject { error: &self.error, runtime_error: self.runtime_error.as_ref() }
    }

    /// Looks for a `RetryError` among the error's causes, since the body may have called an idempotent function.
    #[must_use]
    pub fn follow_sources<C: CauseLookup<E>>(mut self, _: C) -> Self {
        let found = find_retry_error::<E, C>(self.subject()).and_then(|(_, error)| error.reserved_name());
        self.required_name = self.required_name.or(found);
        self
    }

    /// Notes the handler at `index` if it may have this error and is the best so far.
    pub(super) fn consider(&mut self, index: usize, rank: Rank, names: &[&str], on_stop: bool) {
        let is_too_broad = self.in_doubt && rank == Rank::CatchAll;
        if !is_too_broad
            && (on_stop || !self.was_stopped)
            && self.required_name.is_none_or(|name| names.contains(&name))
            && self.best.is_none_or(|(best, _)| (rank, on_stop) < best)
        {
            self.best = Some(((rank, on_stop), index));
        }
    }

    /// The index of the best handler, if any suits the error.
    pub fn chosen(self) -> (Option<usize>, Self) {
        (self.best.map(|(_, index)| index), self)
    }

    pub(crate) fn suits_catch_all(&self, on_stop: bool) -> bool {
        self.required_name.is_none() && !self.in_doubt && (on_stop || !self.was_stopped)
    }

    pub(crate) fn into_error(self) -> E {
        self.error
    }

    pub fn unhandled(self) -> Result<T, E> {
        Err(self.error)
    }
}
