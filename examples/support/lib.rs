//! What the examples share.

#![allow(clippy::missing_panics_doc, clippy::must_use_candidate, clippy::new_without_default)]

#[cfg(feature = "full")]
pub mod long_tail;
mod narrator;

pub use self::narrator::Narrator;
