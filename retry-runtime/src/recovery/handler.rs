//! What a `#[recover]` function says about itself.

use std::marker::PhantomData;

use crate::matching::{
    Matches, Subject,
    causes::{Causes, Untyped},
};

/// The types of a recover function. `KEY` is a hash of its matchers, to tell two alike.
pub struct Signature<Receiver, Param, Taken, Output, Timing, Filter, const KEY: u64>(
    #[allow(clippy::type_complexity)] PhantomData<fn() -> (Receiver, Param, Taken, Output, Timing, Filter)>,
);

impl<R, P, A, O, T, F, const KEY: u64> Clone for Signature<R, P, A, O, T, F, KEY> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<R, P, A, O, T, F, const KEY: u64> Copy for Signature<R, P, A, O, T, F, KEY> {}

/// Starts with its types unknown; passing it to the sibling makes the compiler infer them.
pub struct Handler<Receiver, Param, Taken, Output, Timing, Filter, const KEY: u64> {
    pub signature: Signature<Receiver, Param, Taken, Output, Timing, Filter, KEY>,
    pub filter: Option<Filter>,
    /// The words in its matchers, since some errors reach only a handler that names them.
    pub words: &'static [&'static str],
}

impl<R, P, A, O, T, F, const KEY: u64> Handler<R, P, A, O, T, F, KEY> {
    pub fn unknown() -> Self {
        Self { signature: Signature(PhantomData), filter: None, words: &[] }
    }
}

/// The `Receiver` of a function that has none.
pub struct NoReceiver;

/// The `Param` of a function with no parameters.
pub struct NoError;
pub struct ByValue<P>(PhantomData<P>);
pub struct ByRef<P: ?Sized>(PhantomData<P>);

/// The `Timing` of a sync function.
pub struct Now;
/// The `Timing` of an async function.
pub struct Later;

/// The matchers in `#[recover(..)]`.
#[diagnostic::on_unimplemented(
    message = "this recover function is written for another error type than `{E}`",
    label = "give it the retried function's error type"
)]
pub trait Filter<E, C> {
    fn test(&self, subject: Subject<'_, E>) -> Matches;
}

pub enum Unfiltered {}
/// Matchers of a function whose signature names the error type.
pub struct TypedFilter<E>(pub fn(Subject<'_, E>) -> Matches);
pub struct UntypedFilter(pub fn(Subject<'_, Untyped<'_>>) -> Matches);

impl<E, C> Filter<E, C> for Unfiltered {
    fn test(&self, _: Subject<'_, E>) -> Matches {
        match *self {}
    }
}

impl<E, C> Filter<E, C> for TypedFilter<E> {
    fn test(&self, subject: Subject<'_, E>) -> Matches {
        (self.0)(subject)
    }
}

impl<E: 'static, C: Causes<E>> Filter<E, C> for UntypedFilter {
    fn test(&self, subject: Subject<'_, E>) -> Matches {
        let error = Untyped { itself: subject.error, first: C::first(subject.error) };
        (self.0)(Subject { error: &error, made: subject.made })
    }
}

/// Stands in for the siblings of a function that lacks `#[recover]`, to word the error.
pub struct Unmarked;

pub type UnmarkedHandler = Handler<NoReceiver, NoError, (), Unmarked, Now, Unfiltered, 0>;

impl Unmarked {
    pub fn describe(_: &mut UnmarkedHandler) -> Self {
        Self
    }

    pub fn run(_: NoReceiver, (): (), (): ()) -> Self {
        Self
    }
}

#[diagnostic::on_unimplemented(
    message = "this function is listed in `recover`, but it has no `#[recover]` attribute",
    label = "write `#[recover]` above the function that this names"
)]
pub trait Marked {}

#[diagnostic::do_not_recommend]
impl Marked for () {}

pub fn require_marked(_: impl Marked) {}
