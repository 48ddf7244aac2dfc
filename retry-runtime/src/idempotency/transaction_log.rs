//! What the attempts of a transactional call leave for their `Call`, and for each other.

use std::{
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use crate::{error::RetryError, sync::lock};

pub struct TransactionLog {
    key: Arc<str>,
    entries: Mutex<Entries>,
}

#[derive(Default)]
pub(super) struct Entries {
    pub(super) verdict: Option<KeyVerdict>,
    /// It is set from when the key is found held until it is next asked for.
    pub(super) polling: Option<Polling>,
    pub(super) has_unanswered_commit: bool,
    /// Set if a call inside the body has ended in doubt, which no rollback undoes.
    pub(super) has_doubt: bool,
    /// The record of that doubt, once a transaction has been told to leave it behind.
    pub(super) doubt_record: Option<Vec<u8>>,
}

#[derive(Clone, Copy)]
pub(super) struct Polling {
    /// By the time since the call was entered.
    pub(super) until: Duration,
    pub(super) pause: Duration,
}

/// How the key has decided an attempt, in place of the body.
pub(crate) enum KeyVerdict {
    Replayed,
    Refused(RetryError),
    /// It is held, and is to be asked for again after this long.
    Held(Duration),
}

impl TransactionLog {
    pub(super) fn new(key: Arc<str>) -> Self {
        Self { key, entries: Mutex::default() }
    }

    pub(super) fn entries(&self) -> MutexGuard<'_, Entries> {
        lock(&self.entries)
    }

    pub(crate) fn key(&self) -> Arc<str> {
        Arc::clone(&self.key)
    }

    /// The verdict on the attempt that has just ended, if it has one.
    pub(crate) fn take_verdict(&self) -> Option<KeyVerdict> {
        self.entries().verdict.take()
    }

    pub(crate) fn note_doubt(&self) {
        self.entries().has_doubt = true;
    }

    pub(crate) fn has_unanswered_commit(&self) -> bool {
        self.entries().has_unanswered_commit
    }
}
