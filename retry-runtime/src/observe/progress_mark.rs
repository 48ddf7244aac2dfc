//! How a body tells its call that an attempt has got somewhere.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, Ordering::Relaxed},
};

/// A flag that clones share. It allocates nothing until it is set or cloned.
#[derive(Debug, Default)]
pub(super) struct ProgressMark(OnceLock<Arc<AtomicBool>>);

impl ProgressMark {
    pub(super) fn set(&self) {
        self.shared().store(true, Relaxed);
    }

    #[inline]
    pub(super) fn is_set(&self) -> bool {
        self.0.get().is_some_and(|flag| flag.load(Relaxed))
    }

    fn shared(&self) -> &Arc<AtomicBool> {
        self.0.get_or_init(Arc::default)
    }
}

impl Clone for ProgressMark {
    fn clone(&self) -> Self {
        Self(Arc::clone(self.shared()).into())
    }
}
