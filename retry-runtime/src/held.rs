//! What the attempts around the running code hold, and the calls inside them share: a throttle's place, or a breaker's probe.
//!
//! A call that waited for one of those would wait for the attempt that is waiting for it.

use std::{
    cell::RefCell,
    sync::{Arc, Weak},
};

thread_local! {
    static AROUND: RefCell<Vec<Weak<Thing>>> = const { RefCell::new(Vec::new()) };
}

/// What is held, by the address of the state that it belongs to.
#[derive(Debug, PartialEq)]
pub(crate) enum Thing {
    Place { line: usize },
    Probe { breaker: usize, generation: u32 },
}

impl Thing {
    /// Whether an attempt that the running code is inside still holds it.
    pub(crate) fn is_held_around(&self) -> bool {
        let is_it = |held: &Weak<Self>| held.upgrade().is_some_and(|held| *held == *self);
        AROUND.try_with(|around| around.borrow().iter().any(is_it)) == Ok(true)
    }
}

/// An attempt's hold on a thing. Once it is dropped, a task that has outlived the attempt shares nothing.
pub(crate) struct Hold(Arc<Thing>);

impl Hold {
    pub(crate) fn new(thing: Thing) -> Self {
        Self(Arc::new(thing))
    }

    /// Until [`Self::leave`], the calls that this thread makes share it.
    pub(crate) fn enter(&self) {
        change(|around| around.push(Arc::downgrade(&self.0)));
    }

    #[allow(clippy::unused_self, reason = "it is the other half of `enter`")]
    pub(crate) fn leave(&self) {
        change(|around| drop(around.pop()));
    }
}

/// All that was held around some code, for another thread or task to share.
#[derive(Clone, Debug, Default)]
pub(crate) struct Shared(Vec<Weak<Thing>>);

impl Shared {
    pub(crate) fn current() -> Self {
        let mut shared = Self::default();
        // A scope that is entered inside itself has each thing there twice.
        change(|around| {
            for held in around.iter().filter(|held| held.strong_count() > 0) {
                if !shared.0.iter().any(|other| other.ptr_eq(held)) {
                    shared.0.push(held.clone());
                }
            }
        });
        shared
    }

    pub(crate) fn enter(&self) {
        change(|around| around.extend_from_slice(&self.0));
    }

    pub(crate) fn leave(&self) {
        change(|around| around.truncate(around.len() - self.0.len()));
    }
}

fn change(change: impl FnOnce(&mut Vec<Weak<Thing>>)) {
    let _thread_is_ending = AROUND.try_with(|around| change(&mut around.borrow_mut()));
}
