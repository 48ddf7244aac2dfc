//! The reports of a target without thread-locals. All its cores and interrupts share one count, so an attempt may take
//! another's doubt for its own. That only prevents a retry.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::Unknown;

static DOUBTS: AtomicU32 = AtomicU32::new(0);

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Mark(u32);

impl Mark {
    #[inline]
    pub(crate) fn now() -> Self {
        Self(DOUBTS.load(Relaxed))
    }
}

#[derive(Default)]
pub(crate) struct Reports {
    has_doubt: bool,
}

impl Reports {
    pub(crate) fn collect(&mut self, _: Mark) {
        self.has_doubt = true;
    }

    pub(crate) fn gravest(&self) -> Option<Unknown> {
        self.has_doubt.then_some(Unknown::InDoubt)
    }

    /// Taking a report back could take back another core's, so the attempts further out still see it.
    pub(crate) fn swap_with_current(&mut self) {
        *self = Self::default();
    }
}

/// There are no scopes to tell.
pub(crate) struct UnderWay;

impl UnderWay {
    pub(crate) fn begin() -> Self {
        Self
    }
}

pub(crate) fn report(_: Unknown) {
    DOUBTS.fetch_add(1, Relaxed);
}
