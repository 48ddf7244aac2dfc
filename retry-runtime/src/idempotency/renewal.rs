//! Keeping a claim alive for as long as its holder is.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    sync::Arc,
    task::Poll,
    time::{Duration, Instant},
};

use futures_channel::oneshot;

use super::{
    dispatch::{Link, Operation, Urgency},
    lease::Lease,
    swap::Swapped,
    tries::{holder_retries_at, holder_starts_by},
};
use crate::{
    error::{StoreError, StoreErrorKind},
    observe::telemetry,
};

/// The renewals of one lease, which stop when this is dropped.
pub(super) struct Renewals {
    _stop: oneshot::Sender<()>,
}

impl Renewals {
    /// Starts to renew a claim that was sent at `sent`, when the caller's clock read `now`.
    pub(super) fn start(
        link: &Arc<dyn Link>,
        lease: &Arc<Lease>,
        sent: Instant,
        now: Duration,
    ) -> Result<Self, StoreError> {
        let (stop, mut stopped) = oneshot::channel();
        let (own_link, lease) = (Arc::clone(link), Arc::clone(lease));
        link.dispatcher().spawn(Urgency::Holder, async move {
            let mut renewing = pin!(keep_renewing(&*own_link, &lease, sent, now));
            // The stop is looked at first, since a renewal that crosses its own call's save is refused.
            poll_fn(|cx| match Pin::new(&mut stopped).poll(cx) {
                Poll::Ready(_) => Poll::Ready(()),
                Poll::Pending => renewing.as_mut().poll(cx),
            })
            .await;
        })?;
        Ok(Self { _stop: stop })
    }
}

async fn keep_renewing(link: &dyn Link, lease: &Lease, claimed: Instant, now: Duration) {
    let log = |error: &StoreError| telemetry::store_failed(lease.settings.name(), "renew", error);
    let (mut due, mut failures) = (claimed + lease.renewal_period(), 0);
    loop {
        link.dispatcher().sleep_until(due).await;
        let renewal = Operation::new(&lease.renewal_swap(now.saturating_add(claimed.elapsed())));
        match link.try_swap(&renewal, holder_starts_by()).await {
            Ok(Swapped::Done) => {
                lease.confirm(renewal.last_sent());
                (due, failures) = (renewal.last_sent() + lease.renewal_period(), 0);
            }
            Ok(Swapped::Refused(_)) => {
                lease.lose();
                log(&StoreError::of(StoreErrorKind::LeaseLost, "the lease was lost"));
                // The task stays, which keeps the store's threads for the save.
                return std::future::pending().await;
            }
            Err(error) => {
                failures += 1;
                if failures == 1 {
                    log(&error);
                }
                due = holder_retries_at(failures, lease.ends());
            }
        }
    }
}
