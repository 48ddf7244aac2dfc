//! Thread-local values that hold for the length of one closure.

use std::{cell::RefCell, thread::LocalKey};

type Local<T> = LocalKey<RefCell<Option<T>>>;

/// Runs `body` with `local` set to `value`. The earlier value is put back afterwards, after a panic too.
pub(crate) fn with_value<T, R>(local: &'static Local<T>, value: T, body: impl FnOnce() -> R) -> R {
    let _restore = Restore { local, earlier: local.replace(Some(value)) };
    body()
}

struct Restore<T: 'static> {
    local: &'static Local<T>,
    earlier: Option<T>,
}

impl<T> Drop for Restore<T> {
    fn drop(&mut self) {
        self.local.set(self.earlier.take());
    }
}
