//! Renewing a lease in a store outside this process.

use std::{
    future::pending,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_channel::oneshot;

use super::{Lease, Write};
use crate::{
    error::{StoreError, StoreErrorKind},
    idempotency::{
        dispatch::{Link, Try, Urgency},
        swap::Swapped,
        tries::{holder_retries_at, holder_starts_by},
    },
    observe::telemetry,
    time::first_of,
};

/// A renewal that has hung for this share of the lease gets another beside it. Two such fit before the lease ends.
const PATIENCE_PER_LEASE: u32 = 4;

/// The renewals of one lease, which stop when this is dropped.
pub(in crate::idempotency) struct Renewals {
    _stop: oneshot::Sender<()>,
}

impl Renewals {
    /// Starts to renew a claim that the store has confirmed. The caller's clock reads `now`.
    pub(in crate::idempotency) fn start(
        link: &Arc<dyn Link>,
        lease: &Arc<Lease>,
        now: Duration,
    ) -> Result<Self, StoreError> {
        let (stop, stopped) = oneshot::channel();
        let (own_link, lease, started) = (Arc::clone(link), Arc::clone(lease), Instant::now());
        link.dispatcher().spawn(Urgency::Holder, async move {
            let renewer = Renewer { link: &*own_link, lease: &lease, started: (started, now) };
            first_of(async { stopped.await.unwrap_or(()) }, renewer.keep_renewing()).await;
        })?;
        Ok(Self { _stop: stop })
    }
}

struct Renewer<'a> {
    link: &'a dyn Link,
    lease: &'a Lease,
    /// When it started, in real time and by the caller's clock.
    started: (Instant, Duration),
}

impl Renewer<'_> {
    async fn keep_renewing(&self) {
        let (mut due, mut failures) = (self.lease.renewal_due(), 0);
        loop {
            self.link.dispatcher().sleep_until(due).await;
            match self.renew().await {
                Ok(Swapped::Done) => (due, failures) = (self.lease.renewal_due(), 0),
                Ok(Swapped::Refused(_)) => {
                    self.lease.lose();
                    self.log(&StoreError::of(StoreErrorKind::LeaseLost, "the lease was lost"));
                    // The task stays, which keeps the store's threads for the save.
                    return pending().await;
                }
                Err(error) => {
                    failures += 1;
                    if failures == 1 {
                        self.log(&error);
                    }
                    due = holder_retries_at(failures, self.lease.ends());
                }
            }
        }
    }

    /// Makes one try, and more beside it if it hangs, since its own time limit may be longer than the lease.
    fn renew(&self) -> Try<'_> {
        Box::pin(async move {
            let renewal = self.lease.claiming(Write::Renewal, self.started.1.saturating_add(self.started.0.elapsed()));
            let mut first = pin!(async {
                let mut operation = Arc::clone(&renewal);
                let mut answer = self.link.try_swap(&operation, holder_starts_by()).await;
                while let Some(again) = self.lease.again(Write::Renewal, &operation, &answer) {
                    operation = again;
                    answer = self.link.try_swap(&operation, holder_starts_by()).await;
                }
                if answer == Ok(Swapped::Done) {
                    self.lease.confirm(&operation);
                }
                answer
            });
            loop {
                let patience = self.lease.length() / PATIENCE_PER_LEASE;
                match self.link.dispatcher().until(Instant::now() + patience, &mut first).await {
                    Some(answer) => return answer,
                    None if self.lease.is_lost() => return first.await,
                    None if renewal.may_have_landed() => return first_of(first, self.renew()).await,
                    // It is still in the queue, where another would only make the queue longer.
                    None => {}
                }
            }
        })
    }

    /// Once the save has begun, that reports for itself, and a renewal which crosses it is refused.
    fn log(&self, error: &StoreError) {
        if !self.lease.is_ending() {
            telemetry::store_failed(self.lease.settings.name(), Write::Renewal.name(), error);
        }
    }
}
