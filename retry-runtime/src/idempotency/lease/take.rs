//! Taking a key in a store outside this process.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Lease, Write, renew::Renewals};
use crate::{
    error::StoreError,
    idempotency::{
        dispatch::{Link, Operation, Urgency},
        swap::{Answer, Priority, Swap, Swapped},
        tries::{self, QUICK_TRIES, START_WITHIN},
    },
};

/// Asks a store outside this process for the key. Gives the renewals of the new claim, or else the record of another call.
pub(in crate::idempotency) async fn take(
    link: &Arc<dyn Link>,
    lease: &Arc<Lease>,
    now: Duration,
    start_by: Instant,
) -> Result<Result<Renewals, Vec<u8>>, StoreError> {
    let (first, requested) = (lease.claiming(Write::Claim, now), Instant::now());
    let mut operation = Arc::clone(&first);
    let mut answer = try_quickly(&**link, lease, &mut operation, start_by).await;
    // After a slow answer the body could start with too little of the lease left.
    if answer == Ok(Swapped::Done) && requested.elapsed() >= lease.renewal_period() {
        lease.confirm(&operation);
        operation = lease.claiming(Write::Claim, now.saturating_add(requested.elapsed()));
        answer = try_quickly(&**link, lease, &mut operation, Instant::now() + START_WITHIN).await;
    }
    match answer {
        Ok(Swapped::Done) => {
            lease.confirm(&operation);
            // Renewals start here, since the caller's future may not be polled again for a while.
            Renewals::start(link, lease, now.saturating_add(requested.elapsed())).map(Ok)
        }
        Ok(Swapped::Refused(record)) => Ok(Err(record.unwrap_or_default())),
        Err(error) => {
            // An operation that follows another may be rewriting a claim of ours that is there already.
            if operation.may_have_landed() || !Arc::ptr_eq(&first, &operation) {
                let withdrawing = withdraw(Arc::clone(link), Arc::clone(lease), now);
                let _too_many_newcomers = link.dispatcher().spawn(Urgency::Newcomer, withdrawing);
            }
            Err(error)
        }
    }
}

/// Deletes a claim that may have landed unheard, and would block the key though no body runs.
///
/// That harms nobody else, so this takes none of the room that is kept for holders.
async fn withdraw(link: Arc<dyn Link>, lease: Arc<Lease>, now: Duration) {
    let claim = lease.claim();
    let deletion =
        Swap { accepts_absent: false, priority: Priority::Newcomer, ..lease.swap(Write::Release, &claim, None, now) };
    let (mut deletion, lapses) = (Operation::new(&deletion), Instant::now() + lease.length());
    let (mut tries, mut times_absent) = (0, 0);
    while times_absent < QUICK_TRIES && Instant::now() < lapses {
        let answer = link.try_swap(&deletion, lapses).await;
        if let Some(again) = lease.again(Write::Release, &deletion, &answer) {
            deletion = again;
            continue;
        }
        match answer {
            // The claim may be only just behind, on another connection to a server that has thawed.
            Ok(Swapped::Refused(None)) => times_absent += 1,
            Ok(_) => return,
            Err(_) => {}
        }
        tries += 1;
        link.dispatcher().sleep_until(Instant::now() + tries::pause_after(tries)).await;
    }
}

async fn try_quickly(link: &dyn Link, lease: &Lease, operation: &mut Arc<Operation>, start_by: Instant) -> Answer {
    let pause = |duration| link.dispatcher().sleep_until(Instant::now() + duration);
    loop {
        let answer = tries::quickly(start_by, || link.try_swap(operation, start_by), pause).await;
        let Some(again) = lease.again(Write::Claim, operation, &answer) else { return answer };
        *operation = again;
    }
}
