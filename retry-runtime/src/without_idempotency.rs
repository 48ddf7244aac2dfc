//! Stand-ins for what the engine knows of idempotency, in a build without that feature. They have no values.

use alloc::sync::Arc;
use core::{convert::Infallible, marker::PhantomData, time::Duration};

use crate::error::RetryError;

pub enum KeyedRequest {}

pub struct Codec<T>(Infallible, PhantomData<fn() -> T>);

impl<T> Clone for Codec<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Codec<T> {}

pub enum TransactionLog {}

#[allow(dead_code, reason = "it has the variants of the real one")]
pub(crate) enum KeyVerdict {
    Replayed,
    Refused(RetryError),
    Held(Duration),
}

impl TransactionLog {
    pub(crate) fn key(&self) -> Arc<str> {
        match *self {}
    }

    pub(crate) fn take_verdict(&self) -> Option<KeyVerdict> {
        match *self {}
    }

    pub(crate) fn note_doubt(&self) {
        match *self {}
    }

    pub(crate) fn has_unanswered_commit(&self) -> bool {
        match *self {}
    }
}

pub(crate) enum Claim {}

impl Claim {
    pub(crate) fn is_lost(&self) -> bool {
        match *self {}
    }

    pub(crate) fn check_lease(&self) -> Result<(), RetryError> {
        match *self {}
    }

    pub(crate) fn note_attempt_began(&mut self) {}

    pub(crate) fn note_attempt_failed(&mut self, _: bool, _: bool) {}

    pub(crate) fn end_in_success<T>(&mut self, _: Codec<T>, _: &T) {}

    pub(crate) fn end_in_doubt(&mut self) {}
}

pub(crate) fn set_under_transaction(_: bool) {}
