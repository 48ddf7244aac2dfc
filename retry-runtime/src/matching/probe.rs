//! How to look for a matcher's type `M` in an error of type `E`.

use std::{any::Any, error::Error, io, marker::PhantomData, ops::Deref};

use super::{
    Links, Subject,
    causes::{Causes, Direct, Erased, HasCauses, Untyped, find, find_retry_error, links},
};
use crate::{
    RetryError,
    ladder::{Rung, ask},
};

/// `E` is spelled like a `'static` type.
#[derive(Clone, Copy)]
pub struct Owning;
/// `E` may borrow, so it is not downcast unless a matcher names another type. `Way` is how to look
/// for a `RetryError` all the same.
#[derive(Clone, Copy)]
pub struct MayBorrow<Way>(pub Way);

pub struct WhereToLook<E, M: ?Sized, C, Lifetime>(PhantomData<(E, C, Lifetime)>, PhantomData<M>);

/// `infer` is never called: its pattern tells the compiler what `M` is.
#[inline]
pub fn probe<E, M: ?Sized, C, L>(
    _: Subject<'_, E>,
    _causes: C,
    _lifetime: L,
    _infer: impl Fn(&M) -> bool,
) -> Rung<0, WhereToLook<E, M, C, L>> {
    ask()
}

/// For a pattern that names no type, and so is about the error itself.
#[inline]
pub fn own_link<E>(subject: Subject<'_, E>, test: impl FnOnce(&E) -> bool) -> Links {
    test(subject.error).into()
}

impl<E: Error + 'static> Rung<0, WhereToLook<E, E, Direct, Owning>> {
    pub fn links(&self, subject: Subject<'_, E>, test: impl Fn(&E) -> bool) -> Links {
        links(find(Direct::first(subject.error)), test)
    }
}

impl<E, C, L> Rung<1, WhereToLook<E, E, C, L>> {
    #[inline]
    pub fn links(&self, subject: Subject<'_, E>, test: impl Fn(&E) -> bool) -> Links {
        test(subject.error).into()
    }
}

impl<E, C: Causes<E>> Rung<2, WhereToLook<E, RetryError, C, Owning>> {
    pub fn links(&self, subject: Subject<'_, E>, test: impl Fn(&RetryError) -> bool) -> Links {
        links(find_retry_error::<E, C>(subject), test)
    }
}

impl<E, C, Way: Causes<E>> Rung<3, WhereToLook<E, RetryError, C, MayBorrow<Way>>> {
    pub fn links(&self, subject: Subject<'_, E>, test: impl Fn(&RetryError) -> bool) -> Links {
        links(find_retry_error::<E, Way>(subject), test)
    }
}

impl<E, C: HasCauses + Causes<E>, L> Rung<4, WhereToLook<E, io::ErrorKind, C, L>> {
    pub fn links(&self, subject: Subject<'_, E>, test: impl Fn(&io::ErrorKind) -> bool) -> Links {
        links(find(C::first(subject.error)), |error: &io::Error| test(&error.kind()))
    }
}

impl<E, M: Error + 'static, C: HasCauses + Causes<E>, L> Rung<5, WhereToLook<E, M, C, L>> {
    pub fn links(&self, subject: Subject<'_, E>, test: impl Fn(&M) -> bool) -> Links {
        links(find(C::first(subject.error)), test)
    }
}

impl<'a, M: Any, L> Rung<6, WhereToLook<Untyped<'a>, M, Erased, L>> {
    pub fn links(&self, subject: Subject<'_, Untyped<'a>>, test: impl Fn(&M) -> bool) -> Links {
        subject.error.itself.downcast_ref().is_some_and(test).into()
    }
}

impl<'a, L> Rung<6, WhereToLook<Untyped<'a>, str, Erased, L>> {
    pub fn links(&self, subject: Subject<'_, Untyped<'a>>, test: impl Fn(&str) -> bool) -> Links {
        let itself = subject.error.itself;
        itself.downcast_ref().map(String::as_str).or_else(|| itself.downcast_ref().copied()).is_some_and(test).into()
    }
}

impl<E: Deref<Target = M>, M: ?Sized, C, L> Rung<7, WhereToLook<E, M, C, L>> {
    pub fn links(&self, subject: Subject<'_, E>, test: impl Fn(&M) -> bool) -> Links {
        test(subject.error).into()
    }
}

impl<E, M: ?Sized, C, L> Rung<8, WhereToLook<E, M, C, L>> {
    pub fn links(&self, _: Subject<'_, E>, _: impl Fn(&M) -> bool) -> Links
    where
        M: CanBeFoundIn<E>,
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
pub trait CanBeFoundIn<E> {}
