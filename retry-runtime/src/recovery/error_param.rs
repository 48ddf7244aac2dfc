//! How a handler's first parameter receives an error of type `E`.

use core::{error::Error, marker::PhantomData, ops::Deref};

use super::{
    failed::Rank,
    handler::{ByRef, ByValue, NoError},
};
use crate::{
    error::RetryError,
    matching::{
        Subject,
        causes::{Boxed, CauseLookup, Direct, HasCauses, find, find_retry_error},
    },
    specialization::Tier,
};

/// Finds the `P` in an error, and says how closely it matches.
type FindCause<E, P> = for<'a> fn(Subject<'a, E>) -> Option<(Rank, &'a P)>;

/// The error, kept for a handler that borrows it or one of its causes.
pub struct BorrowedCause<E, P: ?Sized> {
    error: E,
    runtime_error: Option<RetryError>,
    find_cause: FindCause<E, P>,
}

impl<E, P: ?Sized> BorrowedCause<E, P> {
    pub fn get(&self) -> &P {
        let found = (self.find_cause)(Subject { error: &self.error, runtime_error: self.runtime_error.as_ref() });
        found.expect("the handler was chosen because the error has this cause").1
    }
}

/// One kind of first parameter that a handler can have.
pub trait ErrorParam<E> {
    /// What the sibling `run` is given for this parameter.
    type Argument;
    /// The function that gets the parameter's value out of an error.
    type Extractor: Copy;

    fn rank(extractor: Self::Extractor, subject: Subject<'_, E>) -> Option<Rank>;
    fn into_argument(extractor: Self::Extractor, error: E, runtime_error: Option<RetryError>) -> Self::Argument;
}

impl<E> ErrorParam<E> for NoError {
    type Argument = ();
    type Extractor = ();

    fn rank((): (), _: Subject<'_, E>) -> Option<Rank> {
        Some(Rank::CatchAll)
    }

    fn into_argument((): (), _: E, _: Option<RetryError>) {}
}

impl<E, P> ErrorParam<E> for ByValue<P> {
    type Argument = P;
    type Extractor = fn(E) -> P;

    fn rank(_: Self::Extractor, _: Subject<'_, E>) -> Option<Rank> {
        Some(Rank::CatchAll)
    }

    fn into_argument(pass: Self::Extractor, error: E, _: Option<RetryError>) -> P {
        pass(error)
    }
}

impl<E, P: ?Sized> ErrorParam<E> for ByRef<P> {
    type Argument = BorrowedCause<E, P>;
    type Extractor = FindCause<E, P>;

    fn rank(find_cause: Self::Extractor, subject: Subject<'_, E>) -> Option<Rank> {
        find_cause(subject).map(|(rank, _)| rank)
    }

    fn into_argument(find_cause: Self::Extractor, error: E, runtime_error: Option<RetryError>) -> Self::Argument {
        BorrowedCause { error, runtime_error, find_cause }
    }
}

/// The answer to [`HowToReceive`]: an extractor if the parameter fits, and a `Verdict` that says so as a type.
pub struct ParamMatch<Extractor, Verdict>(pub(super) Option<Extractor>, PhantomData<fn() -> Verdict>);

/// The verdict on a parameter that fits. `Errors` is the type that it looks for, or [`AllErrors`].
pub struct Receives<Errors: ?Sized>(PhantomData<Errors>);
pub struct AllErrors;
/// The verdict on a parameter that would move a cause out of its error.
pub struct CauseByValue<P>(PhantomData<P>);
/// The verdict on a parameter whose type can be nowhere in the error.
pub struct Unreceivable<P: ?Sized>(PhantomData<P>);

fn accept<Extractor, Verdict>(extractor: Extractor) -> ParamMatch<Extractor, Verdict> {
    ParamMatch(Some(extractor), PhantomData)
}

fn refuse<Extractor, Verdict>() -> ParamMatch<Extractor, Verdict> {
    ParamMatch(None, PhantomData)
}

/// Whether an `E` can be seen as this kind of `dyn Error`.
pub trait DynView<E, C> {
    fn view(error: &E) -> Option<&Self>;
}

impl<E> DynView<E, Boxed> for dyn Error
where
    Boxed: CauseLookup<E>,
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

/// The question of how a parameter `P` can receive an `E`. `C` is the `CauseLookup` for `E`.
pub struct HowToReceive<E, P, C>(PhantomData<(E, P, C)>);

impl<E, C> Tier<0, HowToReceive<E, NoError, C>> {
    pub fn receive(&self) -> ParamMatch<(), Receives<AllErrors>> {
        accept(())
    }
}

impl<E, C> Tier<0, HowToReceive<E, ByValue<E>, C>> {
    pub fn receive(&self) -> ParamMatch<fn(E) -> E, Receives<AllErrors>> {
        accept(|error| error)
    }
}

impl<E, C> Tier<0, HowToReceive<E, ByRef<E>, C>> {
    pub fn receive(&self) -> ParamMatch<FindCause<E, E>, Receives<AllErrors>> {
        accept(|subject| Some((Rank::CatchAll, subject.error)))
    }
}

impl<E, P: DynView<E, C> + ?Sized, C> Tier<1, HowToReceive<E, ByRef<P>, C>> {
    pub fn receive(&self) -> ParamMatch<FindCause<E, P>, Receives<AllErrors>> {
        accept(|subject| Some((Rank::CatchAll, P::view(subject.error)?)))
    }
}

impl<E: Deref<Target = P>, P: ?Sized, C> Tier<2, HowToReceive<E, ByRef<P>, C>> {
    pub fn receive(&self) -> ParamMatch<FindCause<E, P>, Receives<AllErrors>> {
        accept(|subject| Some((Rank::CatchAll, &**subject.error)))
    }
}

impl<E, C: CauseLookup<E>> Tier<3, HowToReceive<E, ByRef<RetryError>, C>> {
    pub fn receive(&self) -> ParamMatch<FindCause<E, RetryError>, Receives<RetryError>> {
        accept(|subject| find_retry_error::<E, C>(subject).map(|(depth, cause)| (Rank::Type { depth }, cause)))
    }
}

impl<E, P: Error + 'static, C: HasCauses + CauseLookup<E>> Tier<4, HowToReceive<E, ByRef<P>, C>> {
    pub fn receive(&self) -> ParamMatch<FindCause<E, P>, Receives<P>> {
        accept(|subject| find(C::first(subject.error)).next().map(|(depth, cause)| (Rank::Type { depth }, cause)))
    }
}

impl<E, P: Error, C: HasCauses> Tier<4, HowToReceive<E, ByValue<P>, C>> {
    pub fn receive(&self) -> ParamMatch<fn(E) -> P, CauseByValue<P>> {
        refuse()
    }
}

impl<E, P, C> Tier<5, HowToReceive<E, ByValue<P>, C>> {
    pub fn receive(&self) -> ParamMatch<fn(E) -> P, Unreceivable<P>> {
        refuse()
    }
}

impl<E, P: ?Sized, C> Tier<5, HowToReceive<E, ByRef<P>, C>> {
    pub fn receive(&self) -> ParamMatch<FindCause<E, P>, Unreceivable<P>> {
        refuse()
    }
}

/// Holds for a verdict of `Receives`. For the others it fails on a trait whose error message gives the reason.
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
