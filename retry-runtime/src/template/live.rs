//! A template's settings as they stand, which a reload replaces for all its clones.

use std::{
    ops::Deref,
    sync::{
        Arc, PoisonError, RwLock,
        atomic::{AtomicBool, Ordering},
    },
};

use super::settings::Settings;

pub(crate) struct Live<Kind> {
    built: Settings<Kind>,
    /// It saves the calls of a template that is never reloaded from taking the lock.
    is_reloaded: AtomicBool,
    reloaded: RwLock<Option<Arc<Settings<Kind>>>>,
}

impl<Kind> Live<Kind> {
    pub(super) fn new(built: Settings<Kind>) -> Self {
        Self { built, is_reloaded: false.into(), reloaded: RwLock::new(None) }
    }

    #[inline]
    pub(crate) fn built(&self) -> &Settings<Kind> {
        &self.built
    }

    /// The settings for a call that starts now.
    #[inline]
    pub(crate) fn current(&self) -> Current<'_, Kind> {
        let reloaded = if self.is_reloaded.load(Ordering::Acquire) { self.reloaded() } else { None };
        Current { built: &self.built, reloaded }
    }

    #[cold]
    fn reloaded(&self) -> Option<Arc<Settings<Kind>>> {
        self.reloaded.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    #[cfg(feature = "serde")]
    pub(crate) fn replace(&self, settings: Settings<Kind>) {
        // The old settings get a name so that they are dropped after the lock is released.
        let _old = self.reloaded.write().unwrap_or_else(PoisonError::into_inner).replace(Arc::new(settings));
        self.is_reloaded.store(true, Ordering::Release);
    }
}

/// The settings of one call, which it keeps to its end.
pub struct Current<'a, Kind> {
    built: &'a Settings<Kind>,
    reloaded: Option<Arc<Settings<Kind>>>,
}

impl<Kind> Deref for Current<'_, Kind> {
    type Target = Settings<Kind>;

    #[inline]
    fn deref(&self) -> &Settings<Kind> {
        self.reloaded.as_deref().unwrap_or(self.built)
    }
}
