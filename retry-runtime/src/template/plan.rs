//! A template's settings as the plan of a call.

use std::{any::type_name, marker::PhantomData};

use super::settings::Settings;
use crate::call::{
    needs::{Context, Everything, Nothing, WaitHistory},
    options::{Options, Plan},
};

/// The plan for any template. `Caller` is a closure of the user's, whose type name gives the default label.
pub struct TemplatePlan<'a, Kind, Caller> {
    pub(super) settings: &'a Settings<Kind>,
    caller: PhantomData<fn() -> Caller>,
}

impl<'a, Kind, Caller> TemplatePlan<'a, Kind, Caller> {
    #[inline]
    pub(crate) fn new(settings: &'a Settings<Kind>) -> Self {
        Self { settings, caller: PhantomData }
    }
}

impl<'a, T, Kind, Caller> Plan<'a, T> for TemplatePlan<'a, Kind, Caller> {
    type Kind = Kind;
    type Needs = Everything;

    #[inline]
    fn options(&self) -> Options<'a, T, Kind> {
        self.settings.options(type_name::<Caller>())
    }
}

/// The plan for a template that is known to be plain, so that the options it lacks compile to nothing.
///
/// A sync call that fails twice takes 745 instructions with this plan, and 2,630 if a `timeout` calls for a [`TemplatePlan`].
pub(super) struct PlainPlan<'a, Kind, Caller>(pub(super) TemplatePlan<'a, Kind, Caller>);

impl<'a, T, Kind, Caller> Plan<'a, T> for PlainPlan<'a, Kind, Caller> {
    type Kind = Kind;
    type Needs = WaitHistory;

    #[inline]
    fn options(&self) -> Options<'a, T, Kind> {
        self.0.options().after_failure_only()
    }
}

/// The plan for a plain template that retries every error at once. Only there does a retry's own cost show, since no
/// wait hides it.
pub(super) struct ImmediatePlan<'a, Kind, Caller>(pub(super) TemplatePlan<'a, Kind, Caller>);

impl<'a, T, Kind, Caller> Plan<'a, T> for ImmediatePlan<'a, Kind, Caller> {
    type Kind = Kind;
    type Needs = Nothing;

    #[inline]
    fn options(&self) -> Options<'a, T, Kind> {
        Options { backoff: None, rules: None, sleeper: None, ..self.0.options().after_failure_only() }
    }
}

/// The plan for a template that would be plain but for its `hedge` and its budget, once its first attempt has begun.
pub(super) struct HedgedPlan<'a, Kind, Caller>(pub(super) TemplatePlan<'a, Kind, Caller>);

impl<'a, T, Kind, Caller> Plan<'a, T> for HedgedPlan<'a, Kind, Caller> {
    type Kind = Kind;
    type Needs = (WaitHistory, Context);

    #[inline]
    fn options(&self) -> Options<'a, T, Kind> {
        let options = self.0.options();
        Options {
            hedge: options.hedge,
            budget: options.budget,
            first_attempt: Some(()),
            ..options.after_failure_only()
        }
    }
}
