//! Shared state, of which each virtual clock has its own copy so that parallel tests stay apart.

#[cfg(feature = "test-util")]
use std::borrow::Cow;
use std::sync::OnceLock;

#[cfg(feature = "test-util")]
use crate::test_util::VirtualClock;

#[derive(Debug)]
pub(crate) struct Isolated<T> {
    state: T,
    #[cfg(feature = "test-util")]
    blank: fn() -> T,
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

impl<T: Default + Send + Sync + 'static> Default for Isolated<T> {
    fn default() -> Self {
        Self::new(T::default)
    }
}

impl<T: Send + Sync + 'static> Isolated<T> {
    pub(crate) fn new(blank: fn() -> T) -> Self {
        Self {
            state: blank(),
            #[cfg(feature = "test-util")]
            blank,
            #[cfg(feature = "test-util")]
            id: Id::default(),
        }
    }

    #[inline]
    pub(crate) fn with<R>(&self, action: impl FnOnce(&T) -> R) -> R {
        #[cfg(feature = "test-util")]
        if let Some(clock) = VirtualClock::current() {
            return action(&clock.twin(self.id.0, self.blank));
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

    /// The handle.
    #[cfg(not(feature = "test-util"))]
    #[inline]
    pub fn get(&'static self, make: impl FnOnce() -> T) -> &'static T {
        self.0.get_or_init(make)
    }

    /// The handle, or the virtual clock's own.
    #[cfg(feature = "test-util")]
    pub fn get(&'static self, make: impl FnOnce() -> T) -> Cow<'static, T> {
        match VirtualClock::current() {
            Some(clock) => {
                Cow::Owned(clock.twin(std::ptr::from_ref(self).addr(), OnceLock::<T>::new).get_or_init(make).clone())
            }
            None => Cow::Borrowed(self.0.get_or_init(make)),
        }
    }
}
