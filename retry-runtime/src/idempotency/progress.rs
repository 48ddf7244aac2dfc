//! The steps of one idempotent call: claim the key, hold it through the attempts, and tell the store how they ended.

use std::{mem, time::Duration};

use super::{
    acquire::{Acquired, acquire},
    claim::{Claim, Completion},
    codec::Codec,
    request::KeyedRequest,
};
use crate::{
    error::RetryError,
    time::{Clock, StopSignal},
};

/// The `idempotent` option of one call: its key, and how to store its result.
pub struct Idempotent<'a, T> {
    pub(crate) request: &'a KeyedRequest,
    pub(crate) codec: Codec<T>,
}

impl<T> Clone for Idempotent<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Idempotent<'_, T> {}

/// How far a call has come with its key. The variants are in the order in which it passes them.
#[derive(Default)]
pub(crate) enum KeyProgress {
    #[default]
    Unclaimed,
    Answered(Result<Acquired, RetryError>),
    Claimed(Claim),
    Completed(Claim),
}

/// Whether a call may run its body.
pub(crate) enum Admission<T> {
    /// It is not known until [`KeyProgress::ask_store`] has run.
    AskStore,
    Run,
    Replay(T),
}

impl KeyProgress {
    /// Reads the store's answer to the claim, if there is one yet.
    pub(crate) fn admit<T>(&mut self, codec: Codec<T>) -> Result<Admission<T>, RetryError> {
        match mem::take(self) {
            Self::Answered(Ok(Acquired::Claimed(mut claim))) | Self::Claimed(mut claim) => {
                claim.note_start_of_body();
                *self = Self::Claimed(claim);
                Ok(Admission::Run)
            }
            Self::Answered(Ok(Acquired::Stored(result))) => {
                (codec.decode)(result.as_slice()).map(Admission::Replay).map_err(RetryError::Store)
            }
            Self::Answered(Err(error)) => Err(error),
            waiting @ (Self::Unclaimed | Self::Completed(_)) => {
                *self = waiting;
                Ok(Admission::AskStore)
            }
        }
    }

    /// Notes how the attempts ended, if this call holds the key. [`Self::ask_store`] then tells the store, or else a
    /// drop does.
    pub(crate) fn complete(&mut self, completion: impl FnOnce() -> Completion) {
        *self = match mem::take(self) {
            Self::Claimed(mut claim) => {
                claim.complete(completion());
                Self::Completed(claim)
            }
            other => other,
        };
    }

    /// Whether the store has yet to be told how the attempts ended.
    pub(crate) fn is_completing(&self) -> bool {
        matches!(self, Self::Completed(_))
    }

    /// Makes the store operation that is due: the claim, or the save or release that ends it.
    pub(crate) async fn ask_store(
        &mut self,
        request: &KeyedRequest,
        clock: &Clock,
        time_left: Option<Duration>,
        stop: Option<&StopSignal>,
    ) {
        *self = match mem::take(self) {
            Self::Unclaimed => Self::Answered(acquire(request, clock, time_left, stop).await),
            Self::Completed(claim) => {
                claim.finish().await;
                Self::Unclaimed
            }
            other => other,
        };
    }

    pub(crate) fn note_timed_out_attempt(&mut self) {
        if let Self::Claimed(claim) = self {
            claim.note_timed_out_attempt();
        }
    }

    pub(crate) fn has_lost_lease(&self) -> bool {
        matches!(self, Self::Claimed(claim) if claim.is_lost())
    }
}
