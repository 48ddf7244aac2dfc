//! A template's settings as the plan of a call.

use std::{any::type_name, marker::PhantomData};

use super::settings::Settings;
use crate::call::{
    needs::{Everything, WaitHistory},
    options::{Options, Plan},
};

/// The plan for any template. `Caller` is a closure of the user's, whose type name gives the default label.
pub struct TemplatePlan<'a, Kind, Caller> {
    settings: &'a Settings<Kind>,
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
/// A sync call that fails twice takes 254 instructions with this plan, and over 1,500 with a [`TemplatePlan`].
pub(super) struct PlainPlan<'a, Kind, Caller>(pub(super) TemplatePlan<'a, Kind, Caller>);

impl<'a, T, Kind, Caller> Plan<'a, T> for PlainPlan<'a, Kind, Caller> {
    type Kind = Kind;
    type Needs = WaitHistory;

    #[inline]
    fn options(&self) -> Options<'a, T, Kind> {
        self.0.options().after_failure_only()
    }
}
