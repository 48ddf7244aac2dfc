//! Taking a field by value from an argument that later attempts need too.
//!
//! The macro cannot see the field's type, so `publish(self.message)` becomes
//!
//! ```text
//! publish(field(&raw const self.message).__retry_value(self.message.__retry_grab()).finish(clone))
//! ```
//!
//! `field` learns the type, and `__retry_grab` copies, reborrows or borrows the field. Neither makes a reference to
//! a `Copy` field, which may be in a packed struct.

use alloc::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    vec::Vec,
};
use core::marker::PhantomData;
#[cfg(feature = "std")]
use std::collections::{HashMap, HashSet};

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
/// `__retry_value` answers it for a move. `__retry_receiver` answers it for a method such as `map` or `into_iter`, which
/// on another type than an `Option` or a collection may take a reference.
pub struct HowToTake<T: ?Sized>(PhantomData<T>);

#[inline]
pub fn field<T: ?Sized>(_: *const T) -> Tier<0, HowToTake<T>> {
    first_tier()
}

impl<T: Copy> Tier<0, HowToTake<T>> {
    #[inline]
    pub fn __retry_value(&self, copy: T) -> Ready<T> {
        Ready(copy)
    }

    #[inline]
    pub fn __retry_receiver(&self, copy: T) -> T {
        copy
    }
}

impl<T: ?Sized> Tier<1, HowToTake<&mut T>> {
    #[inline]
    pub fn __retry_value<'a>(&self, reborrowed: &'a mut T) -> Ready<&'a mut T> {
        Ready(reborrowed)
    }

    #[inline]
    pub fn __retry_receiver<'a>(&self, reborrowed: &'a mut T) -> &'a mut T {
        reborrowed
    }
}

macro_rules! clone_receivers {
    ($([$($parameter:ident),*] $type:ty),*) => {$(
        impl<$($parameter: Clone),*> Tier<2, HowToTake<$type>> {
            #[inline]
            #[allow(clippy::ref_option, clippy::ptr_arg, reason = "it is what `__retry_grab` gives")]
            pub fn __retry_receiver(&self, field: &$type) -> $type {
                field.clone()
            }
        }
    )*};
}

clone_receivers!([T] Option<T>, [T] Vec<T>, [T] VecDeque<T>, [K, V] BTreeMap<K, V>, [T] BTreeSet<T>);
#[cfg(feature = "std")]
clone_receivers!([K, V, S] HashMap<K, V, S>, [T, S] HashSet<T, S>);

impl<T: ?Sized> Tier<3, HowToTake<T>> {
    #[inline]
    pub fn __retry_value<'a>(&self, field: &'a T) -> ToClone<'a, T> {
        ToClone(field)
    }

    #[inline]
    pub fn __retry_receiver<'a>(&self, field: &'a T) -> &'a T {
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
