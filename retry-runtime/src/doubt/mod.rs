//! How an attempt learns that a call inside it has ended with an outcome that nobody knows.
//!
//! Such a call reports to its thread as it ends. An attempt takes a [`Mark`] before its body runs, and afterwards collects
//! what has been reported since. So it costs one comparison while nothing is, and a neighbour in a `join!` is not seen.

#[cfg(feature = "std")]
mod guard;
#[cfg(feature = "std")]
mod reports;
#[cfg(feature = "idempotency")]
mod watched;
#[cfg(not(feature = "std"))]
mod without_std;

#[cfg(feature = "std")]
pub use self::guard::DoubtGuard;
#[cfg(feature = "std")]
pub(crate) use self::reports::{Inbox, Mark, Reports, UnderWay, report};
#[cfg(feature = "idempotency")]
pub(crate) use self::watched::Watched;
#[cfg(not(feature = "std"))]
pub(crate) use self::without_std::{Mark, Reports, UnderWay, report};

/// An outcome that nobody knows. The later variant is the graver one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Unknown {
    /// The call was refused, and so cannot say what an earlier one with its key has done. It bars a catch-all, and no retry.
    Refused,
    /// Another call is having the effect, and will know.
    InProgress,
    /// The effect may have happened.
    InDoubt,
}

impl Unknown {
    /// Whether another attempt could repeat the effect.
    pub(crate) fn bars_retry(self) -> bool {
        self > Self::Refused
    }
}
