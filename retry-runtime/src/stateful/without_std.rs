//! A stand-in for a key, on a target that has no lock. It has no values, as those of `crate::without_std` have none.

#![allow(clippy::needless_pass_by_value, reason = "the real signatures")]

use core::time::Duration;

use super::history::{Evictions, KeyHistory};

pub enum StatefulKey {}

impl StatefulKey {
    pub(crate) fn look_up(&self, _: Duration) -> KeyHistory {
        match *self {}
    }

    pub(crate) fn count_attempt(&self, _: &KeyHistory, _: u32, _: Duration) -> Option<Evictions> {
        match *self {}
    }

    pub(crate) fn record_failure(&self, _: Duration, _: KeyHistory) {}

    pub(crate) fn clear_unless_in_doubt(&self) {}

    pub(crate) fn record_doubt(&self) {}

    pub(crate) fn clear(&self) {}

    pub(crate) fn set_ends_round(&self, _: bool) {}
}
