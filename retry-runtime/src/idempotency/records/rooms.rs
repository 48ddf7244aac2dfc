//! The default store's room for each name, which exists for as long as it has records.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, Weak},
};

use super::usage::{Size, Usage};
use crate::sync::lock;

/// What an empty room counts as in the store's total, which bounds the memory of very many small ones.
const EMPTY_ROOM: Size = Size { records: 0, bytes: 1024 };

pub(super) struct Rooms {
    by_name: Mutex<BTreeMap<Arc<str>, Weak<Room>>>,
    limit_of_each: Size,
    total: Arc<Usage>,
}

pub(super) struct Room {
    pub(super) usage: Usage,
    name: Arc<str>,
    all: Arc<Rooms>,
}

impl Rooms {
    pub(super) fn new(limit_of_each: Size, total: Arc<Usage>) -> Arc<Self> {
        Arc::new(Self { by_name: Mutex::default(), limit_of_each, total })
    }

    pub(super) fn named(self: &Arc<Self>, name: &str) -> Arc<Room> {
        let mut by_name = lock(&self.by_name);
        by_name.get(name).and_then(Weak::upgrade).unwrap_or_else(|| {
            self.total.add(EMPTY_ROOM);
            let room =
                Arc::new(Room { usage: Usage::within(self.limit_of_each), name: name.into(), all: Arc::clone(self) });
            by_name.insert(Arc::clone(&room.name), Arc::downgrade(&room));
            room
        })
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        self.all.total.subtract(EMPTY_ROOM);
        let mut by_name = lock(&self.all.by_name);
        // Another room may have taken the name since the last record left this one.
        if by_name.get(&self.name).is_some_and(|room| room.strong_count() == 0) {
            by_name.remove(&self.name);
        }
    }
}
