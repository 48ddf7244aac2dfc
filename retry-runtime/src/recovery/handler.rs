//! What a `#[recover]` function says about itself.

use core::marker::PhantomData;

use super::context::{No, WantsContext};
use crate::matching::{
    Matches, Subject,
    causes::{CauseLookup, Untyped},
};

/// The types of a recover function. Elsewhere its parameters are shortened to `R, P, A, O, Y, F`.
///
/// `Param` is how it takes the error, and `Taken` is the arguments after that. `HASH` is a hash of its matchers,
/// by which two handlers for the same errors are noticed.
pub struct Signature<Receiver, Param, Taken, Output, Asyncness, Filter, const HASH: u64>(
    #[allow(clippy::type_complexity)] PhantomData<fn() -> (Receiver, Param, Taken, Output, Asyncness, Filter)>,
);

impl<R, P, A, O, Y, F, const HASH: u64> Clone for Signature<R, P, A, O, Y, F, HASH> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<R, P, A, O, Y, F, const HASH: u64> Copy for Signature<R, P, A, O, Y, F, HASH> {}

/// The description of a recover function. The compiler infers its types when it is passed to `describe`.
pub struct Handler<Receiver, Param, Taken, Output, Asyncness, Filter, const HASH: u64> {
    pub signature: Signature<Receiver, Param, Taken, Output, Asyncness, Filter, HASH>,
    pub filter: Option<Filter>,
    /// The identifiers in its matchers, since some errors reach only a handler that names them.
    pub names: &'static [&'static str],
    /// Whether it also runs for a call whose retry `stop` has prevented.
    pub on_stop: bool,
}

impl<R, P, A, O, Y, F, const HASH: u64> Handler<R, P, A, O, Y, F, HASH> {
    pub fn unknown() -> Self {
        Self { signature: Signature(PhantomData), filter: None, names: &[], on_stop: false }
    }
}

/// The `Receiver` of a function that has none.
pub struct NoReceiver;

/// The `Param` of a function with no parameters.
pub struct NoError;
/// The `Param` of a function that takes the error by value.
pub struct ByValue<P>(PhantomData<P>);
/// The `Param` of a function that borrows the error or one of its causes.
pub struct ByRef<P: ?Sized>(PhantomData<P>);

/// The `Asyncness` of a sync function.
pub struct IsSync;
/// The `Asyncness` of an async function.
pub struct IsAsync;

/// The matchers in `#[recover(..)]`.
#[diagnostic::on_unimplemented(
    message = "this recover function is written for another error type than `{E}`",
    label = "give it the retried function's error type"
)]
pub trait Filter<E, C> {
    fn test(&self, subject: Subject<'_, E>) -> Matches;
}

/// The `Filter` of a function with no matchers.
pub enum Unfiltered {}
/// The `Filter` of a function whose signature names the error type.
pub struct TypedFilter<E>(pub fn(Subject<'_, E>) -> Matches);
/// The `Filter` of a function whose signature does not name the error type.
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

impl<E: 'static, C: CauseLookup<E>> Filter<E, C> for UntypedFilter {
    fn test(&self, subject: Subject<'_, E>) -> Matches {
        let error = Untyped { itself: subject.error, first: C::first(subject.error) };
        (self.0)(Subject { error: &error, runtime_error: subject.runtime_error })
    }
}

/// Stands in for the siblings of a function that lacks `#[recover]`, so that the compile error can say so.
#[derive(Clone, Copy)]
pub struct Unmarked;

pub type UnmarkedHandler = Handler<NoReceiver, NoError, (), Unmarked, IsSync, Unfiltered, 0>;

impl Unmarked {
    pub fn describe(_: &mut UnmarkedHandler) -> Self {
        Self
    }

    pub fn run(_: NoReceiver, (): (), (): (), (): ()) -> Self {
        Self
    }
}

#[diagnostic::on_unimplemented(
    message = "this function is listed in `recover`, but it has no `#[recover]` attribute",
    label = "write `#[recover]` above the function that this names"
)]
pub trait Marked {}

#[diagnostic::do_not_recommend]
impl<Wants: WantsContext> Marked for Wants {}

#[diagnostic::do_not_recommend]
impl<Wants> Marked for Paired<Wants> {}

/// What `describe` returns if `#[enable_retry]` has given the function to one in its block, since nothing there names it.
#[derive(Clone, Copy)]
pub struct Paired<Wants>(pub Wants);

#[diagnostic::on_unimplemented(
    message = "`#[enable_retry]` cannot see that this recover function is named here, and has given it to another function",
    label = "name it in that one's `recover` too, or move it out of that block if it is only for this one"
)]
pub trait Unpaired {}

#[diagnostic::do_not_recommend]
impl<Wants: WantsContext> Unpaired for Wants {}

#[diagnostic::do_not_recommend]
impl Unpaired for Unmarked {}

/// What `describe` returns.
pub trait Described: Copy {
    type Wants: WantsContext;

    fn wants_context(self) -> Self::Wants;

    /// Gives `retried_fn` back. If rustc cannot find the recover function, it then asks nothing more about the two.
    #[inline]
    fn if_described<R>(self, retried_fn: &R) -> &R {
        retried_fn
    }
}

impl<Wants: WantsContext> Described for Wants {
    type Wants = Self;

    #[inline]
    fn wants_context(self) -> Self {
        self
    }
}

impl<Wants: WantsContext> Described for Paired<Wants> {
    type Wants = Wants;

    #[inline]
    fn wants_context(self) -> Wants {
        self.0
    }
}

impl Described for Unmarked {
    type Wants = No;

    fn wants_context(self) -> No {
        No
    }
}

pub fn require_marked(_: impl Marked) {}

pub fn require_unpaired(_: impl Unpaired) {}
