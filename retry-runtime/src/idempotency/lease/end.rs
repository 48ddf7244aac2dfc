//! The write that ends a lease in a store outside this process.

use std::{
    pin::pin,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use futures_channel::oneshot;

use super::{Lease, Write, outcome, renew::Renewals};
use crate::{
    error::StoreError,
    idempotency::{
        dispatch::{Link, Operation, Reply, Urgency},
        tries::{QUICK_TRIES, START_WITHIN, holder_retries_at, holder_starts_by},
    },
    observe::telemetry,
    sync::lock,
};

/// Starts the write. The reply comes once it is made, has failed its quick tries, or has taken [`START_WITHIN`].
///
/// `record` is `None` for a release.
pub(in crate::idempotency) fn write(
    link: &Arc<dyn Link>,
    lease: &Arc<Lease>,
    write: Write,
    record: Option<&[u8]>,
    now: Duration,
    renewals: Option<Renewals>,
) -> Reply<()> {
    lease.begin_ending();
    let pending = link.dispatcher().writes.begin();
    let operation = Operation::new(&lease.swap(write, &lease.claim(), record, now));
    let (own_link, lease, requested) = (Arc::clone(link), Arc::clone(lease), Instant::now());
    link.dispatcher().ask(Urgency::Holder, |reply| async move {
        // A large result may queue or travel for longer than the lease, so a claim that would expire is still renewed.
        // One that lasts is not, since each renewal would change the record that this write expects.
        let renewals = renewals.filter(|_| !lease.is_lasting);
        let caller = Caller { reply: Mutex::new(Some(reply)), lease: &lease, write };
        let mut writing = pin!(keep_trying(&*own_link, &caller, operation, renewals));
        let written = if let Some(written) = own_link.dispatcher().until(requested + START_WITHIN, &mut writing).await {
            written
        } else {
            // Nothing has failed yet, so the caller has nothing to log.
            caller.tell(Ok(()));
            writing.await
        };
        match &written {
            Err(error) if write == Write::Result => {
                own_link.dispatcher().count_lost_save();
                telemetry::save_lost(lease.settings.name(), error, lease.is_lasting);
            }
            Ok(()) | Err(_) => {}
        }
        drop(pending);
        caller.tell(written);
    })
}

/// Tries until the store has answered, or has failed for the length of a lease and the lease is over.
async fn keep_trying(
    link: &dyn Link,
    caller: &Caller<'_>,
    mut operation: Arc<Operation>,
    mut renewals: Option<Renewals>,
) -> Result<(), StoreError> {
    let (mut failures, mut first_failure) = (0, None);
    loop {
        let has_failed_for_a_lease =
            first_failure.is_some_and(|first: Instant| first.elapsed() >= caller.lease.length());
        if has_failed_for_a_lease {
            // A store that takes renewals and never the save would otherwise keep this, and `flush`, going for ever.
            drop(renewals.take());
        }
        let is_last_chance = has_failed_for_a_lease && caller.lease.ends() <= Instant::now();
        let answer = link.try_swap(&operation, holder_starts_by()).await;
        if let Some(again) = caller.lease.again(caller.write, &operation, &answer) {
            operation = again;
            continue;
        }
        let error = match answer {
            Ok(swapped) => return outcome(caller.write, Ok(operation.swap().allowing_repeats(swapped))),
            Err(error) => error,
        };
        failures += 1;
        first_failure.get_or_insert_with(Instant::now);
        if failures >= QUICK_TRIES && is_last_chance {
            return Err(error);
        }
        if failures == QUICK_TRIES {
            caller.tell(Err(error));
        }
        link.dispatcher().sleep_until(holder_retries_at(failures, caller.lease.ends())).await;
    }
}

/// The call that is waiting for the write, for a while.
struct Caller<'a> {
    reply: Mutex<Option<oneshot::Sender<Result<(), StoreError>>>>,
    lease: &'a Lease,
    write: Write,
}

impl Caller<'_> {
    /// Lets the caller go on. It logs a failure in its own span, unless it has gone.
    fn tell(&self, written: Result<(), StoreError>) {
        let untold = match lock(&self.reply).take() {
            Some(reply) => reply.send(written).err(),
            None => Some(written),
        };
        if let Some(Err(error)) = untold {
            telemetry::store_failed(self.lease.settings.name(), self.write.name(), &error);
        }
    }
}
