//! State that a child of `fork` must not use: threads do not come along, and sockets would be shared.

use std::{mem, process, sync::OnceLock};

/// A `T` for each process. Reading it takes no lock, since a thread of the parent may have held one at the fork.
pub(in crate::idempotency) struct PerProcess<T>(OnceLock<Box<Generation<T>>>);

/// The value of one process, and that of the child which has inherited it.
struct Generation<T> {
    process_id: u32,
    value: T,
    child: PerProcess<T>,
}

impl<T> PerProcess<T> {
    pub(in crate::idempotency) const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// This process's value, which `make` makes if there is none yet.
    pub(in crate::idempotency) fn get(&self, make: impl Fn() -> T) -> &T {
        let process_id = process::id();
        let generation = self.0.get_or_init(|| Box::new(Generation { process_id, value: make(), child: Self::new() }));
        if generation.process_id == process_id { &generation.value } else { generation.child.get(make) }
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        if let Some(inherited) = self.0.take().filter(|generation| generation.process_id != process::id()) {
            // Dropping a parent's value could wait for one of its locks, or end its TLS session.
            mem::forget(inherited.value);
        }
    }
}
