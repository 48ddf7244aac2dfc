//! What a matcher is given, and what it answers.

use crate::error::RetryError;

/// An error to match.
#[derive(Debug)]
pub struct Subject<'a, E> {
    pub error: &'a E,
    /// The `RetryError` that `error` was converted from, if any. Matchers see it even if `map_error` dropped it.
    pub(crate) runtime_error: Option<&'a RetryError>,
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
        matches!(self.runtime_error, Some(RetryError::AttemptTimedOut))
    }
}

/// A set of links in an error's chain. Bit 0 is the error itself, bit 1 its source, and so on.
pub type Links = u128;

/// The links that a list of matchers has matched, by kind of matcher. The narrowest kind is first.
#[derive(Clone, Copy, Default)]
pub struct Matches {
    pub by_pattern: Links,
    pub by_variant: Links,
    pub by_type: Links,
}

impl Matches {
    pub(crate) const NONE: Self = Self { by_pattern: 0, by_variant: 0, by_type: 0 };
    /// A match that is too broad to win over any exclusion.
    pub(crate) const ANY: Self = Self { by_pattern: 0, by_variant: 0, by_type: 1 };

    #[inline]
    pub(crate) fn union(self, other: Self) -> Self {
        Self {
            by_pattern: self.by_pattern | other.by_pattern,
            by_variant: self.by_variant | other.by_variant,
            by_type: self.by_type | other.by_type,
        }
    }

    /// These matches as those of an `include`. With a `..` that no list has filled, it adds to the default: every error.
    #[inline]
    pub(crate) fn as_include(self, inherits: bool) -> Self {
        if inherits { self.union(Self::ANY) } else { self }
    }

    #[inline]
    pub fn any(self) -> bool {
        self.by_pattern | self.by_variant | self.by_type != 0
    }
}

/// Whether `include` and `exclude` allow a retry. `None` is a list that was not written.
///
/// Where both match one link, the narrower matcher decides, and a tie excludes. Any excluded link stops the retry.
#[inline]
pub(crate) fn is_retryable(include: Option<Matches>, exclude: Option<Matches>, timed_out: bool) -> bool {
    let (included, excluded) = (include.unwrap_or_default(), exclude.unwrap_or_default());
    let vetoed = excluded.by_pattern
        | excluded.by_variant & !included.by_pattern
        | excluded.by_type & !(included.by_pattern | included.by_variant);
    vetoed == 0 && (timed_out || include.is_none_or(Matches::any))
}
