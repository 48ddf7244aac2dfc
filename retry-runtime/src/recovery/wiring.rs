//! Joining one handler to one retried function.

use core::marker::PhantomData;

use super::{
    error_param::{Accepted, ErrorParam, HowToReceive, ParamMatch, Receives},
    failed::{Failed, Rank},
    fit::{AsyncOutput, Returns, StartsWith, SyncOutput},
    handler::{Filter, Handler, Signature},
};
use crate::{
    error::RetryError,
    matching::causes::WhichLookup,
    specialization::{Tier, first_tier},
};

/// The types of a retried function: its result, and the arguments that it can pass on.
pub struct RetriedFn<T, E, Given>(#[allow(clippy::type_complexity)] PhantomData<fn() -> (T, E, Given)>);

impl<T, E> Failed<T, E> {
    pub fn retried_fn<Given>(self, _arguments: &Given) -> (RetriedFn<T, E, Given>, Self) {
        (RetriedFn(PhantomData), self)
    }
}

/// Makes a `RetriedFn` from types alone, for `#[enable_retry]`, which has a signature but no values.
pub fn retried_fn_of<T, E, Given>(_: PhantomData<(Result<T, E>, Given)>) -> RetriedFn<T, E, Given> {
    RetriedFn(PhantomData)
}

/// The question of whether a handler fits a retried function. `Case` picks the impls of [`Returns`] and [`StartsWith`].
pub struct DoesItFit<T, E, Given, C, Sig, Verdict, Case>(PhantomData<(T, E, Given, C, Sig, Verdict, Case)>);

#[allow(clippy::unused_self, reason = "`self` carries the types")]
impl<T, E, Given> RetriedFn<T, E, Given> {
    pub fn causes(&self) -> Tier<0, WhichLookup<E>> {
        first_tier()
    }

    pub fn param<C, R, P, A, O, Y, F, const HASH: u64>(
        &self,
        _: C,
        _: Signature<R, P, A, O, Y, F, HASH>,
    ) -> Tier<0, HowToReceive<E, P, C>> {
        first_tier()
    }

    pub fn pair<C, Sig, Extractor, Verdict, Case>(
        &self,
        _: C,
        _: Sig,
        _: &ParamMatch<Extractor, Verdict>,
    ) -> Tier<0, DoesItFit<T, E, Given, C, Sig, Verdict, Case>> {
        first_tier()
    }
}

/// How to call a handler if it is chosen. `Handled` says which errors it is written for.
pub struct Wiring<T, E, Given, Extractor, Sig, Rest, Taken, Output, Handled> {
    extractor: Option<Extractor>,
    split: fn(Given) -> (Taken, Rest),
    into_result: fn(Output) -> Result<T, E>,
    types: PhantomData<fn() -> (Sig, Handled)>,
}

/// Says which errors a handler is written for: those of its first parameter, and of its matchers.
pub struct Handles<Verdict, const HASH: u64>(PhantomData<Verdict>);
/// Stands for [`Handles`] in a handler that does not fit.
pub struct Unfit;

#[allow(clippy::type_complexity)]
impl<T, E, Given, C, R, P: ErrorParam<E>, A, O, Y, F, const HASH: u64, Verdict, Case, Cases>
    Tier<0, DoesItFit<T, E, Given, C, Signature<R, P, A, O, Y, F, HASH>, Verdict, (Case, Cases)>>
{
    /// Offers the error to a handler that must fit. Each bound that fails has a compile error of its own.
    #[allow(clippy::needless_pass_by_value, reason = "it takes what `offer` takes")]
    pub fn require<Rest>(
        &self,
        mut failed: Failed<T, E>,
        index: usize,
        handler: Handler<R, P, A, O, Y, F, HASH>,
        param_match: ParamMatch<P::Extractor, Verdict>,
    ) -> (
        Failed<T, E>,
        Wiring<T, E, Given, P::Extractor, Signature<R, P, A, O, Y, F, HASH>, Rest, A, O, Handles<Verdict, HASH>>,
    )
    where
        Verdict: Accepted<E>,
        Given: StartsWith<A, Cases, Rest = Rest>,
        O: Returns<T, E, Case>,
        F: Filter<E, C>,
    {
        let by_param = param_match.0.and_then(|extractor| P::rank(extractor, failed.subject()));
        let by_matchers = handler.filter.map_or(Some(Rank::CatchAll), |filter| Rank::of(filter.test(failed.subject())));
        if let (Some(by_param), Some(by_matchers)) = (by_param, by_matchers) {
            failed.consider(index, by_param.min(by_matchers), handler.names, handler.on_stop);
        }
        (
            failed,
            Wiring { extractor: param_match.0, split: Given::split, into_result: O::into_result, types: PhantomData },
        )
    }
}

#[allow(clippy::type_complexity)]
impl<T, E, Given, C, R, P, A, O, Y, F, const HASH: u64, Errors: ?Sized, Case, Cases>
    Tier<0, DoesItFit<T, E, Given, C, Signature<R, P, A, O, Y, F, HASH>, Receives<Errors>, (Case, Cases)>>
where
    P: ErrorParam<E>,
    Given: StartsWith<A, Cases>,
    O: Returns<T, E, Case>,
    F: Filter<E, C>,
{
    /// Offers the error to a handler that need not fit. This tier is reached if it does.
    pub fn offer(
        &self,
        failed: Failed<T, E>,
        index: usize,
        handler: Handler<R, P, A, O, Y, F, HASH>,
        param_match: ParamMatch<P::Extractor, Receives<Errors>>,
    ) -> (
        Failed<T, E>,
        Wiring<
            T,
            E,
            Given,
            P::Extractor,
            Signature<R, P, A, O, Y, F, HASH>,
            Given::Rest,
            A,
            O,
            Handles<Receives<Errors>, HASH>,
        >,
    ) {
        self.require(failed, index, handler, param_match)
    }

    /// The handler fits this function, beside those that were found before.
    pub fn or<Before: FitCount>(&self, before: Before) -> Before::OneMore {
        one_more_fit(before)
    }
}

#[allow(clippy::type_complexity)]
impl<T, E, Given, C, R, P: ErrorParam<E>, A, O, Y, F, const HASH: u64, Verdict>
    Tier<1, DoesItFit<T, E, Given, C, Signature<R, P, A, O, Y, F, HASH>, Verdict, ()>>
{
    /// Passes over a handler that does not fit. The code that would call it still needs types.
    pub fn offer(
        &self,
        failed: Failed<T, E>,
        _: usize,
        _: Handler<R, P, A, O, Y, F, HASH>,
        _: ParamMatch<P::Extractor, Verdict>,
    ) -> (Failed<T, E>, Wiring<T, E, Given, P::Extractor, Signature<R, P, A, O, Y, F, HASH>, (), A, O, Unfit>) {
        (
            failed,
            Wiring { extractor: None, split: |_| never_chosen(), into_result: |_| never_chosen(), types: PhantomData },
        )
    }

    pub fn or<Before>(&self, before: Before) -> Before {
        before
    }
}

fn never_chosen() -> ! {
    unreachable!("a handler that does not fit is never chosen")
}

#[allow(clippy::unused_self, reason = "`self` carries the types")]
impl<T, E, Given, Extractor: Copy, R, P, A, O, Y, F, const HASH: u64, Rest, Handled>
    Wiring<T, E, Given, Extractor, Signature<R, P, A, O, Y, F, HASH>, Rest, A, O, Handled>
{
    /// The error and the arguments for the handler, and the arguments that must outlive it.
    pub fn deliver(&self, failed: Failed<T, E>, arguments: Given) -> (P::Argument, A, Rest)
    where
        P: ErrorParam<E, Extractor = Extractor>,
    {
        let (error, runtime_error): (E, Option<RetryError>) = (failed.error, failed.runtime_error);
        let (taken, rest) = (self.split)(arguments);
        (P::into_argument(self.extractor.unwrap_or_else(|| never_chosen()), error, runtime_error), taken, rest)
    }

    pub fn sync_output<Returned>(&self, returned: Returned) -> O
    where
        Y: SyncOutput<Returned, O>,
    {
        Y::output(returned)
    }

    pub fn async_output<Returned>(&self, returned: Returned) -> Result<O, Y::Running>
    where
        Y: AsyncOutput<Returned, O>,
    {
        Y::async_output(returned)
    }

    pub fn finish(&self, output: O) -> Result<T, E> {
        (self.into_result)(output)
    }

    pub fn handled_errors(&self) -> PhantomData<Handled> {
        PhantomData
    }
}

/// The question of whether two handlers are written for the same errors.
pub struct AreTheyAlike<First, Second>(PhantomData<(First, Second)>);

pub fn compare<First, Second>(_: PhantomData<First>, _: PhantomData<Second>) -> Tier<0, AreTheyAlike<First, Second>> {
    first_tier()
}

impl<Errors: ?Sized, const HASH: u64>
    Tier<0, AreTheyAlike<Handles<Receives<Errors>, HASH>, Handles<Receives<Errors>, HASH>>>
{
    pub fn require_distinct(&self)
    where
        Errors: HandledOnce,
    {
    }
}

impl<First, Second> Tier<1, AreTheyAlike<First, Second>> {
    pub fn require_distinct(&self) {}
}

#[diagnostic::on_unimplemented(
    message = "two recover functions are written for the very same errors, so this one could never run",
    label = "remove one, or narrow one with `#[recover(..)]`"
)]
pub trait HandledOnce {}

