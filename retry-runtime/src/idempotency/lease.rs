//! The background's side of a key: taking the lease, renewing it, and the write that ends it.
//!
//! Each is a task of the store's dispatcher, so it goes on while the caller blocks, is not polled or has gone.

use std::{
    future::pending,
    pin::pin,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use futures_channel::oneshot;

use super::{
    dispatch::{Link, Operation, Reply, Try, Urgency},
    liveness::Liveness,
    record::{Head, Owner},
    request::{Idempotency, KeyedRequest},
    swap::{Answer, LONGEST_TIME, Priority, Swap, Swapped, digest_of},
    tries::{self, QUICK_TRIES, START_WITHIN, holder_retries_at, holder_starts_by},
};
use crate::{
    digest::Digest,
    error::{StoreError, StoreErrorKind},
    observe::telemetry,
    sync::lock,
    time::first_of,
};

/// A lease is renewed this often, which leaves two thirds of it for a store that is down to come back.
const RENEWALS_PER_LEASE: u32 = 3;

pub(super) struct Lease {
    pub(super) settings: Idempotency,
    pub(super) owner: Owner,
    key: String,
    /// Set if the store is in this process.
    digest: Option<Digest>,
    /// The record that says this call is running.
    claim: Head,
    /// It stands in for renewals if the store is in this process.
    liveness: Option<Arc<Liveness>>,
    /// When the claim ends unless it is renewed, once a store outside this process has confirmed it.
    ends: Mutex<Option<Instant>>,
    is_ending: AtomicBool,
}

impl Lease {
    pub(super) fn new(request: &KeyedRequest) -> Result<Self, StoreError> {
        let settings = request.settings.clone();
        let (key, owner) = request.key_and_owner()?;
        let liveness = settings.is_in_memory().then(|| Arc::new(Liveness::new(settings.lease())));
        Ok(Self {
            digest: settings.is_in_memory().then(|| digest_of(&key)),
            settings,
            owner,
            key,
            claim: owner.claim(),
            liveness,
            ends: Mutex::default(),
            is_ending: AtomicBool::new(false),
        })
    }

    /// The swap that takes the key if it is free or already ours.
    pub(super) fn claim_swap(&self, now: Duration) -> Swap<'_> {
        Swap {
            key: &self.key,
            digest: self.digest,
            expected: &self.claim,
            accepts_absent: true,
            replacement: Some(&self.claim),
            ttl: self.length(),
            now,
            holder: self.liveness.as_ref(),
            priority: self.confirmed_end().map_or(Priority::Newcomer, |lease_ends| Priority::Renewal { lease_ends }),
        }
    }

    /// An absent key is not taken again: someone else may have run and released meanwhile.
    pub(super) fn renewal_swap(&self, now: Duration) -> Swap<'_> {
        Swap { accepts_absent: false, ..self.claim_swap(now) }
    }

    /// The swap that leaves `record` under the key, or frees it.
    pub(super) fn final_swap<'a>(&'a self, record: Option<&'a [u8]>, now: Duration) -> Swap<'a> {
        let priority = self.confirmed_end().map_or(Priority::Newcomer, |lease_ends| Priority::Save { lease_ends });
        Swap { replacement: record, ttl: self.settings.ttl(), holder: None, priority, ..self.claim_swap(now) }
    }

    pub(super) fn length(&self) -> Duration {
        self.settings.lease().min(LONGEST_TIME)
    }

    pub(super) fn renewal_period(&self) -> Duration {
        self.length() / RENEWALS_PER_LEASE
    }

    pub(super) fn renewal_due(&self) -> Instant {
        let ends = self.ends();
        ends.checked_sub(self.renewal_period() * (RENEWALS_PER_LEASE - 1)).unwrap_or(ends)
    }

    /// Notes that the store has taken a claim or a renewal which was sent at `sent`.
    pub(super) fn confirm(&self, sent: Instant) {
        *lock(&self.ends) = Some(sent + self.length());
    }

    /// Notes that the store no longer has the claim.
    pub(super) fn lose(&self) {
        *lock(&self.ends) = Some(Instant::now());
    }

    /// When the claim ends in a store outside this process, at the earliest.
    pub(super) fn ends(&self) -> Instant {
        self.confirmed_end().unwrap_or_else(Instant::now)
    }

    fn confirmed_end(&self) -> Option<Instant> {
        if self.liveness.is_some() { None } else { *lock(&self.ends) }
    }

    pub(super) fn is_lost(&self) -> bool {
        self.confirmed_end().is_some_and(|ends| Instant::now() >= ends)
    }

    /// Notes that the save or the release has begun.
    pub(super) fn begin_ending(&self) {
        self.is_ending.store(true, SeqCst);
    }

    pub(super) fn is_ending(&self) -> bool {
        self.is_ending.load(SeqCst)
    }

    /// Tells a store in this process that the holder has gone. The claim then stands for as long as it would have
    /// with renewals: one lease from the last.
    pub(super) fn abandon(&self, claimed: Duration, now: Duration) {
        let Some(liveness) = &self.liveness else { return };
        let since_renewal = now.saturating_sub(claimed).as_nanos() % self.renewal_period().as_nanos();
        let since_renewal = Duration::from_nanos(since_renewal.try_into().unwrap_or(u64::MAX));
        liveness.set_end(now.saturating_sub(since_renewal).saturating_add(self.length()));
    }
}

/// Asks a store outside this process for the key. Gives the renewals of the new claim, or else the record of another call.
pub(super) async fn take(
    link: &Arc<dyn Link>,
    lease: &Arc<Lease>,
    now: Duration,
    start_by: Instant,
) -> Result<Result<Renewals, Vec<u8>>, StoreError> {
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
            Renewals::start(link, lease, now.saturating_add(requested.elapsed())).map(Ok)
        }
        Ok(Swapped::Refused(record)) => Ok(Err(record.unwrap_or_default())),
        Err(error) => {
            if was_claimed || operation.may_have_landed() {
                let withdrawing = withdraw(Arc::clone(link), Arc::clone(lease), now);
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

/// A renewal that has hung for this share of the lease gets another beside it. Two such fit before the lease ends.
const PATIENCE_PER_LEASE: u32 = 4;

/// The renewals of one lease, which stop when this is dropped.
pub(super) struct Renewals {
    _stop: oneshot::Sender<()>,
}

impl Renewals {
    /// Starts to renew a claim that the store has confirmed. The caller's clock reads `now`.
    pub(super) fn start(link: &Arc<dyn Link>, lease: &Arc<Lease>, now: Duration) -> Result<Self, StoreError> {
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
            let renewal =
                Operation::new(&self.lease.renewal_swap(self.started.1.saturating_add(self.started.0.elapsed())));
            let mut first = pin!(async {
                let answer = self.link.try_swap(&renewal, holder_starts_by()).await;
                if answer == Ok(Swapped::Done) {
                    self.lease.confirm(renewal.last_sent());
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
            telemetry::store_failed(self.lease.settings.name(), "renew", error);
        }
    }
}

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
