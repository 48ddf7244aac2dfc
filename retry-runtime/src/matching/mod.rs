//! Matching an error and its causes.

mod as_error;
pub(crate) mod causes;
pub(crate) mod hiding;
mod matcher;
mod matches;
mod rules;
pub(crate) mod search;
mod view;

pub use self::as_error::AsError;
pub use self::{
    matcher::{Matcher, new_matcher},
    matches::{Matches, Subject},
    rules::{AnyError, Covers, ErrorRules},
    view::{ErrorView, Viewer, view_as_any, view_of},
};
pub(crate) use self::{
    matches::is_retryable,
    rules::{NamedError, OfError},
};