#[derive(Clone, Copy, Default)]
pub struct FitsNone;
#[derive(Clone, Copy, Default)]
pub struct FitsOne;
#[derive(Clone, Copy, Default)]
pub struct FitsSeveral;

pub trait FitCount {
    type OneMore: Default;
}

pub fn one_more_fit<Before: FitCount>(_: Before) -> Before::OneMore {
    Before::OneMore::default()
}

impl FitCount for FitsNone {
    type OneMore = FitsOne;
}

impl FitCount for FitsOne {
    type OneMore = FitsSeveral;
}

impl FitCount for FitsSeveral {
    type OneMore = Self;
}

#[diagnostic::on_unimplemented(
    message = "this recover function fits no `#[retryable]` function under this `#[enable_retry]`",
    label = "its error, its success type or its arguments differ from each one's",
    note = "to see what differs, name it in `recover = ..` on the function that it is meant for"
)]
pub trait Fits {}

#[diagnostic::do_not_recommend]
impl Fits for FitsOne {}
#[diagnostic::do_not_recommend]
impl Fits for FitsSeveral {}

pub fn require_fit(_: impl Fits) {}
#[diagnostic::on_unimplemented(
    message = "this recover function fits several `#[retryable]` functions, and may be meant for only one",
    label = "name it in `recover = ..` on each function that it is for"
)]
pub trait FitsAtMostOne {}

#[diagnostic::do_not_recommend]
impl FitsAtMostOne for FitsNone {}
#[diagnostic::do_not_recommend]
impl FitsAtMostOne for FitsOne {}

pub fn require_single_fit(_: impl FitsAtMostOne) {}
