//! Choosing the handler for the error that retrying has ended with.

use std::marker::PhantomData;

use crate::{
    RetryError,
    engine::{call::Call, memory::Memory, plan::Plan},
    matching::{
        Matches, Subject,
        causes::{Causes, find_retry_error},
    },
    template::Covers,
};

/// How well a handler suits an error. The least is the best.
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

/// The error on its way to recovery.
///
/// It is only ever moved. Were it borrowed in the user's function, the compiler would count it as
/// living across an await, and a future whose error is not `Send` would not be.
pub struct Failed<T, E> {
    pub(super) error: E,
    pub(super) made: Option<RetryError>,
    /// The word that a handler must spell to get this error.
    reserved: Option<&'static str>,
    /// The effect may have happened, so only a handler that is written for this error may have it.
    in_doubt: bool,
    best: Option<(Rank, usize)>,
    success: PhantomData<fn() -> T>,
}

/// The error that recovery may have, or else the call's result.
pub fn conclude<T, E, P, M: Memory, const BLOCKING: bool>(
    call: &Call<P, M, BLOCKING>,
    result: Result<T, E>,
    not_recoverable: Option<impl FnOnce(Subject<'_, E>) -> Matches>,
) -> Result<Failed<T, E>, Result<T, E>>
where
    P: Plan<Kind: Covers<E>>,
{
    let Err(error) = result else { return Err(result) };
    let (recoverable, made) = call.ending();
    let subject = Subject { error: &error, made: made.as_ref() };
    let barred = match not_recoverable {
        Some(test) => test(subject).any(),
        None => call.plan().rules().is_some_and(|rules| rules.bars_recovery(subject)),
    };
    if barred || !recoverable {
        return Err(Err(error));
    }
    let reserved = made.as_ref().and_then(RetryError::reserved_name);
    Ok(Failed { error, made, reserved, in_doubt: call.is_in_doubt(), best: None, success: PhantomData })
}

/// For a call that has no `not_recoverable` of its own.
pub fn inherited<E>() -> Option<fn(Subject<'_, E>) -> Matches> {
    None
}

/// Gives the closure its parameter's type.
pub fn written<T, E, F: FnOnce(Subject<'_, E>) -> Matches>(_: PhantomData<fn() -> Result<T, E>>, test: F) -> Option<F> {
    Some(test)
}

/// A result's type, without borrowing it.
pub fn typed<R>(result: R) -> (PhantomData<fn() -> R>, R) {
    (PhantomData, result)
}

impl<T, E> Failed<T, E> {
    pub(super) fn subject(&self) -> Subject<'_, E> {
        Subject { error: &self.error, made: self.made.as_ref() }
    }

    /// An idempotent function that the body called may have made the error.
    #[must_use]
    pub fn heed_causes<C: Causes<E>>(mut self, _: C) -> Self {
        self.reserved = find_retry_error::<E, C>(self.subject()).and_then(|(_, error)| error.reserved_name());
        self
    }

    pub(super) fn consider(&mut self, index: usize, rank: Rank, words: &[&str]) {
        let is_too_broad = self.in_doubt && rank == Rank::CatchAll;
        if !is_too_broad
            && self.reserved.is_none_or(|name| words.contains(&name))
            && self.best.is_none_or(|(best, _)| rank < best)
        {
            self.best = Some((rank, index));
        }
    }

    pub fn chosen(self) -> (Option<usize>, Self) {
        (self.best.map(|(_, index)| index), self)
    }

    pub(crate) fn suits_catch_all(&self) -> bool {
        self.reserved.is_none() && !self.in_doubt
    }

    pub(crate) fn into_error(self) -> E {
        self.error
    }

    pub fn unhandled(self) -> Result<T, E> {
        Err(self.error)
    }
}
