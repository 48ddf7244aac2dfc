//! How to look for a matcher's type `M` in an error of type `E`.

use alloc::string::String;
use core::{any::Any, error::Error, marker::PhantomData, ops::Deref};
#[cfg(feature = "std")]
use std::io;

use super::{
    causes::{CauseLookup, Direct, Erased, HasCauses, Untyped, find, find_retry_error, links},
    matches::{Links, Subject},
};
use crate::{
    error::RetryError,
    specialization::{Tier, first_tier},
};

/// `E` is written like a `'static` type.
#[derive(Clone, Copy)]
pub struct Owning;
/// `E` may borrow, so it is not downcast unless a matcher names another type. `Lookup` is how to look
/// for a `RetryError` all the same.
#[derive(Clone, Copy)]
pub struct MayBorrow<Lookup>(pub Lookup);

/// The question of where in an `E` an `M` can be. `C` is the `CauseLookup` for `E`.
pub struct WhereToLook<E, M: ?Sized, C, Lifetime>(PhantomData<(E, C, Lifetime)>, PhantomData<M>);

/// Starts the search; calling `links` on the result makes it. `infer` is never called: its pattern tells the
/// compiler what `M` is.
#[inline]
pub fn search<E, M: ?Sized, C, L>(
    _: Subject<'_, E>,
    _causes: C,
    _lifetime: L,
    _infer: impl Fn(&M) -> bool,
) -> Tier<0, WhereToLook<E, M, C, L>> {
    first_tier()
}

/// Tests a pattern that names no type, and so can only be about the error itself.
#[inline]
pub fn match_error_itself<E>(subject: Subject<'_, E>, test: impl FnOnce(&E) -> bool) -> Links {
    test(subject.error).into()
}

/// `M` is the error's own type, which may occur again among its causes.
impl<E: Error + 'static> Tier<0, WhereToLook<E, E, Direct, Owning>> {
    pub fn links(&self, subject: Subject<'_, E>, test: impl Fn(&E) -> bool) -> Links {
        links(find(Direct::first(subject.error)), test)
    }
}

/// `M` is the error's own type, whose causes cannot be searched.
impl<E, C, L> Tier<1, WhereToLook<E, E, C, L>> {
    #[inline]
    pub fn links(&self, subject: Subject<'_, E>, test: impl Fn(&E) -> bool) -> Links {
        test(subject.error).into()
    }
}

/// A `RetryError` can be found behind any error type, since the runtime knows what it converted.
impl<E, C: CauseLookup<E>> Tier<2, WhereToLook<E, RetryError, C, Owning>> {
    pub fn links(&self, subject: Subject<'_, E>, test: impl Fn(&RetryError) -> bool) -> Links {
        links(find_retry_error::<E, C>(subject), test)
    }
}

impl<E, C, Lookup: CauseLookup<E>> Tier<3, WhereToLook<E, RetryError, C, MayBorrow<Lookup>>> {
    pub fn links(&self, subject: Subject<'_, E>, test: impl Fn(&RetryError) -> bool) -> Links {
        links(find_retry_error::<E, Lookup>(subject), test)
    }
}

/// An `io::ErrorKind` matches each `io::Error` of that kind.
#[cfg(feature = "std")]
impl<E, C: HasCauses + CauseLookup<E>, L> Tier<4, WhereToLook<E, io::ErrorKind, C, L>> {
    pub fn links(&self, subject: Subject<'_, E>, test: impl Fn(&io::ErrorKind) -> bool) -> Links {
        links(find(C::first(subject.error)), |error: &io::Error| test(&error.kind()))
    }
}

/// `M` is any other error type, so it can be a cause.
impl<E, M: Error + 'static, C: HasCauses + CauseLookup<E>, L> Tier<5, WhereToLook<E, M, C, L>> {
    pub fn links(&self, subject: Subject<'_, E>, test: impl Fn(&M) -> bool) -> Links {
        links(find(C::first(subject.error)), test)
    }
}

/// `M` is no `Error`, so in an untyped error it can only be the error itself.
impl<'a, M: Any, L> Tier<6, WhereToLook<Untyped<'a>, M, Erased, L>> {
    pub fn links(&self, subject: Subject<'_, Untyped<'a>>, test: impl Fn(&M) -> bool) -> Links {
        subject.error.itself.downcast_ref().is_some_and(test).into()
    }
}

impl<'a, L> Tier<6, WhereToLook<Untyped<'a>, str, Erased, L>> {
    pub fn links(&self, subject: Subject<'_, Untyped<'a>>, test: impl Fn(&str) -> bool) -> Links {
        let itself = subject.error.itself;
        itself.downcast_ref().map(String::as_str).or_else(|| itself.downcast_ref().copied()).is_some_and(test).into()
    }
}

/// The error points to an `M`, as a `String` does to a `str`.
impl<E: Deref<Target = M>, M: ?Sized, C, L> Tier<7, WhereToLook<E, M, C, L>> {
    pub fn links(&self, subject: Subject<'_, E>, test: impl Fn(&M) -> bool) -> Links {
        test(subject.error).into()
    }
}

/// An `M` can be nowhere in an `E`. This tier exists to word the compile error.
impl<E, M: ?Sized, C, L> Tier<8, WhereToLook<E, M, C, L>> {
    pub fn links<Case>(&self, _: Subject<'_, E>, _: impl Fn(&M) -> bool) -> Links
    where
        M: CanBeFoundIn<E, Case>,
    {
        0
    }
}

#[diagnostic::on_unimplemented(
    message = "an error of type `{E}` can never match `{Self}`",
    label = "neither the function's error type nor a possible cause of it",
    note = "match on `{E}` itself, or implement `std::error::Error` for both types so that one can be the other's source",
    note = "to test a code or a field inside the error, write `when = |error| ..`"
)]
pub trait CanBeFoundIn<E, Case> {}
