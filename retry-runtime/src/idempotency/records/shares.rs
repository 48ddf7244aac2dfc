//! How much of a store each caller has, so that none can take all of it.

use std::{collections::hash_map::Entry, sync::Mutex};

use super::usage::Size;
use crate::{
    digest::{Digest, DigestMap},
    sync::lock,
};

/// A caller may have this many times the room that is left. Alone, that is four fifths of the store.
const TIMES_WHAT_IS_LEFT: usize = 4;

#[derive(Default)]
pub(super) struct Shares(Mutex<DigestMap<Size>>);

/// What one record counts for in its caller's share.
pub(super) struct Charge {
    caller: Digest,
    bytes: usize,
}

fn has_enough(share: Size, left: Size) -> bool {
    share.records / TIMES_WHAT_IS_LEFT >= left.records || share.bytes / TIMES_WHAT_IS_LEFT >= left.bytes
}

impl Shares {
    /// Counts a new record, unless its caller has enough.
    pub(super) fn try_add(&self, caller: Digest, bytes: usize, left: Size) -> Option<Box<Charge>> {
        let mut shares = lock(&self.0);
        if has_enough(shares.get(&caller).copied().unwrap_or_default(), left) {
            return None;
        }
        let share = shares.entry(caller).or_default();
        (share.records, share.bytes) = (share.records + 1, share.bytes + bytes);
        Some(Box::new(Charge { caller, bytes }))
    }

    /// Counts the record as `bytes`. Says whether its caller would have enough, if that came out of what is `left`.
    pub(super) fn resize(&self, charge: &mut Charge, bytes: usize, left: Size) -> bool {
        let mut shares = lock(&self.0);
        let share = shares.entry(charge.caller).or_default();
        let left = Size { bytes: left.bytes.saturating_sub(bytes.saturating_sub(charge.bytes)), ..left };
        share.bytes = share.bytes - charge.bytes + bytes;
        charge.bytes = bytes;
        share.bytes / TIMES_WHAT_IS_LEFT >= left.bytes
    }

    pub(super) fn subtract(&self, charge: &Charge) {
        let mut shares = lock(&self.0);
        let Entry::Occupied(mut share) = shares.entry(charge.caller) else { return };
        match *share.get() {
            Size { records: 1, .. } => _ = share.remove(),
            Size { records, bytes } => _ = share.insert(Size { records: records - 1, bytes: bytes - charge.bytes }),
        }
    }
}
