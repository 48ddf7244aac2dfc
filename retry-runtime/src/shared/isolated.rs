//! Shared state, of which each virtual clock has its own copy so that parallel tests stay apart.

use std::{borrow::Cow, sync::OnceLock};

#[cfg(feature = "test-util")]
use crate::test_util::VirtualClock;

#[derive(Debug, Default)]
pub(crate) struct Isolated<T> {
    state: T,
    #[cfg(feature = "test-util")]
    id: Id,
}

/// An address would not do: it can be used again once its owner is dropped.
#[cfg(feature = "test-util")]
#[derive(Debug)]
struct Id(usize);

#[cfg(feature = "test-util")]
impl Default for Id {
    fn default() -> Self {
        use std::sync::atomic::{AtomicUsize, Ordering};
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

impl<T: Default + Send + Sync + 'static> Isolated<T> {
    #[inline]
    pub(crate) fn with<R>(&self, action: impl FnOnce(&T) -> R) -> R {
        #[cfg(feature = "test-util")]
        if let Some(clock) = VirtualClock::current() {
            return action(&clock.twin(self.id.0));
        }
        action(&self.state)
    }
}

/// A handle that a `static` inside a function makes on first use.
pub struct PerFunction<T>(OnceLock<T>);

impl<T: Clone + Send + Sync + 'static> PerFunction<T> {
    /// For the `static`.
    #[must_use]
    pub const fn empty() -> Self {
        Self(OnceLock::new())
    }

    /// The handle, or the virtual clock's own.
    #[inline]
    pub fn get(&'static self, make: impl FnOnce() -> T) -> Cow<'static, T> {
        #[cfg(feature = "test-util")]
        if let Some(clock) = VirtualClock::current() {
            let twin = clock.twin::<OnceLock<T>>(std::ptr::from_ref(self).addr());
            return Cow::Owned(twin.get_or_init(make).clone());
        }
        Cow::Borrowed(self.0.get_or_init(make))
    }
}
