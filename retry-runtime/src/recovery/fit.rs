//! The parts of a handler's signature that must fit the retried function's, each with its error.

use std::{future::Pending, ops::Deref, pin::Pin, rc::Rc, sync::Arc};

use super::handler::{Later, NoReceiver, Now, Unmarked};

/// Argument lists are nested pairs: `(a, (b, ()))`.
#[diagnostic::on_unimplemented(
    message = "this recover function takes more arguments than the retried function has",
    label = "after the error, take the first few of the retried function's arguments, in order"
)]
pub trait StartsWith<Taken> {
    type Rest;

    fn split(self) -> (Taken, Self::Rest);
}

impl<Given> StartsWith<()> for Given {
    type Rest = Self;

    fn split(self) -> ((), Self) {
        ((), self)
    }
}

impl<A: SameArgument<B>, B, Given: StartsWith<Taken>, Taken> StartsWith<(B, Taken)> for (A, Given) {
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
pub trait SameArgument<Taken> {
    fn pass(self) -> Taken;
}

impl<A> SameArgument<A> for A {
    fn pass(self) -> A {
        self
    }
}

/// Stands for an argument whose pattern drops part of it, or that never enters the async block.
pub struct DestructuredOrUsedUp;

/// `Way` only keeps the impls apart; the compiler infers it.
#[diagnostic::on_unimplemented(
    message = "this recover function returns `{Self}`, but the retried function returns `Result<{T}, {E}>`",
    label = "return `{T}` or `Result<{T}, {E}>`"
)]
pub trait Returns<T, E, Way> {
    fn into_result(self) -> Result<T, E>;
}

pub struct Way<const N: u8>;

#[diagnostic::do_not_recommend]
impl<T, E> Returns<T, E, Way<0>> for Result<T, E> {
    fn into_result(self) -> Self {
        self
    }
}

#[diagnostic::do_not_recommend]
impl<T, E> Returns<T, E, Way<1>> for T {
    fn into_result(self) -> Result<T, E> {
        Ok(self)
    }
}

#[diagnostic::do_not_recommend]
impl<T, E> Returns<T, E, Way<2>> for Unmarked {
    fn into_result(self) -> Result<T, E> {
        unreachable!("`require_marked` does not let this compile")
    }
}

/// What a retried function without `self` has to offer.
pub struct NoSelf;

#[diagnostic::on_unimplemented(
    message = "this recover function takes its receiver as `{Taken}`, which the retried function cannot give",
    label = "take the same receiver as the retried function, `&self`, or none"
)]
pub trait Serves<'a, Taken, Way>: Sized {
    fn serve(receiver: &'a mut Option<Self>) -> Option<Taken>;
}

pub fn serve<'a, Given: Serves<'a, Taken, W>, Taken, W>(receiver: &'a mut Option<Given>) -> Taken {
    Given::serve(receiver).expect("only one handler runs")
}

macro_rules! receivers {
    ($($way:literal: [$($generics:tt)*] $given:ty => $taken:ty, $serve:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<'a, $($generics)*> Serves<'a, $taken, Way<$way>> for $given {
            fn serve(receiver: &'a mut Option<Self>) -> Option<$taken> {
                let serve: fn(&'a mut Option<Self>) -> Option<$taken> = $serve;
                serve(receiver)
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

/// How a sync function gets the result of what a handler's sibling returned.
#[diagnostic::on_unimplemented(
    message = "an async recover function cannot serve a sync function",
    label = "make this one sync, or the retried function async"
)]
pub trait Immediate<Returned, Output> {
    fn output(returned: Returned) -> Output;
}

#[diagnostic::do_not_recommend]
impl<Output> Immediate<Output, Output> for Now {
    fn output(returned: Output) -> Output {
        returned
    }
}

/// How an async function does. A sync handler is not awaited, so that it costs no `Send`.
pub trait Start<Returned, Output> {
    type Running: Future<Output = Output>;

    fn start(returned: Returned) -> Result<Output, Self::Running>;
}

impl<Output> Start<Output, Output> for Now {
    type Running = Pending<Output>;

    fn start(returned: Output) -> Result<Output, Self::Running> {
        Ok(returned)
    }
}

impl<Running: Future> Start<Running, Running::Output> for Later {
    type Running = Running;

    fn start(returned: Running) -> Result<Running::Output, Running> {
        Err(returned)
    }
}
