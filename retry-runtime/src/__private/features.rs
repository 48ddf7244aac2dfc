//! Macros that turn a missing feature into a compile error. A macro crate cannot see which features are on.

#[doc(hidden)]
#[macro_export]
#[cfg(feature = "tokio")]
macro_rules! __require_timer {
    ($($refusal:tt)*) => {};
}

#[doc(hidden)]
#[macro_export]
#[cfg(not(feature = "tokio"))]
macro_rules! __require_timer {
    ($($refusal:tt)*) => { $($refusal)* };
}

#[doc(hidden)]
#[macro_export]
#[cfg(feature = "idempotency")]
macro_rules! __require_idempotency {
    ({ $($expansion:tt)* } else { $($refusal:tt)* }) => { { $($expansion)* } };
}

#[doc(hidden)]
#[macro_export]
#[cfg(not(feature = "idempotency"))]
macro_rules! __require_idempotency {
    ({ $($expansion:tt)* } else { $($refusal:tt)* }) => { { $($refusal)* } };
}
