//! How a handler's first parameter receives an error of type `E`.

use std::{error::Error, marker::PhantomData, ops::Deref};

use super::{
    failed::Rank,
    handler::{ByRef, ByValue, NoError},
};
use crate::{
    RetryError,
    ladder::Rung,
    matching::{
        Subject,
        causes::{Boxed, Causes, Direct, HasCauses, find, find_retry_error},
    },
};

type Lend<E, P> = for<'a> fn(Subject<'a, E>) -> Option<(Rank, &'a P)>;

/// The error, kept for a handler that borrows it or one of its causes.
pub struct Lent<E, P: ?Sized> {
    error: E,
    made: Option<RetryError>,
    lend: Lend<E, P>,
}

impl<E, P: ?Sized> Lent<E, P> {
    pub fn get(&self) -> &P {
        let found = (self.lend)(Subject { error: &self.error, made: self.made.as_ref() });
        found.expect("the handler was chosen because the error has this cause").1
    }
}

/// A kind of first parameter, and what the sibling that calls the handler is given for it.
pub trait Param<E> {
    type Held;
    /// How to tell whether, and how well, it suits an error, and how to hand the error over.
    type Way: Copy;

    fn rank(way: Self::Way, subject: Subject<'_, E>) -> Option<Rank>;
    fn hold(way: Self::Way, error: E, made: Option<RetryError>) -> Self::Held;
}

impl<E> Param<E> for NoError {
    type Held = ();
    type Way = ();

    fn rank((): (), _: Subject<'_, E>) -> Option<Rank> {
        Some(Rank::CatchAll)
    }

    fn hold((): (), _: E, _: Option<RetryError>) {}
}

impl<E, P> Param<E> for ByValue<P> {
    type Held = P;
    type Way = fn(E) -> P;

    fn rank(_: Self::Way, _: Subject<'_, E>) -> Option<Rank> {
        Some(Rank::CatchAll)
    }

    fn hold(pass: Self::Way, error: E, _: Option<RetryError>) -> P {
        pass(error)
    }
}

impl<E, P: ?Sized> Param<E> for ByRef<P> {
    type Held = Lent<E, P>;
    type Way = Lend<E, P>;

    fn rank(lend: Self::Way, subject: Subject<'_, E>) -> Option<Rank> {
        lend(subject).map(|(rank, _)| rank)
    }

    fn hold(lend: Self::Way, error: E, made: Option<RetryError>) -> Self::Held {
        Lent { error, made, lend }
    }
}

/// The answer: a `Way` if there is one, and a `Verdict` that the compiler can judge.
pub struct Reception<Way, Verdict>(pub(super) Option<Way>, PhantomData<fn() -> Verdict>);

pub struct Receives<Errors: ?Sized>(PhantomData<Errors>);
pub struct Everything;
pub struct CauseByValue<P>(PhantomData<P>);
pub struct Unreceivable<P: ?Sized>(PhantomData<P>);

fn by<Way, Verdict>(way: Way) -> Reception<Way, Verdict> {
    Reception(Some(way), PhantomData)
}

fn refused<Way, Verdict>() -> Reception<Way, Verdict> {
    Reception(None, PhantomData)
}

/// Whether an `E` can be seen as this kind of `dyn Error`.
pub trait DynView<E, C> {
    fn view(error: &E) -> Option<&Self>;
}

impl<E> DynView<E, Boxed> for dyn Error
where
    Boxed: Causes<E>,
{
    fn view(error: &E) -> Option<&Self> {
        Boxed::first(error)
    }
}

macro_rules! direct_views {
    ($([$($auto:tt)*])*) => {$(
        impl<E: Error + 'static $($auto)*> DynView<E, Direct> for dyn Error $($auto)* {
            fn view(error: &E) -> Option<&Self> {
                Some(error)
            }
        }
    )*};
}

direct_views!([] [+ Send] [+ Sync] [+ Send + Sync]);

pub struct HowToReceive<E, P, C>(PhantomData<(E, P, C)>);

impl<E, C> Rung<0, HowToReceive<E, NoError, C>> {
    pub fn receive(&self) -> Reception<(), Receives<Everything>> {
        by(())
    }
}

impl<E, C> Rung<0, HowToReceive<E, ByValue<E>, C>> {
    pub fn receive(&self) -> Reception<fn(E) -> E, Receives<Everything>> {
        by(|error| error)
    }
}

impl<E, C> Rung<0, HowToReceive<E, ByRef<E>, C>> {
    pub fn receive(&self) -> Reception<Lend<E, E>, Receives<Everything>> {
        by(|subject| Some((Rank::CatchAll, subject.error)))
    }
}

impl<E, P: DynView<E, C> + ?Sized, C> Rung<1, HowToReceive<E, ByRef<P>, C>> {
    pub fn receive(&self) -> Reception<Lend<E, P>, Receives<Everything>> {
        by(|subject| Some((Rank::CatchAll, P::view(subject.error)?)))
    }
}

impl<E: Deref<Target = P>, P: ?Sized, C> Rung<2, HowToReceive<E, ByRef<P>, C>> {
    pub fn receive(&self) -> Reception<Lend<E, P>, Receives<Everything>> {
        by(|subject| Some((Rank::CatchAll, &**subject.error)))
    }
}

impl<E, C: Causes<E>> Rung<3, HowToReceive<E, ByRef<RetryError>, C>> {
    pub fn receive(&self) -> Reception<Lend<E, RetryError>, Receives<RetryError>> {
        by(|subject| find_retry_error::<E, C>(subject).map(|(depth, cause)| (Rank::Type { depth }, cause)))
    }
}

impl<E, P: Error + 'static, C: HasCauses + Causes<E>> Rung<4, HowToReceive<E, ByRef<P>, C>> {
    pub fn receive(&self) -> Reception<Lend<E, P>, Receives<P>> {
        by(|subject| find(C::first(subject.error)).next().map(|(depth, cause)| (Rank::Type { depth }, cause)))
    }
}

