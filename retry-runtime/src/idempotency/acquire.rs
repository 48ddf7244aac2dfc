//! Getting a key or its stored result, or learning why not.

use std::{sync::Arc, time::Duration};

use super::{
    claim::Claim,
    claiming::{Claimed, claim},
    lease::Lease,
    record::{self, Owner, State, StoredResult},
    request::KeyedRequest,
};
use crate::{
    error::{RetryError, StoreError, StoreErrorKind},
    observe::telemetry,
    time::{Clock, Pause, StopSignal},
};

/// While another call runs, the key is polled at intervals that double from the first of these to the second.
pub(super) const FIRST_POLL: Duration = Duration::from_millis(5);
pub(super) const SLOWEST_POLL: Duration = Duration::from_millis(100);

pub(crate) enum Acquired {
    Claimed(Claim),
    Stored(StoredResult<Vec<u8>>),
}

/// Claims the key or finds its stored result, within `time_left`. While another call holds it, waits for up to `wait`.
pub(super) async fn acquire(
    request: &KeyedRequest,
    clock: &Clock,
    time_left: Option<Duration>,
    stop: Option<&StopSignal>,
) -> Result<Acquired, RetryError> {
    let acquired = poll_key(request, clock, time_left, stop).await;
    if let Err(RetryError::Store(error)) = &acquired {
        telemetry::store_failed(request.settings.name(), "claim", error);
    }
    acquired
}

async fn poll_key(
    request: &KeyedRequest,
    clock: &Clock,
    time_left: Option<Duration>,
    stop: Option<&StopSignal>,
) -> Result<Acquired, RetryError> {
    let lease = Arc::new(Lease::new(request).map_err(RetryError::Store)?);
    let max_wait = request.settings.wait().min(time_left.unwrap_or(Duration::MAX));
    // A call with neither a `timeout` nor a `wait` has no use for the time.
    let started = if time_left.is_none() && max_wait.is_zero() { Duration::ZERO } else { clock.now() };
    let left_of = |limit: Duration| limit.saturating_sub(clock.now().saturating_sub(started));
    let (mut poll, mut has_waited) = (FIRST_POLL, false);
    loop {
        // A first attempt is made however little time it has, but not once the wait for its key has used all of it.
        let is_too_late = || {
            (has_waited || !lease.settings.is_in_process()) && time_left.is_some_and(|limit| left_of(limit).is_zero())
        };
        match claim(&lease, clock, time_left.map(left_of)).await.map_err(RetryError::Store)? {
            Claimed::Ours(claim) if claim.is_lost() => return Err(RetryError::Store(lease_too_short())),
            Claimed::Ours(claim) if !is_too_late() => return Ok(Acquired::Claimed(claim)),
            Claimed::Ours(_) | Claimed::TooLate if has_waited => return Err(RetryError::InProgress),
            Claimed::Ours(_) | Claimed::TooLate => return Err(RetryError::Store(timeout_ended())),
            Claimed::Taken(record) => match result_in(&record, &lease.owner) {
                Err(RetryError::InProgress) => {}
                answer => return answer.map(Acquired::Stored),
            },
        }
        let left = left_of(max_wait);
        if left.is_zero() || stop.is_some_and(StopSignal::is_stopped) {
            return Err(RetryError::InProgress);
        }
        Pause::new(clock, poll.min(left), stop).await;
        (poll, has_waited) = ((poll * 2).min(SLOWEST_POLL), true);
    }
}

/// What another call's record means for this one.
pub(super) fn result_in(record: &[u8], owner: &Owner) -> Result<StoredResult<Vec<u8>>, RetryError> {
    let (holder, state) = record::read(record).map_err(RetryError::Store)?;
    // A record from before the function had a fingerprint has none to compare.
    if holder.fingerprint.zip(owner.fingerprint).is_some_and(|(theirs, ours)| theirs != ours) {
        return Err(RetryError::KeyReused);
    }
    match state {
        State::Done(StoredResult { encoding, bytes }) => Ok(StoredResult { encoding, bytes: bytes.to_vec() }),
        State::Running => Err(RetryError::InProgress),
        State::InDoubt { .. } => Err(RetryError::InDoubt),
        State::Unstorable { cause } => Err(RetryError::Store(StoreError::of(
            StoreErrorKind::InvalidRecord,
            format_args!("this key has succeeded, but {cause}"),
        ))),
    }
}

fn lease_too_short() -> StoreError {
    StoreError::of(
        StoreErrorKind::LeaseLost,
        "the lease ended before the body could start; the store is down, or too slow for so short a `lease`",
    )
}

pub(super) fn timeout_ended() -> StoreError {
    StoreError::of(StoreErrorKind::TimedOut, "the call's `timeout` ended before the store had answered")
}
