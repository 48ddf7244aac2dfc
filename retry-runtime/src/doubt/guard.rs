//! A doubt for work that is no call.

use std::fmt;

use super::{
    Unknown,
    reports::{Inbox, report},
};

/// Work whose outcome nobody knows unless it is seen to its end, such as reading the reply to a POST.
///
/// Until it is [dismissed](Self::dismiss), the attempts in which it began are in doubt if they fail. So are those in which it is
/// dropped, as they are around a call with `in_doubt` that is cut off.
///
/// ```
/// use retry_runtime::{DoubtGuard, retrying};
///
/// let (mut orders, read_receipt) = (0, || Err::<(), _>("connection reset"));
/// let placed = retrying!(|| -> Result<(), &str> {
///     orders += 1;
///     let guard = DoubtGuard::begin();
///     read_receipt()?;
///     Ok(guard.dismiss())
/// });
/// assert_eq!((placed, orders), (Err("connection reset"), 1));
/// ```
#[must_use = "to drop it is to report a doubt"]
pub struct DoubtGuard(Option<Inbox>);

impl DoubtGuard {
    /// Begins the work.
    pub fn begin() -> Self {
        // The guard may go to another task, or outlive the attempt that is running now.
        let inbox = Inbox::open();
        inbox.begin_work();
        Self(Some(inbox))
    }

    /// Says that the outcome is known.
    pub fn dismiss(mut self) {
        self.0.take().inspect(Inbox::end_work);
    }
}

impl Drop for DoubtGuard {
    fn drop(&mut self) {
        if self.0.is_some() {
            report(Unknown::InDoubt);
        }
    }
}

impl fmt::Debug for DoubtGuard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DoubtGuard").finish_non_exhaustive()
    }
}
