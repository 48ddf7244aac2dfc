//! The options of `retry-runtime`, and what makes their values valid.
//!
//! The attribute, templates and config files all read this crate, so they cannot disagree. It is outside semver: depend on
//! `retry-runtime` instead.

#![no_std]
#![allow(clippy::missing_errors_doc, clippy::must_use_candidate, reason = "only our own crates call it")]

extern crate alloc;

mod checks;
#[cfg(feature = "durations")]
pub mod durations;
mod limits;
mod row;
mod table;

pub use self::{
    checks::*,
    limits::Limits,
    row::{Conflict, Inheritance, Requires, Row},
    table::{EFFECT_NOT_STATED, JOB_EFFECT_NOT_STATED, ROWS, conflicts, row_named},
};
