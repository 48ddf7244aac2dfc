//! Walking from an error of any type to its causes.

use std::{any::Any, error::Error, io, iter, marker::PhantomData, ops::Deref, sync::Arc};

use super::{Links, Subject};
use crate::{
    RetryError,
    ladder::{Rung, ask},
};

/// How many causes are looked at, which also ends a chain that loops.
pub(crate) const MAX_DEPTH: usize = 64;

pub(crate) type Link<'a> = &'a (dyn Error + 'static);

fn chain(first: Option<Link<'_>>) -> impl Iterator<Item = Link<'_>> {
    fn unshare(link: Link<'_>) -> Link<'_> {
        link.downcast_ref::<Arc<dyn Error + Send + Sync>>().map_or(link, |shared| &**shared)
    }
    iter::successors(first.map(unshare), |&link| {
        // `io::Error::source` skips its own payload.
        let payload = view::<io::Error>(link).and_then(io::Error::get_ref);
        payload.map(|payload| payload as Link<'_>).or_else(|| link.source()).map(unshare)
    })
    .take(MAX_DEPTH + 1)
}

fn view<M: Error + 'static>(link: Link<'_>) -> Option<&M> {
    link.downcast_ref::<M>()
        .or_else(|| link.downcast_ref::<Box<M>>().map(Deref::deref))
        .or_else(|| link.downcast_ref::<Arc<M>>().map(Deref::deref))
        .or_else(|| link.downcast_ref::<&M>().copied())
}

/// Each link that is an `M`, with its depth, outermost first.
pub(crate) fn find<M: Error + 'static>(first: Option<Link<'_>>) -> impl Iterator<Item = (usize, &M)> {
    chain(first).enumerate().filter_map(|(depth, link)| Some((depth, view(link)?)))
}

/// As [`find`], but it also sees a `RetryError` that its conversion has hidden.
pub(crate) fn find_retry_error<E, C: Causes<E>>(subject: Subject<'_, E>) -> Option<(usize, &RetryError)> {
    let found = find(C::first(subject.error)).next().map(|(depth, error)| (depth + C::FIRST_DEPTH, error));
    found.or(subject.made.map(|made| (0, made)))
}

pub(super) fn links<'a, M: 'a>(found: impl IntoIterator<Item = (usize, &'a M)>, test: impl Fn(&M) -> bool) -> Links {
    found.into_iter().filter(|(_, link)| test(link)).map(|(depth, _)| 1 << depth).sum()
}

/// A way to reach the chain of an `E`. Only using it asks for `E: 'static`; choosing it does not.
pub trait Causes<E> {
    const FIRST_DEPTH: usize = 0;
    fn first(error: &E) -> Option<Link<'_>>;
}

/// The ways that can find a cause.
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
/// `E` is only itself.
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

impl<E: Error + 'static> Causes<E> for Direct {
    fn first(error: &E) -> Option<Link<'_>> {
        Some(error)
    }
}

impl<E: Deref<Target: DynError + 'static>> Causes<E> for Boxed {
    fn first(error: &E) -> Option<Link<'_>> {
        Some(error.deref().link())
    }
}

impl<'a> Causes<Untyped<'a>> for Erased {
    fn first<'b>(error: &'b Untyped<'a>) -> Option<Link<'b>> {
        error.first
    }
}

impl<E: Error> Causes<E> for Sources {
    const FIRST_DEPTH: usize = 1;

    fn first(error: &E) -> Option<Link<'_>> {
        error.source()
    }
}

impl<E> Causes<E> for NoCauses {
    fn first(_: &E) -> Option<Link<'_>> {
        None
    }
}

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

pub struct WhichCauses<E>(PhantomData<E>);

#[inline]
pub fn causes_of<E>(_: Subject<'_, E>) -> Rung<0, WhichCauses<E>> {
    ask()
}

/// `way` reaches the whole chain, for which `E` must be `'static`. The other two reach what they can
/// without asking that: of an `E` whose spelling hides its lifetime, and of one that shows a borrow.
macro_rules! ways {
    ($($rung:literal [$($generics:tt)*] $error:ty { $($method:ident: $way:ident),* })*) => {$(
        impl<$($generics)*> Rung<$rung, WhichCauses<$error>> {
            $(#[inline]
            pub fn $method(&self) -> $way {
                $way
            })*
        }
    )*};
}

ways! {
    0 [] Untyped<'_> { way: Erased }
    0 [] io::Error { way_if_hidden: Direct }
    0 [] RetryError { way_if_hidden: Direct }
    1 [E: Deref<Target: DynError>] E { way: Boxed, way_if_hidden: Boxed }
    2 [E: Error] E { way: Direct, way_if_hidden: Sources, way_if_borrowing: Sources }
    3 [E] E { way: NoCauses, way_if_hidden: NoCauses, way_if_borrowing: NoCauses }
}
