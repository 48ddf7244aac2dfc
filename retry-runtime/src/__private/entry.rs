//! What an expansion calls to set up its `Call`.

use core::{any::type_name, time::Duration};

use crate::{backoff::Backoff, call::BareCall, observe::RetryContext};
#[cfg(feature = "std")]
use crate::{
    observe::{Inheriting, RetryListener},
    template::{Current, RetryTemplate, TemplatePlan},
};

#[inline]
pub const fn duration(seconds: u64, nanos: u32) -> Duration {
    Duration::new(seconds, nanos)
}

/// A backoff from Spring's four settings. Times are in nanoseconds, and a `max_delay` of 0 is unset.
#[inline]
pub const fn backoff(delay: u64, max_delay: u64, multiplier: f64, random: bool) -> Backoff {
    let backoff = Backoff::fixed().delay(Duration::from_nanos(delay)).multiplier(multiplier).random(random);
    if max_delay == 0 { backoff } else { backoff.max_delay(Duration::from_nanos(max_delay)) }
}

/// The same, as a function with no size. A constant parameter cannot be a float.
#[inline]
pub const fn backoff_of<const DELAY: u64, const MAX_DELAY: u64, const MULTIPLIER_BITS: u64, const RANDOM: bool>()
-> Backoff {
    backoff(DELAY, MAX_DELAY, f64::from_bits(MULTIPLIER_BITS), RANDOM)
}

/// These two spare rustc a constant argument and the search for a method, which cuts the compile-time benchmark by 2%.
#[inline]
pub fn bare_sync_call<const ATTEMPTS: u32, F>(backoff: F) -> BareCall<ATTEMPTS, true, F> {
    BareCall::new(backoff)
}

#[inline]
pub fn bare_async_call<const ATTEMPTS: u32, F>(backoff: F) -> BareCall<ATTEMPTS, false, F> {
    BareCall::new(backoff)
}

/// The settings that a call through `template` keeps, whatever is reloaded meanwhile.
#[cfg(feature = "std")]
#[inline]
pub fn settings_of<Kind>(template: &RetryTemplate<Kind>) -> Current<'_, Kind> {
    template.live.current()
}

/// The listeners for `listeners = [.., own]` beside a template.
#[cfg(feature = "std")]
#[inline]
pub fn inheriting<'a, Kind>(template: &'a Current<'_, Kind>, own: &'a [&'a dyn RetryListener]) -> Inheriting<'a> {
    Inheriting { owned: &template.listeners, borrowed: own }
}

/// The base of the plan for `template = ..`. The closure is there because its type name gives the default label.
#[cfg(feature = "std")]
#[inline]
pub fn template_plan<'a, Kind, Caller>(template: &'a Current<'_, Kind>, _: Caller) -> TemplatePlan<'a, Kind, Caller> {
    TemplatePlan::new(template)
}

/// The path of the retried function, from the name of an empty `fn __retry_place` that its expansion declares.
/// Unlike a closure's name, it is the same for all generic forms.
pub fn path_of<Place>(_: Place) -> &'static str {
    type_name::<Place>().trim_end_matches("::__retry_place").trim_end_matches("::{{closure}}")
}

/// Gives `context` a type in a function whose attribute has been refused.
pub fn unexpanded_context() -> &'static RetryContext {
    unreachable!("the macro's error does not let this compile")
}

/// Shows lints a move that the body made before it was rewritten. It stands in an `if false`.
pub fn consume<T>(_: T) -> ! {
    unreachable!("the call is never made")
}
