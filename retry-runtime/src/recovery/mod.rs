//! Wiring `#[recover]` functions to retried ones, in the type system.
//!
//! The two macros never see each other's tokens. So `#[recover]` emits two hidden siblings: one
//! fills in a [`Handler`](handler::Handler), whose type describes the function, and one calls it.
//! The retried function then asks the compiler whether the handler fits, and how.

pub(crate) mod failed;
pub(crate) mod fit;
pub(crate) mod handler;
pub(crate) mod reception;
pub(crate) mod wiring;
