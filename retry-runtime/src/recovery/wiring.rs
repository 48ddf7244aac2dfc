//! Joining one handler to one retried function.

use std::marker::PhantomData;

use super::{
    failed::{Failed, Rank},
    fit::{Immediate, Returns, Start, StartsWith},
    handler::{Filter, Handler, Signature},
    reception::{Accepted, HowToReceive, Param, Receives, Reception},
};
use crate::{
    RetryError,
    ladder::{Rung, ask},
    matching::causes::WhichCauses,
};

/// The types of a retried function: its result, and the arguments that it can pass on.
pub struct Site<T, E, Given>(#[allow(clippy::type_complexity)] PhantomData<fn() -> (T, E, Given)>);

impl<T, E> Failed<T, E> {
    pub fn site<Given>(self, _arguments: &Given) -> (Site<T, E, Given>, Self) {
        (Site(PhantomData), self)
    }
}

/// For `#[enable_retry]`, which has a signature but no values.
pub fn site_of<T, E, Given>(_: PhantomData<(Result<T, E>, Given)>) -> Site<T, E, Given> {
    Site(PhantomData)
}

/// `W` is the way in which the handler returns, which the compiler has yet to infer.
pub struct DoesItFit<T, E, Given, C, Sig, Verdict, W>(PhantomData<(T, E, Given, C, Sig, Verdict, W)>);

#[allow(clippy::unused_self, reason = "`self` carries the types")]
impl<T, E, Given> Site<T, E, Given> {
    pub fn causes(&self) -> Rung<0, WhichCauses<E>> {
        ask()
    }

    pub fn param<C, R, P, A, O, Tm, F, const KEY: u64>(
        &self,
        _: C,
        _: Signature<R, P, A, O, Tm, F, KEY>,
    ) -> Rung<0, HowToReceive<E, P, C>> {
        ask()
    }

    pub fn pair<C, Sig, Way, Verdict, W>(
        &self,
        _: C,
        _: Sig,
        _: &Reception<Way, Verdict>,
    ) -> Rung<0, DoesItFit<T, E, Given, C, Sig, Verdict, W>> {
        ask()
    }
}

/// How to call a handler if it is chosen. `Claim` says which errors it is written for.
pub struct Wiring<T, E, Given, Way, Sig, Rest, Taken, Output, Claim> {
    way: Option<Way>,
    split: fn(Given) -> (Taken, Rest),
    into_result: fn(Output) -> Result<T, E>,
    types: PhantomData<fn() -> (Sig, Claim)>,
}

pub struct Claims<Verdict, const KEY: u64>(PhantomData<Verdict>);
pub struct Unfit;

#[allow(clippy::type_complexity)]
impl<T, E, Given, C, R, P: Param<E>, A, O, Tm, F, const KEY: u64, Verdict, W>
    Rung<0, DoesItFit<T, E, Given, C, Signature<R, P, A, O, Tm, F, KEY>, Verdict, W>>
{
    /// For a handler that must fit. Each bound that fails words its own error.
    #[allow(clippy::needless_pass_by_value, reason = "it takes what its siblings on the other rungs take")]
    pub fn require<Rest>(
        &self,
        mut failed: Failed<T, E>,
        index: usize,
        handler: Handler<R, P, A, O, Tm, F, KEY>,
        reception: Reception<P::Way, Verdict>,
    ) -> (Failed<T, E>, Wiring<T, E, Given, P::Way, Signature<R, P, A, O, Tm, F, KEY>, Rest, A, O, Claims<Verdict, KEY>>)
    where
        Verdict: Accepted<E>,
        Given: StartsWith<A, Rest = Rest>,
        O: Returns<T, E, W>,
        F: Filter<E, C>,
    {
        let by_param = reception.0.and_then(|way| P::rank(way, failed.subject()));
        let by_matchers = handler.filter.map_or(Some(Rank::CatchAll), |filter| Rank::of(filter.test(failed.subject())));
        if let (Some(by_param), Some(by_matchers)) = (by_param, by_matchers) {
            failed.consider(index, by_param.min(by_matchers), handler.words);
        }
        (failed, Wiring { way: reception.0, split: Given::split, into_result: O::into_result, types: PhantomData })
    }
}

#[allow(clippy::type_complexity)]
impl<T, E, Given, C, R, P, A, O, Tm, F, const KEY: u64, Errors: ?Sized, W>
    Rung<0, DoesItFit<T, E, Given, C, Signature<R, P, A, O, Tm, F, KEY>, Receives<Errors>, W>>
where
    P: Param<E>,
    Given: StartsWith<A>,
    O: Returns<T, E, W>,
    F: Filter<E, C>,
{
    pub fn offer(
        &self,
        failed: Failed<T, E>,
        index: usize,
        handler: Handler<R, P, A, O, Tm, F, KEY>,
        reception: Reception<P::Way, Receives<Errors>>,
    ) -> (
        Failed<T, E>,
        Wiring<
            T,
            E,
            Given,
            P::Way,
            Signature<R, P, A, O, Tm, F, KEY>,
            Given::Rest,
            A,
            O,
            Claims<Receives<Errors>, KEY>,
        >,
    ) {
        self.require(failed, index, handler, reception)
    }

    pub fn or<Before>(&self, _: Before) -> FitsOne {
        FitsOne
    }
}

#[allow(clippy::type_complexity)]
impl<T, E, Given, C, R, P: Param<E>, A, O, Tm, F, const KEY: u64, Verdict>
    Rung<1, DoesItFit<T, E, Given, C, Signature<R, P, A, O, Tm, F, KEY>, Verdict, ()>>
{
    /// The handler is never considered, but the code that would call it still needs types.
    pub fn offer(
        &self,
        failed: Failed<T, E>,
        _: usize,
        _: Handler<R, P, A, O, Tm, F, KEY>,
        _: Reception<P::Way, Verdict>,
    ) -> (Failed<T, E>, Wiring<T, E, Given, P::Way, Signature<R, P, A, O, Tm, F, KEY>, (), A, O, Unfit>) {
        (failed, Wiring { way: None, split: |_| never_chosen(), into_result: |_| never_chosen(), types: PhantomData })
    }

    pub fn or<Before>(&self, before: Before) -> Before {
        before
    }
}

fn never_chosen() -> ! {
    unreachable!("a handler that does not fit is never chosen")
}

#[allow(clippy::unused_self, reason = "`self` carries the types")]
impl<T, E, Given, Way: Copy, R, P, A, O, Tm, F, const KEY: u64, Rest, Claim>
    Wiring<T, E, Given, Way, Signature<R, P, A, O, Tm, F, KEY>, Rest, A, O, Claim>
{
    /// The error and the arguments for the handler, and the arguments that must outlive it.
    pub fn deliver(&self, failed: Failed<T, E>, arguments: Given) -> (P::Held, A, Rest)
    where
        P: Param<E, Way = Way>,
    {
        let (error, made): (E, Option<RetryError>) = (failed.error, failed.made);
        let (taken, rest) = (self.split)(arguments);
        (P::hold(self.way.unwrap_or_else(|| never_chosen()), error, made), taken, rest)
    }

    pub fn now<Returned>(&self, returned: Returned) -> O
    where
        Tm: Immediate<Returned, O>,
    {
        Tm::output(returned)
    }

    pub fn start<Returned>(&self, returned: Returned) -> Result<O, Tm::Running>
    where
        Tm: Start<Returned, O>,
    {
        Tm::start(returned)
    }

    pub fn finish(&self, output: O) -> Result<T, E> {
        (self.into_result)(output)
    }

    pub fn claim(&self) -> PhantomData<Claim> {
        PhantomData
    }
}

pub struct AreTheyAlike<First, Second>(PhantomData<(First, Second)>);

pub fn compare<First, Second>(_: PhantomData<First>, _: PhantomData<Second>) -> Rung<0, AreTheyAlike<First, Second>> {
    ask()
}

impl<Errors: ?Sized, const KEY: u64>
    Rung<0, AreTheyAlike<Claims<Receives<Errors>, KEY>, Claims<Receives<Errors>, KEY>>>
{
    pub fn require_distinct(&self)
    where
        Errors: HandledOnce,
    {
    }
}

impl<First, Second> Rung<1, AreTheyAlike<First, Second>> {
    pub fn require_distinct(&self) {}
}

#[diagnostic::on_unimplemented(
    message = "two recover functions are written for the very same errors, so this one could never run",
    label = "remove one, or narrow one with `#[recover(..)]`"
)]
pub trait HandledOnce {}

pub struct FitsOne;
pub struct FitsNone;

#[diagnostic::on_unimplemented(
    message = "this recover function fits no `#[retryable]` function under this `#[enable_retry]`",
    label = "its error, its success type or its arguments differ from each one's",
    note = "to see what differs, name it in `recover = ..` on the function that it is meant for"
)]
pub trait Fits {}

#[diagnostic::do_not_recommend]
impl Fits for FitsOne {}

pub fn require_fit(_: impl Fits) {}
