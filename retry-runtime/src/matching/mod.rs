//! Matching an error and its causes.

pub(crate) mod causes;
mod matcher;
pub(crate) mod probe;

pub use matcher::{Matcher, new_matcher};

use crate::RetryError;

/// One bit for each link of an error's chain, the error itself lowest.
pub type Links = u128;

/// An error to match.
#[derive(Debug)]
pub struct Subject<'a, E> {
    pub error: &'a E,
    /// What the runtime made this error from. The conversion may have hidden it.
    pub(crate) made: Option<&'a RetryError>,
}

impl<E> Clone for Subject<'_, E> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<E> Copy for Subject<'_, E> {}

impl<E> Subject<'_, E> {
    #[inline]
    pub(crate) fn timed_out(self) -> bool {
        matches!(self.made, Some(RetryError::AttemptTimedOut))
    }
}

/// The links that a list of matchers has matched, by how narrow the matcher was.
#[derive(Clone, Copy, Default)]
pub struct Matches {
    pub by_pattern: Links,
    pub by_variant: Links,
    pub by_type: Links,
}

impl Matches {
    #[inline]
    pub fn any(self) -> bool {
        self.by_pattern | self.by_variant | self.by_type != 0
    }
}

/// On one link the narrowest matcher decides, and a tie excludes. Any excluded link stops the retry.
#[inline]
pub(crate) fn is_retryable(include: Option<Matches>, exclude: Option<Matches>, timed_out: bool) -> bool {
    let (included, excluded) = (include.unwrap_or_default(), exclude.unwrap_or_default());
    let vetoed = excluded.by_pattern
        | excluded.by_variant & !included.by_pattern
        | excluded.by_type & !(included.by_pattern | included.by_variant);
    vetoed == 0 && (timed_out || include.is_none_or(Matches::any))
}
