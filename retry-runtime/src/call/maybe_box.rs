//! An `Option<Box<T>>` that costs one test to drop when it is empty.

use alloc::boxed::Box;
use core::mem::ManuallyDrop;

/// The compiler drops a plain `Option<Box<T>>` through a call as large as `T`'s whole drop, even if it holds nothing.
pub(super) struct MaybeBox<T>(Option<ManuallyDrop<Box<T>>>);

impl<T> MaybeBox<T> {
    pub(super) const NONE: Self = Self(None);

    #[inline(always)]
    pub(super) fn new(value: Box<T>) -> Self {
        Self(Some(ManuallyDrop::new(value)))
    }

    #[inline(always)]
    pub(super) fn is_none(&self) -> bool {
        self.0.is_none()
    }

    #[inline(always)]
    pub(super) fn get(&self) -> Option<&T> {
        self.0.as_deref().map(Box::as_ref)
    }

    #[inline(always)]
    pub(super) fn get_mut(&mut self) -> Option<&mut T> {
        self.0.as_deref_mut().map(Box::as_mut)
    }

    #[inline(always)]
    pub(super) fn get_or_insert_with(&mut self, make: impl FnOnce() -> Box<T>) -> &mut T {
        self.0.get_or_insert_with(|| ManuallyDrop::new(make()))
    }
}

impl<T> Drop for MaybeBox<T> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(value) = self.0.take() {
            drop_box(ManuallyDrop::into_inner(value));
        }
    }
}

#[inline(never)]
fn drop_box<T>(value: Box<T>) {
    drop(value);
}
