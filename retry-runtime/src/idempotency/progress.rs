//! The steps of one idempotent call: claim the key, hold it through the attempts, and tell the store how they ended.

use std::time::Duration;

use super::{
    acquire::{Acquired, acquire},
    claim::{Claim, Completion},
    codec::Codec,
    record::StoredResult,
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

/// How far a call has come with its key.
#[derive(Default)]
pub(crate) enum KeyProgress {
    #[default]
    Unclaimed,
    /// The key is not to be had. This is its stored result, or the reason.
    Answered(Result<StoredResult<Vec<u8>>, RetryError>),
    Claimed(Claim),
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
        match self {
            Self::Claimed(claim) if !claim.is_complete() => {
                claim.note_start_of_body();
                Ok(Admission::Run)
            }
            Self::Unclaimed | Self::Claimed(_) => Ok(Admission::AskStore),
            Self::Answered(answer) => {
                let result = answer.as_ref().map_err(RetryError::clone);
                let value = result.and_then(|result| (codec.decode)(result.as_slice()).map_err(RetryError::Store));
                *self = Self::Unclaimed;
                value.map(Admission::Replay)
            }
        }
    }

    /// Notes how the attempts ended, if this call holds the key. [`Self::ask_store`] then tells the store, or else a
    /// drop does.
    pub(crate) fn complete(&mut self, completion: impl FnOnce() -> Completion) {
        match self {
            Self::Claimed(claim) if !claim.is_complete() => claim.complete(completion()),
            _ => {}
        }
    }

    /// Whether the store has yet to be told how the attempts ended.
    pub(crate) fn is_completing(&self) -> bool {
        matches!(self, Self::Claimed(claim) if claim.is_complete())
    }

    /// Makes the store operation that is due: the claim, or the save or release that ends it.
    pub(crate) async fn ask_store(
        &mut self,
        request: &KeyedRequest,
        clock: &Clock,
        time_left: Option<Duration>,
        stop: Option<&StopSignal>,
    ) {
        match self {
            Self::Unclaimed => {
                *self = match acquire(request, clock, time_left, stop).await {
                    Ok(Acquired::Claimed(claim)) => Self::Claimed(claim),
                    Ok(Acquired::Stored(result)) => Self::Answered(Ok(result)),
                    Err(error) => Self::Answered(Err(error)),
                };
            }
            Self::Claimed(claim) if claim.is_complete() => {
                claim.finish().await;
                *self = Self::Unclaimed;
            }
            Self::Claimed(_) | Self::Answered(_) => {}
        }
    }

    pub(crate) fn note_timed_out_attempt(&mut self) {
        if let Self::Claimed(claim) = self {
            claim.note_timed_out_attempt();
        }
    }

    pub(crate) fn has_lost_lease(&self) -> bool {
        matches!(self, Self::Claimed(claim) if !claim.is_complete() && claim.is_lost())
    }
}
