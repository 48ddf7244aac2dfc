//! Walking from an error of any type to its causes.

use alloc::{boxed::Box, sync::Arc};
use core::{any::Any, error::Error, iter, marker::PhantomData, ops::Deref};
#[cfg(feature = "std")]
use std::io;

use super::matches::{Links, Subject};
use crate::{
    error::RetryError,
    specialization::{Tier, first_tier},
};

/// How many causes are looked at, which also ends a chain that loops.
pub(crate) const MAX_DEPTH: usize = 64;

/// One error in a chain of sources.
pub(crate) type Link<'a> = &'a (dyn Error + 'static);

fn chain(first: Option<Link<'_>>) -> impl Iterator<Item = Link<'_>> {
    fn unshare(link: Link<'_>) -> Link<'_> {
        link.downcast_ref::<Arc<dyn Error + Send + Sync>>().map_or(link, |shared| &**shared)
    }
    iter::successors(first.map(unshare), |&link| cause(link).map(unshare)).take(MAX_DEPTH + 1)
}

fn cause(link: Link<'_>) -> Option<Link<'_>> {
    // `io::Error::source` skips its own payload.
    #[cfg(feature = "std")]
    if let Some(payload) = downcast::<io::Error>(link).and_then(io::Error::get_ref) {
        return Some(payload);
    }
    link.source()
}

/// The link as an `M`, if it is one or points to one.
fn downcast<M: Error + 'static>(link: Link<'_>) -> Option<&M> {
    link.downcast_ref::<M>()
        .or_else(|| link.downcast_ref::<Box<M>>().map(Deref::deref))
        .or_else(|| link.downcast_ref::<Arc<M>>().map(Deref::deref))
        .or_else(|| link.downcast_ref::<&M>().copied())
}

/// Each link that is an `M`, with its depth, outermost first.
pub(crate) fn find<M: Error + 'static>(first: Option<Link<'_>>) -> impl Iterator<Item = (usize, &M)> {
    chain(first).enumerate().filter_map(|(depth, link)| Some((depth, downcast(link)?)))
}

/// The first `RetryError` in the chain, or else the one that `map_error` converted, with its depth.
pub(crate) fn find_retry_error<E, C: CauseLookup<E>>(subject: Subject<'_, E>) -> Option<(usize, &RetryError)> {
    let found = find(C::first(subject.error)).next().map(|(depth, error)| (depth + C::FIRST_DEPTH, error));
    found.or(subject.runtime_error.map(|error| (0, error)))
}

/// The set of the `found` links that pass `test`.
pub(super) fn links<'a, M: 'a>(found: impl IntoIterator<Item = (usize, &'a M)>, test: impl Fn(&M) -> bool) -> Links {
    found.into_iter().filter(|(_, link)| test(link)).map(|(depth, _)| 1 << depth).sum()
}

/// How to reach the chain of an `E`. Only the impls ask that `E` be `'static`, so the choice of one adds no bound.
pub trait CauseLookup<E> {
    /// The depth of the link that [`Self::first`] gives. The error itself is at 0.
    const FIRST_DEPTH: usize = 0;

    fn first(error: &E) -> Option<Link<'_>>;
}

/// The lookups that reach the whole chain.
pub trait HasCauses {}

/// `E` is an `Error`.
#[derive(Clone, Copy)]
pub struct Direct;
/// `E` points to a `dyn Error`, as `Box`, anyhow and eyre do.
#[derive(Clone, Copy)]
pub struct Boxed;
/// `E` is an [`Untyped`].
#[derive(Clone, Copy)]
pub struct Erased;
/// `E` is an `Error` that may borrow. Its sources cannot, so they can be downcast.
#[derive(Clone, Copy)]
pub struct Sources;
/// `E` is no `Error`, so it has no chain.
#[derive(Clone, Copy)]
pub struct NoCauses;

impl HasCauses for Direct {}
impl HasCauses for Boxed {}
impl HasCauses for Erased {}

/// An error as seen by a `#[recover]` whose signature does not name the error type.
pub struct Untyped<'a> {
    pub(crate) itself: &'a dyn Any,
    pub(crate) first: Option<Link<'a>>,
}

impl<E: Error + 'static> CauseLookup<E> for Direct {
    fn first(error: &E) -> Option<Link<'_>> {
        Some(error)
    }
}

impl<E: Deref<Target: DynError + 'static>> CauseLookup<E> for Boxed {
    fn first(error: &E) -> Option<Link<'_>> {
        Some(error.deref().link())
    }
}

impl<'a> CauseLookup<Untyped<'a>> for Erased {
    fn first<'b>(error: &'b Untyped<'a>) -> Option<Link<'b>> {
        error.first
    }
}

impl<E: Error> CauseLookup<E> for Sources {
    const FIRST_DEPTH: usize = 1;

    fn first(error: &E) -> Option<Link<'_>> {
        error.source()
    }
}

impl<E> CauseLookup<E> for NoCauses {
    fn first(_: &E) -> Option<Link<'_>> {
        None
    }
}

/// Any of the four kinds of `dyn Error`, with or without `Send` and `Sync`.
pub trait DynError {
    fn erased(&self) -> &dyn Error;
    fn link(&self) -> Link<'_>
    where
        Self: 'static;
}

macro_rules! dyn_errors {
    ($($object:ty),*) => {$(
        impl DynError for $object {
            fn erased(&self) -> &dyn Error {
                self
            }

            fn link(&self) -> Link<'_> where Self: 'static {
                self
            }
        }
    )*};
}

dyn_errors!(dyn Error + '_, dyn Error + Send + '_, dyn Error + Sync + '_, dyn Error + Send + Sync + '_);

/// The question of which [`CauseLookup`] serves an `E`.
pub struct WhichLookup<E>(PhantomData<E>);

#[inline]
pub fn causes_of<E>(_: Subject<'_, E>) -> Tier<0, WhichLookup<E>> {
    first_tier()
}

/// Declares the answers to [`WhichLookup`].
///
/// `lookup` reaches the whole chain, for which `E` must be `'static`. The other two reach what they can
/// without asking that: one for an `E` that is generic, and one for an `E` that is written with a lifetime.
macro_rules! lookups {
    ($($tier:literal [$($generics:tt)*] $error:ty { $($method:ident: $lookup:ident),* })*) => {$(
        impl<$($generics)*> Tier<$tier, WhichLookup<$error>> {
            $(#[inline]
            pub fn $method(&self) -> $lookup {
                $lookup
            })*
        }
    )*};
}

#[cfg(feature = "std")]
lookups! {
    0 [] io::Error { lookup_if_generic: Direct }
}

lookups! {
    0 [] Untyped<'_> { lookup: Erased }
    0 [] RetryError { lookup_if_generic: Direct }
    1 [E: Deref<Target: DynError>] E { lookup: Boxed, lookup_if_generic: Boxed }
    2 [E: Error] E { lookup: Direct, lookup_if_generic: Sources, lookup_if_borrowing: Sources }
    3 [E] E { lookup: NoCauses, lookup_if_generic: NoCauses, lookup_if_borrowing: NoCauses }
}
