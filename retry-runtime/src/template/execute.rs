//! `execute`: a sync call that has only the template's options.
//!
//! A template is *plain* if it has nothing to do before a first attempt or after its success. Its `Call` is only made
//! once that attempt has failed. `Caller` is the user's closure, whose type name gives the default label.

use std::{fmt::Debug, future::ready};

use super::{
    driver::drive,
    hooks::{NoHooks, blank_assessment},
    live::Live,
    plan::{ImmediatePlan, PlainPlan, TemplatePlan},
};
use crate::{
    call::{BareReport, Call, No, needs::Needs, options::Plan},
    matching::Covers,
    time::poll_once,
};

#[inline]
pub(super) fn blocking<Caller, Kind: Covers<E>, T, E: Debug>(
    live: &Live<Kind>,
    mut operation: impl FnMut() -> Result<T, E>,
) -> Result<T, E> {
    if !live.is_plain() {
        return blocking_in_full::<Caller, _, _, _>(live, operation);
    }
    let plan = TemplatePlan::<_, Caller>::new(live.built());
    operation().or_else(|error| retry_plainly(plan, error, operation))
}

#[cold]
#[inline(never)]
fn retry_plainly<Caller, Kind: Covers<E>, T, E: Debug>(
    plan: TemplatePlan<'_, Kind, Caller>,
    error: E,
    operation: impl FnMut() -> Result<T, E>,
) -> Result<T, E> {
    if plan.settings.is_immediate() {
        retry_after(ImmediatePlan(plan), error, operation)
    } else {
        retry_out_of_line(plan, error, operation)
    }
}

#[inline(never)]
fn retry_out_of_line<Caller, Kind: Covers<E>, T, E: Debug>(
    plan: TemplatePlan<'_, Kind, Caller>,
    error: E,
    operation: impl FnMut() -> Result<T, E>,
) -> Result<T, E> {
    retry_after(PlainPlan(plan), error, operation)
}

/// The rest of a plain, sync call whose first attempt has ended with `error`.
#[inline]
fn retry_after<'a, T, E: Debug>(
    plan: impl Plan<'a, T, Kind: Covers<E>, Needs: Needs<FirstAttempt = No>>,
    error: E,
    mut operation: impl FnMut() -> Result<T, E>,
) -> Result<T, E> {
    let mut call = Call::<_, _, _, _, true>::new(plan);
    let mut outcome = Err(error);
    loop {
        if let BareReport::Done(result) = call.report_and_wait(blank_assessment(), outcome) {
            return result;
        }
        outcome = operation();
    }
}

#[inline(never)]
fn blocking_in_full<Caller, Kind: Covers<E>, T, E: Debug>(
    live: &Live<Kind>,
    mut operation: impl FnMut() -> Result<T, E>,
) -> Result<T, E> {
    let settings = live.current();
    let mut call = Call::<_, _, _, _, true>::new(TemplatePlan::<_, Caller>::new(&settings));
    let result = poll_once(drive(&mut call, NoHooks, |()| ready(operation())));
    call.give_up_as_template(result)
}
