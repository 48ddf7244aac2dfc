//! The parts of a handler's signature that must fit the retried function's. Each trait words its compile error.

use alloc::{boxed::Box, rc::Rc, sync::Arc};
use core::{future::Pending, ops::Deref, pin::Pin};

use super::handler::{IsAsync, IsSync, NoReceiver, Unmarked};
use crate::specialization::Case;

/// Holds if this list of arguments starts with the list `Taken`. Lists are nested pairs: `(a, (b, ()))`.
#[diagnostic::on_unimplemented(
    message = "this recover function takes more arguments than the retried function has",
    label = "after the error, take the first few of the retried function's arguments, in order"
)]
pub trait StartsWith<Taken, Cases> {
    type Rest;

    fn split(self) -> (Taken, Self::Rest);
}

impl<Given> StartsWith<(), ()> for Given {
    type Rest = Self;

    fn split(self) -> ((), Self) {
        ((), self)
    }
}

impl<A: SameArgument<B, C>, B, C, Given: StartsWith<Taken, Cases>, Taken, Cases> StartsWith<(B, Taken), (C, Cases)>
    for (A, Given)
{
    type Rest = Given::Rest;

    fn split(self) -> ((B, Taken), Self::Rest) {
        let (taken, rest) = self.1.split();
        ((self.0.pass(), taken), rest)
    }
}

#[diagnostic::on_unimplemented(
    message = "this recover function takes `{Taken}` where the retried function's argument is `{Self}`",
    label = "after the error, take the first few of the retried function's arguments, with the same types"
)]
pub trait SameArgument<Taken, Case> {
    fn pass(self) -> Taken;
}

impl<A> SameArgument<A, Case<0>> for A {
    fn pass(self) -> A {
        self
    }
}

/// Stands for an argument whose pattern drops part of it, or that never enters the async block.
pub struct DestructuredOrUsedUp;

/// Holds if a handler may return this type: `T`, or `Result<T, E>`.
#[diagnostic::on_unimplemented(
    message = "this recover function returns `{Self}`, but the retried function returns `Result<{T}, {E}>`",
    label = "return `{T}` or `Result<{T}, {E}>`"
)]
pub trait Returns<T, E, Case> {
    fn into_result(self) -> Result<T, E>;
}

#[diagnostic::do_not_recommend]
impl<T, E> Returns<T, E, Case<0>> for Result<T, E> {
    fn into_result(self) -> Self {
        self
    }
}

#[diagnostic::do_not_recommend]
impl<T, E> Returns<T, E, Case<1>> for T {
    fn into_result(self) -> Result<T, E> {
        Ok(self)
    }
}

#[diagnostic::do_not_recommend]
impl<T, E> Returns<T, E, Case<2>> for Unmarked {
    fn into_result(self) -> Result<T, E> {
        unreachable!("`require_marked` does not let this compile")
    }
}

/// Stands for the receiver of a retried function that has no `self`.
pub struct NoSelf;

/// Holds if a retried function with this receiver can call a handler whose receiver is `Taken`.
#[diagnostic::on_unimplemented(
    message = "this recover function takes its receiver as `{Taken}`, which the retried function cannot give",
    label = "take the same receiver as the retried function, `&self`, or none"
)]
pub trait ProvidesReceiver<'a, Taken, Case>: Sized {
    fn provide(receiver: &'a mut Option<Self>) -> Option<Taken>;
}

pub fn provide_receiver<'a, Given: ProvidesReceiver<'a, Taken, C>, Taken, C>(receiver: &'a mut Option<Given>) -> Taken {
    Given::provide(receiver).expect("only one handler runs")
}

macro_rules! receivers {
    ($($case:literal: [$($generics:tt)*] $given:ty => $taken:ty, $provide:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<'a, $($generics)*> ProvidesReceiver<'a, $taken, Case<$case>> for $given {
            fn provide(receiver: &'a mut Option<Self>) -> Option<$taken> {
                let provide: fn(&'a mut Option<Self>) -> Option<$taken> = $provide;
                provide(receiver)
            }
        }
    )*};
}

receivers! {
    0: [S] S => NoReceiver, |_| Some(NoReceiver);
    1: [S] S => S, Option::take;
    2: ['s, S: ?Sized] &'s mut S => &'s S, |receiver| receiver.take().map(|unique| &*unique);
    3: [S: 'a] S => &'a S, |receiver| receiver.as_ref();
    4: [S: 'a] S => &'a mut S, Option::as_mut;
    5: [S: ?Sized + 'a] Box<S> => &'a S, |receiver| receiver.as_deref();
    6: [S: ?Sized + 'a] Rc<S> => &'a S, |receiver| receiver.as_deref();
    7: [S: ?Sized + 'a] Arc<S> => &'a S, |receiver| receiver.as_deref();
    8: ['s, S: ?Sized] &'s Arc<S> => &'s S, |receiver| receiver.take().map(|shared| &**shared);
    9: [S: ?Sized + 'a, P: Deref<Target = S> + 'a] Pin<P> => &'a S, |receiver| receiver.as_deref();
}

/// Gives a sync function its handler's output. Only a sync handler has one to give.
#[diagnostic::on_unimplemented(
    message = "an async recover function cannot serve a sync function",
    label = "make this one sync, or the retried function async"
)]
pub trait SyncOutput<Returned, Output> {
    fn output(returned: Returned) -> Output;
}

#[diagnostic::do_not_recommend]
impl<Output> SyncOutput<Output, Output> for IsSync {
    fn output(returned: Output) -> Output {
        returned
    }
}

/// Gives an async function its handler's output, or the future to await for it.
///
/// A sync handler is not awaited, so that its output need not be `Send`.
pub trait AsyncOutput<Returned, Output> {
    type Running: Future<Output = Output>;

    fn async_output(returned: Returned) -> Result<Output, Self::Running>;
}

impl<Output> AsyncOutput<Output, Output> for IsSync {
    type Running = Pending<Output>;

    fn async_output(returned: Output) -> Result<Output, Self::Running> {
        Ok(returned)
    }
}

impl<Running: Future> AsyncOutput<Running, Running::Output> for IsAsync {
    type Running = Running;

    fn async_output(returned: Running) -> Result<Running::Output, Running> {
        Err(returned)
    }
}
