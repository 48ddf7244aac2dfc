//! Showing an error for downcasting, where that asks nothing new of its type.

use core::{any::Any, error::Error, marker::PhantomData, ops::Deref};

use super::causes::{DynError, Link};
use crate::specialization::{Tier, first_tier};

/// An error, by each of the traits that it can be downcast through.
#[derive(Clone, Copy, Default)]
pub struct ErrorView<'a> {
    pub(crate) itself: Option<&'a dyn Any>,
    pub(crate) first: Option<Link<'a>>,
}

/// How to get the view of an `E`.
pub type Viewer<E> = fn(&E) -> ErrorView<'_>;

/// Holds for `fn(&()) -> E` if `E`, as the signature spells it, can safely be taken to be `'static`.
///
/// The compiler cannot be asked about a lifetime, and a macro does not see all of them. But one that is left out of the
/// spelling is bound by this function type, which then matches no `E`. A type parameter is not known to be `Unpin`.
pub trait Static<E> {}

impl<E: Unpin> Static<E> for fn(&()) -> E {}

/// The question of how an `E` can be viewed. `Spelled` is the function type of [`Static`].
pub struct HowToView<Spelled, E>(PhantomData<(Spelled, E)>);

#[inline]
pub fn view_of<Spelled, T, E>(_outcome: &Result<T, E>) -> Tier<0, HowToView<Spelled, E>> {
    first_tier()
}

impl<Spelled: Static<E>, E: Error + 'static> Tier<0, HowToView<Spelled, E>> {
    #[inline]
    pub fn viewer(&self) -> Viewer<E> {
        |error| ErrorView { itself: Some(error), first: Some(error) }
    }
}

impl<Spelled: Static<E>, E: Deref<Target: DynError> + 'static> Tier<1, HowToView<Spelled, E>> {
    #[inline]
    pub fn viewer(&self) -> Viewer<E> {
        |error| ErrorView { itself: Some(error), first: Some(error.deref().link()) }
    }
}

impl<Spelled: Static<E>, E: 'static> Tier<2, HowToView<Spelled, E>> {
    #[inline]
    pub fn viewer(&self) -> Viewer<E> {
        view_as_any
    }
}

impl<Spelled, E> Tier<3, HowToView<Spelled, E>> {
    #[inline]
    pub fn viewer(&self) -> Viewer<E> {
        |_| ErrorView::default()
    }
}

pub fn view_as_any<E: Any>(error: &E) -> ErrorView<'_> {
    ErrorView { itself: Some(error), first: None }
}
