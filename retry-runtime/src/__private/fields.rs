//! Taking a field by value from an argument that later attempts need too.
//!
//! The macro cannot see the field's type, so `publish(self.message)` becomes
//!
//! ```text
//! publish(field(&raw const self.message).value(self.message.__retry_grab()).finish(clone))
//! ```
//!
//! `field` learns the type, and `__retry_grab` copies, reborrows or borrows the field. Neither makes a reference to
//! a `Copy` field, which may be in a packed struct.

#![allow(clippy::unnecessary_box_returns, clippy::redundant_allocation, reason = "see `HowToTake`")]

use std::{marker::PhantomData, mem::ManuallyDrop};

use crate::specialization::{Tier, first_tier};

/// On a type that is not `Copy`, the method call falls back to a shared reference, which is.
pub trait GrabCopy: Copy {
    #[inline]
    fn __retry_grab(self) -> Self {
        self
    }
}

impl<T: Copy> GrabCopy for T {}

pub trait GrabMut: Sized {
    #[inline]
    fn __retry_grab(self) -> Self {
        self
    }
}

impl<T: ?Sized> GrabMut for &mut T {}

/// The question of how to take a field of type `T`.
///
/// `value` answers it for a move, and `receiver` for a method that may be one of `Option`'s. `place` is for a pattern,
/// which may only copy from the field; its answer is dereferenced, and a `Box` is the one pointer that can be moved from.
pub struct HowToTake<T: ?Sized>(PhantomData<T>);

#[inline]
pub fn field<T: ?Sized>(_: *const T) -> Tier<0, HowToTake<T>> {
    first_tier()
}

impl<T: Copy> Tier<0, HowToTake<T>> {
    #[inline]
    pub fn value(&self, copy: T) -> Ready<T> {
        Ready(copy)
    }

    #[inline]
    pub fn place(&self, copy: T) -> ManuallyDrop<T> {
        ManuallyDrop::new(copy)
    }

    #[inline]
    pub fn receiver(&self, copy: T) -> T {
        copy
    }
}

impl<T: ?Sized> Tier<1, HowToTake<&mut T>> {
    #[inline]
    pub fn value<'a>(&self, reborrowed: &'a mut T) -> Ready<&'a mut T> {
        Ready(reborrowed)
    }

    #[inline]
    pub fn place<'a>(&self, reborrowed: &'a mut T) -> Box<&'a mut T> {
        Box::new(reborrowed)
    }

    #[inline]
    pub fn receiver<'a>(&self, reborrowed: &'a mut T) -> &'a mut T {
        reborrowed
    }
}

impl<T: Clone> Tier<2, HowToTake<Option<T>>> {
    #[inline]
    #[allow(clippy::ref_option, reason = "it is what `__retry_grab` gives")]
    pub fn receiver(&self, option: &Option<T>) -> Option<T> {
        option.clone()
    }
}

impl<T: Clone> Tier<2, HowToTake<T>> {
    #[inline]
    pub fn place(&self, field: &T) -> Box<T> {
        Box::new(field.clone())
    }
}

impl<T: ?Sized> Tier<3, HowToTake<T>> {
    #[inline]
    pub fn value<'a>(&self, field: &'a T) -> ToClone<'a, T> {
        ToClone(field)
    }

    #[inline]
    pub fn place<'a>(&self, field: &'a T) -> &'a T {
        field
    }

    #[inline]
    pub fn receiver<'a>(&self, field: &'a T) -> &'a T {
        field
    }
}

/// A field that needs no clone.
pub struct Ready<T>(T);

impl<T> Ready<T> {
    #[inline]
    pub fn finish(self, _clone: impl FnOnce(&())) -> T {
        self.0
    }
}

/// A field to clone. The function for that is the expansion's own, so that rustc's error names nothing of ours.
pub struct ToClone<'a, T: ?Sized>(&'a T);

impl<T> ToClone<'_, T> {
    #[inline]
    pub fn finish(self, clone: impl FnOnce(&T) -> T) -> T {
        clone(self.0)
    }
}
