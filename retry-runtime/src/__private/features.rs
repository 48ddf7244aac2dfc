//! Macros that depend on the features or the target, which a macro crate cannot see. Most refuse what a build lacks.

// `require_timer!` is given a refusal, or nothing, for each kind of target that lacks a timer. It picks this build's.

#[doc(hidden)]
#[macro_export]
#[cfg(not(feature = "std"))]
macro_rules! __require_timer {
    ({ $($without_std:tt)* } $without_tokio:tt $without_wasm:tt $blocking:tt) => { $($without_std)* };
}

#[doc(hidden)]
#[macro_export]
#[cfg(all(
    feature = "std",
    not(any(feature = "tokio", feature = "wasm", all(target_family = "wasm", target_os = "unknown")))
))]
macro_rules! __require_timer {
    ($without_std:tt { $($without_tokio:tt)* } $without_wasm:tt $blocking:tt) => { $($without_tokio)* };
}

#[doc(hidden)]
#[macro_export]
#[cfg(all(feature = "wasm", target_family = "wasm", target_os = "unknown"))]
macro_rules! __require_timer {
    ($without_std:tt $without_tokio:tt $without_wasm:tt { $($blocking:tt)* }) => { $($blocking)* };
}

#[doc(hidden)]
#[macro_export]
#[cfg(all(feature = "std", not(feature = "wasm"), target_family = "wasm", target_os = "unknown"))]
macro_rules! __require_timer {
    ($without_std:tt $without_tokio:tt { $($without_wasm:tt)* } { $($blocking:tt)* }) => {
        $($without_wasm)* $($blocking)*
    };
}

#[doc(hidden)]
#[macro_export]
#[cfg(all(any(feature = "tokio", feature = "wasm"), not(all(target_family = "wasm", target_os = "unknown"))))]
macro_rules! __require_timer {
    ($($refusals:tt)*) => {};
}

#[doc(hidden)]
#[macro_export]
#[cfg(feature = "std")]
macro_rules! __require_std {
    ({ $($expansion:tt)* } else { $($refusal:tt)* }) => { { $($expansion)* } };
}

#[doc(hidden)]
#[macro_export]
#[cfg(not(feature = "std"))]
macro_rules! __require_std {
    ({ $($expansion:tt)* } else { $($refusal:tt)* }) => { { $($refusal)* } };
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

#[doc(hidden)]
#[macro_export]
#[cfg(feature = "stream")]
macro_rules! __require_stream {
    ({ $($expansion:tt)* } else { $($refusal:tt)* }) => { { $($expansion)* } };
}

#[doc(hidden)]
#[macro_export]
#[cfg(not(feature = "stream"))]
macro_rules! __require_stream {
    ({ $($expansion:tt)* } else { $($refusal:tt)* }) => { { $($refusal)* } };
}

// As `require_std!`, among items.

#[doc(hidden)]
#[macro_export]
#[cfg(feature = "std")]
macro_rules! __if_std {
    ({ $($items:tt)* } else $refusal:tt) => { $($items)* };
}

#[doc(hidden)]
#[macro_export]
#[cfg(not(feature = "std"))]
macro_rules! __if_std {
    ($items:tt else { $($refusal:tt)* }) => { $($refusal)* };
}
