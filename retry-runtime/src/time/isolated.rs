//! Shared state, of which each virtual clock has its own copy so that parallel tests stay apart.

#[cfg(feature = "test-util")]
use std::borrow::Cow;
use std::sync::OnceLock;

#[cfg(feature = "test-util")]
use super::virtual_clock::VirtualClock;

/// A `T`, or under a virtual clock that clock's own `T`.
#[derive(Debug)]
pub(crate) struct Isolated<T> {
    state: T,
    #[cfg(feature = "test-util")]
    new_state: fn() -> T,
    #[cfg(feature = "test-util")]
    id: Id,
}

/// Tells one `Isolated` from all others. An address would not do, since it is reused once its owner is dropped.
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
    pub(crate) fn new(new_state: fn() -> T) -> Self {
        Self {
            state: new_state(),
            #[cfg(feature = "test-util")]
            new_state,
            #[cfg(feature = "test-util")]
            id: Id::default(),
        }
    }

    #[inline]
    pub(crate) fn with<R>(&self, action: impl FnOnce(&T) -> R) -> R {
        #[cfg(feature = "test-util")]
        if let Some(clock) = VirtualClock::current() {
            return action(&clock.own_copy(self.id.0, self.new_state));
        }
        action(&self.state)
    }
}

/// A handle that all calls of one function share, such as its breaker. It lives in a `static`, and the first call
/// makes it.
pub struct PerFunction<T>(OnceLock<T>);

impl<T: Clone + Send + Sync + 'static> PerFunction<T> {
    /// A `static`'s value before the first call.
    #[must_use]
    pub const fn empty() -> Self {
        Self(OnceLock::new())
    }

    /// The handle, which `make` makes if there is none yet.
    #[cfg(not(feature = "test-util"))]
    #[inline]
    pub fn get(&'static self, make: impl FnOnce() -> T) -> &'static T {
        self.0.get_or_init(make)
    }

    /// The handle, which `make` makes if there is none yet. A virtual clock has its own.
    #[cfg(feature = "test-util")]
    pub fn get(&'static self, make: impl FnOnce() -> T) -> Cow<'static, T> {
        match VirtualClock::current() {
            Some(clock) => Cow::Owned(
                clock.own_copy(std::ptr::from_ref(self).addr(), OnceLock::<T>::new).get_or_init(make).clone(),
            ),
            None => Cow::Borrowed(self.0.get_or_init(make)),
        }
    }
}
