//! One request for a key, to a store of either reach.

use std::{
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    claim::Claim,
    dispatch::{Link, Operation, Urgency},
    handle::Reach,
    lease::Lease,
    renewal::Renewals,
    swap::{Answer, LONGEST_TIME, Priority, Swap, Swapped},
    tries::{self, QUICK_TRIES, START_WITHIN},
};
use crate::{error::StoreError, time::Clock};

pub(super) enum Claimed {
    Ours(Claim),
    /// The key holds this record, of another call.
    Taken(Vec<u8>),
    /// The call's `timeout` ended before the store had answered.
    TooLate,
}

/// Asks for the key, and waits for no longer than `time_left`.
pub(super) async fn claim(
    lease: &Arc<Lease>,
    clock: &Clock,
    time_left: Option<Duration>,
) -> Result<Claimed, StoreError> {
    let (lease, record_clock) = (Arc::clone(lease), clock.without_sleeper());
    let now = record_clock.now();
    let link = match lease.settings.store() {
        Reach::Remote(store) => Arc::clone(store).open(),
        Reach::InProcess(swap) => {
            return Ok(match swap(&lease.claim_swap(now))? {
                Swapped::Done => Claimed::Ours(Claim::new(lease, record_clock, now, None)),
                Swapped::Refused(record) => Claimed::Taken(record.unwrap_or_default()),
            });
        }
    };
    let requested = Instant::now();
    let deadline = requested + time_left.unwrap_or(LONGEST_TIME).min(LONGEST_TIME);
    let start_by = deadline.min(requested + START_WITHIN);
    let own_link = Arc::clone(&link);
    let reply = link.dispatcher().ask(Urgency::Newcomer, |reply| async move {
        let mut claiming = pin!(claim_remotely(&own_link, lease, record_clock, now, start_by));
        // A claim that nobody receives is dropped, which frees the key. Its try is not cut short, or the release
        // could overtake it.
        if time_left.is_none() {
            return drop(reply.send(claiming.await));
        }
        match own_link.dispatcher().until(deadline, &mut claiming).await {
            Some(Err(_)) if Instant::now() >= deadline => drop(reply.send(Ok(Claimed::TooLate))),
            Some(claimed) => drop(reply.send(claimed)),
            None => drop((reply.send(Ok(Claimed::TooLate)), claiming.await)),
        }
    });
    clock.wait_for(reply).await
}

async fn claim_remotely(
    link: &Arc<dyn Link>,
    lease: Arc<Lease>,
    clock: Clock,
    now: Duration,
    start_by: Instant,
) -> Result<Claimed, StoreError> {
    let (mut operation, requested) = (Operation::new(&lease.claim_swap(now)), Instant::now());
    let mut answer = try_quickly(&**link, &operation, start_by).await;
    let was_claimed = answer == Ok(Swapped::Done);
    // After a slow answer the body could start with too little of the lease left.
    if was_claimed && requested.elapsed() >= lease.renewal_period() {
        lease.confirm(operation.last_sent());
        operation = Operation::new(&lease.claim_swap(now.saturating_add(requested.elapsed())));
        answer = try_quickly(&**link, &operation, Instant::now() + START_WITHIN).await;
    }
    match answer {
        Ok(Swapped::Done) => {
            lease.confirm(operation.last_sent());
            // Renewals start here, since the caller's future may not be polled again for a while.
            let renewals = Renewals::start(link, &lease, now.saturating_add(requested.elapsed()))?;
            Ok(Claimed::Ours(Claim::new(lease, clock, now, Some((Arc::clone(link), renewals)))))
        }
        Ok(Swapped::Refused(record)) => Ok(Claimed::Taken(record.unwrap_or_default())),
        Err(error) => {
            if was_claimed || operation.may_have_landed() {
                let withdrawing = withdraw(Arc::clone(link), lease, now);
                let _too_many_newcomers = link.dispatcher().spawn(Urgency::Newcomer, withdrawing);
            }
            Err(error)
        }
    }
}

/// Deletes a claim that may have landed unheard, and would block the key for a lease though no body runs.
///
/// That harms nobody else, so this takes none of the room that is kept for holders.
async fn withdraw(link: Arc<dyn Link>, lease: Arc<Lease>, now: Duration) {
    let deletion =
        Swap { accepts_absent: false, replacement: None, priority: Priority::Newcomer, ..lease.claim_swap(now) };
    let (deletion, lapses) = (Operation::new(&deletion), Instant::now() + lease.length());
    let (mut tries, mut times_absent) = (0, 0);
    while times_absent < QUICK_TRIES && Instant::now() < lapses {
        match link.try_swap(&deletion, lapses).await {
            // The claim may be only just behind, on another connection to a server that has thawed.
            Ok(Swapped::Refused(None)) => times_absent += 1,
            Ok(_) => return,
            Err(_) => {}
        }
        tries += 1;
        link.dispatcher().sleep_until(Instant::now() + tries::pause_after(tries)).await;
    }
}

async fn try_quickly(link: &dyn Link, operation: &Arc<Operation>, start_by: Instant) -> Answer {
    let pause = |duration| link.dispatcher().sleep_until(Instant::now() + duration);
    tries::quickly(start_by, || link.try_swap(operation, start_by), pause).await
}
