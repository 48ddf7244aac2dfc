//! What the runtime asks of the system that it runs on. Each file answers for one kind of target.

#[cfg(not(feature = "std"))]
mod bare;
#[cfg(all(feature = "wasm", target_family = "wasm", target_os = "unknown"))]
mod browser;
#[cfg(all(feature = "std", not(all(feature = "wasm", target_family = "wasm", target_os = "unknown"))))]
mod native;

#[cfg(feature = "std")]
pub(crate) use std::thread::panicking as is_panicking;

#[cfg(not(feature = "std"))]
pub(crate) use self::bare::*;
#[cfg(all(feature = "wasm", target_family = "wasm", target_os = "unknown"))]
pub(crate) use self::browser::*;
#[cfg(all(feature = "std", not(all(feature = "wasm", target_family = "wasm", target_os = "unknown"))))]
pub(crate) use self::native::*;

/// Whether sync code can wait. In a browser, no timer fires until that code has returned.
pub(crate) const CAN_BLOCK: bool = !cfg!(all(feature = "std", target_family = "wasm", target_os = "unknown"));

#[cfg(feature = "std")]
pub(crate) fn power(base: f64, exponent: f64) -> f64 {
    base.powf(exponent)
}
