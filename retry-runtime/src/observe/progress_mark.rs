//! How a body tells its call that an attempt has got somewhere.

use alloc::sync::Arc;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A flag that an attempt shares with the context that its body is given, and with the clones of that.
#[derive(Clone, Debug, Default)]
pub(crate) struct ProgressMark(Arc<AtomicBool>);

impl ProgressMark {
    pub(crate) fn set(&self) {
        self.0.store(true, Relaxed);
    }

    pub(crate) fn is_set(&self) -> bool {
        self.0.load(Relaxed)
    }
}
