//! The write that ends a lease: a save or a release. It is tried until the lease is over, with or without its caller.

use std::{
    pin::pin,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use futures_channel::oneshot;

use super::{
    dispatch::{Link, Operation, Reply, Urgency},
    lease::Lease,
    renewal::Renewals,
    swap::{Answer, Swapped},
    tries::{QUICK_TRIES, START_WITHIN, holder_retries_at, holder_starts_by},
};
use crate::{
    error::{StoreError, StoreErrorKind},
    observe::telemetry,
    sync::lock,
};

/// What is written when a lease ends: a record to save, or `None` to release the key.
pub(super) type FinalRecord<'a> = Option<&'a [u8]>;

/// The name of the write in logs and metrics.
pub(super) fn operation_name(record: FinalRecord<'_>) -> &'static str {
    if record.is_some() { "save" } else { "release" }
}

/// Whether the store has taken the write.
pub(super) fn outcome(answer: Answer) -> Result<(), StoreError> {
    match answer? {
        Swapped::Done => Ok(()),
        Swapped::Refused(_) => {
            Err(StoreError::of(StoreErrorKind::LeaseLost, "the lease was lost, and another call has the key"))
        }
    }
}

/// Starts the write. The reply comes once it is made, has failed its quick tries, or has taken [`START_WITHIN`].
///
/// The `renewals` go on meanwhile, since a large result may queue or travel for longer than the lease.
pub(super) fn write(
    link: &Arc<dyn Link>,
    lease: &Arc<Lease>,
    record: FinalRecord<'_>,
    now: Duration,
    renewals: Option<Renewals>,
) -> Reply<()> {
    lease.begin_ending();
    let is_save = record.is_some();
    let pending = link.dispatcher().begin_write(is_save);
    let operation = Operation::new(&lease.final_swap(record, now));
    let (own_link, lease, requested) = (Arc::clone(link), Arc::clone(lease), Instant::now());
    link.dispatcher().ask(Urgency::Holder, |reply| async move {
        let caller = Caller { reply: Mutex::new(Some(reply)), lease: &lease, operation: &operation };
        let mut writing = pin!(keep_trying(&*own_link, &caller, renewals));
        let written = if let Some(written) = own_link.dispatcher().until(requested + START_WITHIN, &mut writing).await {
            written
        } else {
            // Nothing has failed yet, so the caller has nothing to log.
            caller.tell(Ok(()));
            writing.await
        };
        match &written {
            Ok(()) => pending.succeed(),
            Err(error) if is_save => telemetry::save_lost(lease.settings.name(), error),
            Err(_) => {}
        }
        caller.tell(written);
    })
}

/// Tries until the store has answered, or has failed for the length of a lease and the lease is over.
async fn keep_trying(link: &dyn Link, caller: &Caller<'_>, mut renewals: Option<Renewals>) -> Result<(), StoreError> {
    let (mut failures, mut first_failure) = (0, None);
    loop {
        let has_failed_for_a_lease =
            first_failure.is_some_and(|first: Instant| first.elapsed() >= caller.lease.length());
        if has_failed_for_a_lease {
            // A store that takes renewals and never the save would otherwise keep this, and `flush`, going for ever.
            drop(renewals.take());
        }
        let is_last_chance = has_failed_for_a_lease && caller.lease.ends() <= Instant::now();
        let error = match link.try_swap(caller.operation, holder_starts_by()).await {
            Ok(swapped) => return outcome(Ok(caller.operation.swap().allowing_repeats(swapped))),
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
    operation: &'a Arc<Operation>,
}

impl Caller<'_> {
    /// Lets the caller go on. It logs a failure in its own span, unless it has gone.
    fn tell(&self, written: Result<(), StoreError>) {
        let untold = match lock(&self.reply).take() {
            Some(reply) => reply.send(written).err(),
            None => Some(written),
        };
        if let Some(Err(error)) = untold {
            telemetry::store_failed(
                self.lease.settings.name(),
                operation_name(self.operation.swap().replacement()),
                &error,
            );
        }
    }
}
