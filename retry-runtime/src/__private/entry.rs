//! What an expansion calls to set up its `Call`.

use core::{any::type_name, time::Duration};

#[cfg(feature = "std")]
use crate::template::{Current, RetryTemplate};
use crate::{backoff::Backoff, observe::RetryContext};

/// The `caller` option, from a closure in the retried function. Its type name gives the default label.
#[inline]
pub const fn caller<F: Copy>(_: F) -> fn() -> &'static str {
    type_name::<F>
}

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

/// The settings that a call through `template` keeps, whatever is reloaded meanwhile.
#[cfg(feature = "std")]
#[inline]
pub fn settings_of<Kind>(template: &RetryTemplate<Kind>) -> Current<'_, Kind> {
    template.live.current()
}

/// The path of the retried function, from the name of an empty `fn __retry_place` that its expansion declares.
/// Unlike a closure's name, it is the same for all generic forms.
pub fn path_of<Place>(_: Place) -> &'static str {
    type_name::<Place>().trim_end_matches("::__retry_place").trim_end_matches("::{{closure}}")
}

/// The path of the retried function with its generic arguments, from a closure that its expansion declares.
#[cfg(feature = "idempotency")]
pub fn path_of_form<Closure>(_: Closure) -> &'static str {
    type_name::<Closure>().trim_end_matches("::{{closure}}")
}

/// Gives `context` a type in a function whose attribute has been refused.
pub fn unexpanded_context() -> &'static RetryContext {
    unreachable!("the macro's error does not let this compile")
}

/// Shows lints a move that the body made before it was rewritten. It stands in an `if false`.
pub fn consume<T>(_: T) -> ! {
    unreachable!("the call is never made")
}
