//! Making a value its thread's current one. In a thread that is ending, the current one seems to be the default.

use std::{cell::Cell, mem, thread::LocalKey};

/// A type of which each thread has a current value.
pub(super) trait PerThread: Default + 'static {
    const CURRENT: &'static LocalKey<Cell<Self>>;

    fn with_current<R>(action: impl FnOnce(&mut Self) -> R) -> R {
        action(Swapped::new(&mut Self::default()).0)
    }
}

/// A value that has changed places with the current one. They change back when this is dropped, in a panic too.
pub(super) struct Swapped<'a, T: PerThread>(&'a mut T);

impl<'a, T: PerThread> Swapped<'a, T> {
    #[inline]
    pub(super) fn new(value: &'a mut T) -> Self {
        swap_with_current(value);
        Self(value)
    }
}

impl<T: PerThread> Drop for Swapped<'_, T> {
    #[inline]
    fn drop(&mut self) {
        swap_with_current(self.0);
    }
}

#[inline]
fn swap_with_current<T: PerThread>(value: &mut T) {
    let _thread_is_ending = T::CURRENT.try_with(|current| *value = current.replace(mem::take(value)));
}
