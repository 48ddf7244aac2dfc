//! Wiring `#[recover]` functions to retried ones, in the type system.
//!
//! The two macros never see each other's tokens. So `#[recover]` emits two hidden functions, its *siblings*:
//! `describe` fills in a [`Handler`](handler::Handler), whose type describes the function, and `run` calls it.
//! The retried function then asks the compiler whether the handler fits, and how.

pub(crate) mod context;
pub(crate) mod error_param;
pub(crate) mod failed;
pub(crate) mod fit;
pub(crate) mod handler;
pub(crate) mod wiring;
