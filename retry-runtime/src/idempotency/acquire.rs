//! Claiming a key, or learning why not.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use rand::{TryRng, rngs::SysRng};

use super::{
    claim::{Claim, run_store_job},
    key,
    lease::Lease,
    record::{self, Owner, State, Token},
    request::KeyedRequest,
    store::{Swapped, retry_store_operation},
};
use crate::{
    error::{RetryError, StoreError},
    observe::telemetry,
    time::{Clock, Pause, StopSignal},
};

/// While another call runs, the key is polled at intervals that double from the first of these to the second.
const FIRST_POLL: Duration = Duration::from_millis(5);
const SLOWEST_POLL: Duration = Duration::from_millis(100);

pub(crate) enum Acquired {
    Claimed(Claim),
    Stored(Vec<u8>),
}

/// Claims the key or finds its stored result. While another call holds it, waits for up to `wait` or `time_left`.
pub(super) async fn acquire(
    request: &KeyedRequest,
    clock: &Clock,
    time_left: Option<Duration>,
    stop: Option<&StopSignal>,
) -> Result<Acquired, RetryError> {
    let settings = &request.settings;
    let max_wait = settings.wait().min(time_left.unwrap_or(Duration::MAX));
    let failed = |error| {
        telemetry::store_failed(settings.name(), "claim", &error);
        RetryError::Store(error)
    };
    let lease = Arc::new(new_lease(request).map_err(failed)?);
    let started = clock.now();
    let mut poll = FIRST_POLL;
    loop {
        match try_claim(&lease, clock).await {
            Err(RetryError::InProgress) => {}
            Err(RetryError::Store(error)) => return Err(failed(error)),
            answer => return answer,
        }
        let left = max_wait.saturating_sub(clock.now().saturating_sub(started));
        if left.is_zero() || stop.is_some_and(StopSignal::is_stopped) {
            return Err(RetryError::InProgress);
        }
        Pause::new(clock, poll.min(left), stop).await;
        poll = (poll * 2).min(SLOWEST_POLL);
    }
}

fn new_lease(request: &KeyedRequest) -> Result<Lease, StoreError> {
    let key = key::scoped(request.settings.name(), request.key.as_ref().map_err(StoreError::clone)?)?;
    let mut token = Token::default();
    SysRng
        .try_fill_bytes(&mut token)
        .map_err(|error| StoreError::new(format_args!("no randomness for an owner token: {error}")))?;
    let fingerprint = request.fingerprint.clone().transpose()?;
    Ok(Lease::new(request.settings.clone(), key, Owner { token, fingerprint }))
}

async fn try_claim(lease: &Arc<Lease>, clock: &Clock) -> Result<Acquired, RetryError> {
    let (claimant, record_clock) = (Arc::clone(lease), clock.without_sleeper());
    let (now, requested_at) = (record_clock.now(), Instant::now());
    // Renewals start with the claim, since this future may not be polled again for a while.
    let job = move || {
        let claim =
            |requested_at| retry_store_operation(claimant.settings.store(), &claimant.claim_swap(now), requested_at);
        let mut sent = Instant::now();
        let mut answer = claim(requested_at)?;
        if answer == Swapped::Done && claimant.is_due_for_renewal(sent) {
            sent = Instant::now();
            answer = claim(sent)?;
        }
        if let Swapped::Refused(record) = answer {
            return Ok(Err(record));
        }
        let claim = Claim::new(Arc::clone(&claimant), record_clock, now);
        claimant.keep_alive(sent).map(|()| Ok(claim))
    };
    match run_store_job(lease.settings.store(), clock, job).await.map_err(RetryError::Store)? {
        Ok(claim) if claim.is_lost() => Err(RetryError::Store(StoreError::new(
            "the lease ended before the body could start; the store is down, or too slow for so short a `lease`",
        ))),
        Ok(claim) => Ok(Acquired::Claimed(claim)),
        Err(record) => {
            let record = record.unwrap_or_default();
            let (holder, state) = record::read(&record).map_err(RetryError::Store)?;
            // A record from before the function had a fingerprint has none to compare.
            if holder.fingerprint.zip(lease.owner.fingerprint).is_some_and(|(theirs, ours)| theirs != ours) {
                return Err(RetryError::KeyReused);
            }
            match state {
                State::Done { result } => Ok(Acquired::Stored(result.to_vec())),
                State::Running => Err(RetryError::InProgress),
                State::InDoubt { .. } => Err(RetryError::InDoubt),
                State::Unstorable { cause } => {
                    Err(RetryError::Store(StoreError::new(format_args!("this key has succeeded, but {cause}"))))
                }
            }
        }
    }
}
