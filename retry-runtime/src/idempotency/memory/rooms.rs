//! The memory store's room: how it is divided, when it is full, and how it is won back.

use std::{collections::BTreeMap, ops::Bound, sync::Arc, time::Duration};

use super::table::{Size, Table};
use crate::{
    error::{StoreError, StoreErrorKind},
    idempotency::swap::{Answer, Swap, Swapped},
};

/// How many expired records each swap removes from its own room, and from one other. Two outpace the one that it may
/// add, and no call pays for a backlog.
const SWEPT_PER_CALL: usize = 2;
/// All rooms together hold as much as this many full ones, since names can be made at run time.
const MAX_FULL_ROOMS: usize = 8;
/// What an empty room counts as, which bounds the memory of very many small ones.
const BYTES_PER_ROOM: usize = 1024;

/// A warning is given at the first of these shares of a limit, and again only after a fall below the second.
const WARNING_PERCENT: u128 = 80;
const CALM_PERCENT: u128 = 70;

pub(super) struct Rooms {
    by_name: BTreeMap<Arc<str>, Room>,
    /// The room that was last swept on behalf of another.
    last_swept: Arc<str>,
    limit_of_each: Size,
    total: Size,
    total_gauge: Gauge,
}

#[derive(Default)]
struct Room {
    table: Table,
    gauge: Gauge,
}

/// Remembers that a warning has been given.
#[derive(Default)]
struct Gauge {
    has_warned: bool,
}

impl Gauge {
    /// The size, if it has just come near its limit.
    fn read(&mut self, size: Size, limit: Size) -> Option<Size> {
        let had_warned = self.has_warned;
        self.has_warned = size.has_reached(if had_warned { CALM_PERCENT } else { WARNING_PERCENT }, limit);
        (self.has_warned && !had_warned).then_some(size)
    }
}

impl Rooms {
    pub(super) fn new(limit_of_each: Size) -> Self {
        Self {
            by_name: BTreeMap::new(),
            last_swept: "".into(),
            limit_of_each,
            total: Size::default(),
            total_gauge: Gauge::default(),
        }
    }

    /// Makes the swap in the room `name`. With the answer comes the size of that room, or of them all, if it has just
    /// become nearly full.
    pub(super) fn swap(&mut self, name: &str, swap: &Swap<'_>) -> (Answer, Option<Size>) {
        self.sweep_next_room(swap.now);
        let limit = self.limit_of_each;
        let total_limit = Size {
            records: limit.records.saturating_mul(MAX_FULL_ROOMS),
            bytes: limit.bytes.saturating_mul(MAX_FULL_ROOMS),
        };
        let are_all_full = self.by_name.len() > 1 && self.size().has_reached(100, total_limit);
        let (answer, crowded) = self.in_room(name, |Room { table, gauge }| {
            (swap_in(table, swap, limit, are_all_full), gauge.read(table.size(), limit))
        });
        let all_crowded = if self.by_name.len() > 1 { self.total_gauge.read(self.size(), total_limit) } else { None };
        (answer, crowded.or(all_crowded))
    }

    fn size(&self) -> Size {
        Size { bytes: self.total.bytes + self.by_name.len() * BYTES_PER_ROOM, ..self.total }
    }

    /// Sweeps the rooms in turn, so that one whose function is no longer called still empties.
    fn sweep_next_room(&mut self, now: Duration) {
        if self.by_name.len() < 2 {
            return;
        }
        let later = self.by_name.range::<str, _>((Bound::Excluded(&*self.last_swept), Bound::Unbounded));
        let Some((name, _)) = later.chain(&self.by_name).next() else { return };
        let name = Arc::clone(name);
        self.in_room(&name, |room| sweep(&mut room.table, now));
        self.last_swept = name;
    }

    /// Runs `action` in a room, which exists for as long as it has records, and keeps the total in step.
    fn in_room<R>(&mut self, name: &str, action: impl FnOnce(&mut Room) -> R) -> R {
        let room = match self.by_name.get_mut(name) {
            Some(room) => room,
            None => self.by_name.entry(name.into()).or_default(),
        };
        let (before, result, after) = (room.table.size(), action(room), room.table.size());
        self.total.records = self.total.records - before.records + after.records;
        self.total.bytes = self.total.bytes - before.bytes + after.bytes;
        if after.records == 0 {
            self.by_name.remove(name);
        }
        result
    }
}

fn sweep(table: &mut Table, now: Duration) {
    for _ in 0..SWEPT_PER_CALL {
        table.sweep_one(now);
    }
}

fn swap_in(table: &mut Table, swap: &Swap<'_>, limit: Size, are_all_full: bool) -> Answer {
    sweep(table, swap.now);
    let current = table.get(swap.key, swap.now);
    if !swap.accepts(current) {
        return Ok(Swapped::Refused(current.map(<[u8]>::to_vec)));
    }
    if current.is_none() && swap.replacement.is_some() {
        while table.size().has_reached(100, limit) && table.sweep_one(swap.now) {}
        if are_all_full || table.size().has_reached(100, limit) {
            let message = "the memory store is full; give it higher limits, or the keys a shorter `ttl`";
            return Err(StoreError::of(StoreErrorKind::Full, message));
        }
    }
    table.write(swap);
    Ok(Swapped::Done)
}
