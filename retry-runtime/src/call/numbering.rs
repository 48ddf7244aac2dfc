//! Numbering a call's attempts.

use super::slot::{Room, Slot};

/// The number of the call's next attempt, counted from 1.
#[derive(Clone, Copy)]
pub(crate) struct Counter(u32);

/// An attempt's own number.
///
/// A driver whose attempts overlap must ask for `Context`. In any other call, `R` is `No` and the number stays
/// in the [`Counter`] until the attempt has failed. That saves an async function 5 instructions on a first success,
/// and 48 when it fails twice.
pub(super) struct Number<R: Room>(Slot<R, u32>);

impl Counter {
    #[inline]
    pub(crate) fn after(attempts: u32) -> Self {
        Self(attempts.saturating_add(1))
    }

    #[inline]
    pub(super) fn next_number(self) -> u32 {
        self.0
    }

    /// How many attempts come before the next.
    #[inline]
    pub(super) fn attempts_made(self) -> u32 {
        self.0 - 1
    }

    #[inline]
    pub(super) fn take_number<R: Room>(&mut self) -> Number<R> {
        let mut number = Slot::empty();
        if R::IS_YES {
            number.set_if_needed(self.0);
            self.pass(self.0);
        }
        Number(number)
    }

    #[inline]
    pub(super) fn read(self, number: &Number<impl Room>) -> u32 {
        number.0.get().copied().unwrap_or(self.0)
    }

    /// Makes sure that the next attempt comes after the one with this `number`.
    #[inline]
    pub(super) fn pass(&mut self, number: u32) {
        self.0 = self.0.max(number.saturating_add(1));
    }
}
