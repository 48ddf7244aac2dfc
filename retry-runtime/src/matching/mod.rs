//! Matching an error and its causes.

pub(crate) mod causes;
mod matcher;
mod matches;
mod rules;
pub(crate) mod search;

pub use self::{
    matcher::{Matcher, new_matcher},
    matches::{Matches, Subject},
    rules::{AnyError, Covers, ErrorRules},
};
pub(crate) use self::{matches::is_retryable, rules::NamedError};
