//! A call that has only its template's options. `Caller` is the user's closure, whose type name gives the default label.

use std::{any::type_name, fmt::Debug, pin::pin};

use super::{attempts, hooks::CallHooks, live::Live};
use crate::{
    call::{Attempt, Call, Options, Round},
    matching::Covers,
};

pub(super) async fn execute<Caller, Kind: Covers<E>, T, E: Debug, Body: Future<Output = Result<T, E>>>(
    live: &Live<Kind>,
    is_blocking: bool,
    mut operation: impl FnMut() -> Body,
) -> Result<T, E> {
    let template = live.current();
    let listeners = template.listeners(&[]);
    let options =
        Options { caller: type_name::<Caller>, is_blocking, runs_rounds: true, ..template.options(&listeners) };
    let mut call = Call::new(&options);
    // A sync operation does all its work here, and an async one may do some.
    let mut start = |_: &mut Call<'_>, attempt: &mut Attempt<'_>| attempt.run(&mut operation);
    let result = {
        let (mut round, mut hooks) = (pin!(Round::default()), CallHooks::default());
        attempts::run(&mut call, &template, &mut hooks, |call, cx| round.as_mut().poll_next(call, &mut start, cx)).await
    };
    template.give_up(&mut call, result)
}