impl<E, P: Error, C: HasCauses> Rung<4, HowToReceive<E, ByValue<P>, C>> {
    pub fn receive(&self) -> Reception<fn(E) -> P, CauseByValue<P>> {
        refused()
    }
}

impl<E, P, C> Rung<5, HowToReceive<E, ByValue<P>, C>> {
    pub fn receive(&self) -> Reception<fn(E) -> P, Unreceivable<P>> {
        refused()
    }
}

impl<E, P: ?Sized, C> Rung<5, HowToReceive<E, ByRef<P>, C>> {
    pub fn receive(&self) -> Reception<Lend<E, P>, Unreceivable<P>> {
        refused()
    }
}

/// Holds for a verdict of `Receives`. For the others it fails on a trait that words the reason.
pub trait Accepted<E> {}

impl<E, Errors: ?Sized> Accepted<E> for Receives<Errors> {}
impl<E, P: OwnedCause<E>> Accepted<E> for CauseByValue<P> {}
impl<E, P: PossibleCause<E> + ?Sized> Accepted<E> for Unreceivable<P> {}

#[diagnostic::on_unimplemented(
    message = "a recover function cannot take the cause `{Self}` by value; take `&{Self}`",
    label = "its first parameter is `{Self}`, and the retried function fails with `{E}`",
    note = "a cause stays inside its error, so only `{E}` itself can be taken by value"
)]
pub trait OwnedCause<E> {}

#[diagnostic::on_unimplemented(
    message = "this recover function's first parameter, of `{Self}`, can never receive an error of type `{E}`",
    label = "the first parameter is always the error",
    note = "take `{E}`, a reference to it or to one of its causes, or `&dyn Error`; the arguments come after it"
)]
pub trait PossibleCause<E> {}
