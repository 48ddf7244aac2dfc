//! A template's settings as they stand, which a reload replaces for all its clones.

use std::{
    ops::Deref,
    sync::{
        Arc, PoisonError, RwLock,
        atomic::{AtomicBool, Ordering},
    },
};

use super::settings::Settings;

/// Only a `RetryConfig` can be reloaded. Without one, a first success is spared an instruction.
const CAN_RELOAD: bool = cfg!(feature = "serde");

pub(crate) struct Live<Kind> {
    built: Settings<Kind>,
    /// Whether calls may use `built` as a plain template's. It saves them a look at `is_reloaded`.
    is_plain: AtomicBool,
    /// It saves the calls of a template that is never reloaded from taking the lock.
    is_reloaded: AtomicBool,
    reloaded: RwLock<Option<Arc<Settings<Kind>>>>,
}

impl<Kind> Live<Kind> {
    pub(super) fn new(built: Settings<Kind>) -> Self {
        let is_plain = built.is_plain().into();
        Self { built, is_plain, is_reloaded: false.into(), reloaded: RwLock::new(None) }
    }

    #[inline]
    pub(crate) fn built(&self) -> &Settings<Kind> {
        &self.built
    }

    /// Whether the settings are still those that were built, and have nothing to do until an attempt fails.
    #[inline]
    pub(super) fn is_plain(&self) -> bool {
        if CAN_RELOAD { self.is_plain.load(Ordering::Relaxed) } else { self.built.is_plain() }
    }

    /// The settings for a call that starts now.
    #[inline]
    pub(crate) fn current(&self) -> Current<'_, Kind> {
        let reloaded = if CAN_RELOAD && self.is_reloaded.load(Ordering::Acquire) { self.reloaded() } else { None };
        Current { built: &self.built, reloaded }
    }

    /// The settings of a call that has started earlier.
    pub(super) fn as_of(&self, reloaded: Option<Arc<Settings<Kind>>>) -> Current<'_, Kind> {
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
        self.is_plain.store(false, Ordering::Relaxed);
    }
}

/// The settings of one call, which it keeps to its end.
pub struct Current<'a, Kind> {
    built: &'a Settings<Kind>,
    reloaded: Option<Arc<Settings<Kind>>>,
}

impl<Kind> Current<'_, Kind> {
    /// What [`Live::as_of`] needs to give these settings again. It borrows nothing.
    #[inline]
    pub(super) fn into_reloaded(self) -> Option<Arc<Settings<Kind>>> {
        self.reloaded
    }
}

impl<Kind> Deref for Current<'_, Kind> {
    type Target = Settings<Kind>;

    #[inline]
    fn deref(&self) -> &Settings<Kind> {
        self.reloaded.as_deref().unwrap_or(self.built)
    }
}
