//! The caller's side of a key: getting it or its stored result, and knowing at each moment what the store must be told.

use std::{
    mem,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    codec::{Codec, Encoded},
    dispatch::{Link, Reply, Urgency},
    lease::{self, Lease, Renewals, Write},
    pending::Ticket,
    record::{self, Owner, State, StoredResult},
    request::KeyedRequest,
    store::Backend,
    swap::{LONGEST_TIME, Swap, Swapped},
    tries::START_WITHIN,
};
use crate::{
    error::{RetryError, StoreError, StoreErrorKind},
    observe::telemetry,
    time::{Clock, Pause, StopSignal, block_on},
};

/// While another call runs, the key is polled at intervals that double from the first of these to the second.
pub(super) const FIRST_POLL: Duration = Duration::from_millis(5);
pub(super) const SLOWEST_POLL: Duration = Duration::from_millis(100);

pub(crate) enum Acquired {
    Claimed(Claim),
    Stored(StoredResult<Vec<u8>>),
}

/// Claims the key or finds its stored result, within `time_left`. While another call holds it, waits for up to `wait`.
/// A claim that `is_lasting` is in doubt once its lease has ended, where another is free.
pub(crate) async fn acquire(
    request: &KeyedRequest,
    is_lasting: bool,
    clock: &Clock,
    time_left: Option<Duration>,
    stop: Option<&StopSignal>,
) -> Result<Acquired, RetryError> {
    let acquired = poll_key(request, is_lasting, clock, time_left, stop).await;
    if let Err(RetryError::Store(error)) = &acquired {
        telemetry::store_failed(request.settings.name(), "claim", error);
    }
    acquired
}

async fn poll_key(
    request: &KeyedRequest,
    is_lasting: bool,
    clock: &Clock,
    time_left: Option<Duration>,
    stop: Option<&StopSignal>,
) -> Result<Acquired, RetryError> {
    request.settings.check()?;
    let lease = Arc::new(Lease::new(request, is_lasting).map_err(RetryError::Store)?);
    let max_wait = request.wait().min(time_left.unwrap_or(Duration::MAX));
    // A call with neither a `timeout` nor a `wait` has no use for the time.
    let started = if time_left.is_none() && max_wait.is_zero() { Duration::ZERO } else { clock.now() };
    let left_of = |limit: Duration| limit.saturating_sub(clock.now().saturating_sub(started));
    let (mut poll, mut has_waited) = (FIRST_POLL, false);
    loop {
        // A first attempt is made however little time it has, but not once the wait for its key has used all of it.
        let is_too_late = || {
            (has_waited || !lease.settings.is_in_memory()) && time_left.is_some_and(|limit| left_of(limit).is_zero())
        };
        match claim(&lease, clock, time_left.map(left_of)).await.map_err(RetryError::Store)? {
            Claimed::Ours(claim) if claim.is_lost() => return Err(RetryError::Store(lease_too_short())),
            Claimed::Ours(claim) if !is_too_late() => return Ok(Acquired::Claimed(claim)),
            Claimed::Ours(_) | Claimed::TooLate if has_waited => return Err(RetryError::InProgress),
            Claimed::Ours(_) | Claimed::TooLate => return Err(RetryError::Store(timeout_ended())),
            Claimed::Taken(record) => match result_in(&record, &lease.owner, request, clock) {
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
pub(super) fn result_in(
    record: &[u8],
    owner: &Owner,
    request: &KeyedRequest,
    clock: &Clock,
) -> Result<StoredResult<Vec<u8>>, RetryError> {
    let (holder, state) = record::read(record).map_err(RetryError::Store)?;
    // A record from before the function had a fingerprint has none to compare.
    if holder.fingerprint.zip(owner.fingerprint).is_some_and(|(theirs, ours)| theirs != ours)
        && holder.fingerprint != request.former_fingerprint
    {
        return Err(RetryError::KeyReused);
    }
    match state {
        State::Done(result) | State::SettledAsDone { result, .. } => {
            Ok(StoredResult { encoding: result.encoding, bytes: result.bytes.to_vec() })
        }
        State::RunningUntil { .. } if state.age_of_doubt(clock).is_some() => {
            // Its holder cannot say so.
            telemetry::key_in_doubt(request.settings.name(), "its lease has run out");
            Err(RetryError::InDoubt)
        }
        State::Running | State::RunningUntil { .. } => Err(RetryError::InProgress),
        // Any other call takes such a key.
        State::SettledAsFailed { .. } => Err(RetryError::Store(StoreError::of(
            StoreErrorKind::InvalidRecord,
            "this key has been settled, and a transaction can take it before its `ttl` ends only if its store has `records`",
        ))),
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

enum Claimed {
    Ours(Claim),
    /// The key holds this record, of another call.
    Taken(Vec<u8>),
    /// The call's `timeout` ended before the store had answered.
    TooLate,
}

/// Asks for the key, and waits for no longer than `time_left`.
async fn claim(lease: &Arc<Lease>, clock: &Clock, time_left: Option<Duration>) -> Result<Claimed, StoreError> {
    let (lease, record_clock) = (Arc::clone(lease), clock.without_sleeper());
    let now = record_clock.now();
    let link = match lease.settings.store() {
        Backend::Remote(store) => Arc::clone(store).open(),
        Backend::Memory(records) => {
            let claim = lease.claim();
            let swap = lease.swap(Write::Claim, &claim, Some(&claim), now);
            let mut answer = records.swap(&swap);
            while let Some(expected) = lease.replaceable(Write::Claim, &swap, &answer) {
                answer = records.swap(&Swap { expected, ..swap });
            }
            return Ok(match answer? {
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
        let mut claiming = pin!(async {
            Ok(match lease::take(&own_link, &lease, now, start_by).await? {
                Ok(renewals) => {
                    Claimed::Ours(Claim::new(lease, record_clock, now, Some((Arc::clone(&own_link), renewals))))
                }
                Err(record) => Claimed::Taken(record),
            })
        });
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

/// The right to run the body for one key.
///
/// It always knows what the store should be told if the call ended now, and a drop tells it that. So a panic or a
/// cancellation loses nothing that is known.
pub(crate) struct Claim {
    lease: Arc<Lease>,
    clock: Clock,
    claimed: Duration,
    /// Set if the store is outside this process.
    remote: Option<(Arc<dyn Link>, Renewals)>,
    ending: Ending,
    /// Set if an attempt has timed out. It may yet have its effect, so the key is not released when the call fails.
    had_timed_out_attempt: bool,
    /// Set once the attempts have ended, after which `ending` stays as it is.
    is_complete: bool,
    /// `flush` waits for this, which is dropped once the last write has begun.
    _holding: Ticket,
}

enum Ending {
    /// The body has had no effect, so the key is free again.
    Release,
    /// The body may have had its effect, so the claim stands until its lease ends.
    Lapse,
    /// The body may have had its effect, for this reason, so the key is kept until somebody settles it.
    Doubt(&'static str),
    Save(Vec<u8>),
    /// One of the others has been acted on.
    Over,
}

/// A write that ends a claim.
enum Writing {
    Over(Result<(), StoreError>),
    Awaiting(Reply<()>),
}

impl Claim {
    fn new(lease: Arc<Lease>, clock: Clock, claimed: Duration, remote: Option<(Arc<dyn Link>, Renewals)>) -> Self {
        Self {
            _holding: lease.settings.store().holders().begin(),
            lease,
            clock,
            claimed,
            remote,
            ending: Ending::Release,
            had_timed_out_attempt: false,
            is_complete: false,
        }
    }

    /// Whether the lease has ended while attempts could still follow.
    pub(crate) fn is_lost(&self) -> bool {
        !self.is_complete && self.lease.is_lost()
    }

    pub(crate) fn check_lease(&self) -> Result<(), RetryError> {
        if self.is_lost() { Err(RetryError::Store(lease_too_short())) } else { Ok(()) }
    }

    pub(crate) fn note_attempt_began(&mut self) {
        if !self.is_complete {
            self.ending = if self.lease.is_lasting {
                Ending::Doubt("an attempt was cancelled or has panicked")
            } else {
                Ending::Lapse
            };
        }
    }

    /// Notes that the attempt has ended in an error that may be retried. If it or an earlier one `may_have_run`, only a
    /// success ends that doubt.
    pub(crate) fn note_attempt_failed(&mut self, timed_out: bool, may_have_run: bool) {
        self.had_timed_out_attempt |= timed_out;
        if self.lease.is_lasting && !self.is_complete {
            self.ending = if may_have_run { Ending::Doubt("an attempt may have run") } else { Ending::Release };
        }
    }

    pub(crate) fn end_in_success<T>(&mut self, codec: Codec<T>, value: &T) {
        let owner = self.lease.owner;
        let (record, problem) = match (codec.encode)(value) {
            // A result that cannot be read back is kept all the same, since a later version of its type may read it.
            Ok(Encoded { result, replay_error }) => (owner.record(State::Done(result.as_slice())), replay_error),
            Err(error) => (owner.record(State::Unstorable { cause: &error.to_string() }), Some(error)),
        };
        self.end(Ending::Save(record));
        if let Some(error) = problem {
            telemetry::store_failed(self.lease.settings.name(), "encode", &error);
        }
    }

    pub(crate) fn end_in_doubt(&mut self) {
        self.end(Ending::Doubt("an attempt's outcome is unknown"));
    }

    fn end(&mut self, ending: Ending) {
        if !mem::replace(&mut self.is_complete, true) {
            self.ending = ending;
        }
    }

    /// Saves the result or releases the key. Whatever goes wrong is logged, and the caller keeps its own result.
    pub(crate) async fn finish(mut self) {
        if !self.lease.is_lasting {
            self.end(if self.had_timed_out_attempt { Ending::Lapse } else { Ending::Release });
        }
        let Some((operation, writing)) = self.start_writing() else { return };
        let written = match writing {
            Writing::Over(written) => written,
            Writing::Awaiting(reply) => self.clock.wait_for(reply).await,
        };
        self.log(operation, written);
    }

    /// Starts the write that is due and gives its name, or else lets the claim lapse.
    fn start_writing(&mut self) -> Option<(&'static str, Writing)> {
        let (write, record) = match mem::replace(&mut self.ending, Ending::Over) {
            Ending::Over => return None,
            Ending::Lapse => {
                self.lease.abandon(self.claimed, self.clock.now());
                return None;
            }
            Ending::Release => (Write::Release, None),
            Ending::Doubt(cause) => {
                telemetry::key_in_doubt(self.lease.settings.name(), cause);
                let (ttl, since) = (self.lease.settings.ttl(), record::moment_on(&self.clock));
                (
                    Write::Doubt,
                    Some(self.lease.owner.record(State::InDoubt { ttl, since, is_freed_by_deleting: false })),
                )
            }
            Ending::Save(record) => (Write::Result, Some(record)),
        };
        let (record, now) = (record.as_deref(), self.clock.now());
        let writing = match self.lease.settings.store() {
            Backend::Memory(records) => {
                let written =
                    lease::outcome(write, records.swap(&self.lease.swap(write, &self.lease.claim(), record, now)));
                // The claim must stand until the write is over, however long this thread stalls. If that failed, it lapses.
                if written.is_err() {
                    self.lease.abandon(self.claimed, now);
                }
                Writing::Over(written)
            }
            Backend::Remote(store) => {
                let (link, renewals) = self.remote.take().unzip();
                // A body that has forked needs the link of the process that it is now in.
                let link = link.filter(|link| !link.dispatcher().is_inherited());
                let link = link.unwrap_or_else(|| Arc::clone(store).open());
                Writing::Awaiting(lease::write(&link, &self.lease, write, record, now, renewals))
            }
        };
        Some((write.name(), writing))
    }

    fn log(&self, operation: &'static str, written: Result<(), StoreError>) {
        if let Err(error) = written {
            telemetry::store_failed(self.lease.settings.name(), operation, &error);
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        // A sync call that panics may take the process with it, so it waits for its save as usual.
        let waits = self.clock.is_blocking() && matches!(self.ending, Ending::Save(_) | Ending::Doubt(_));
        match self.start_writing() {
            Some((operation, Writing::Over(written))) => self.log(operation, written),
            Some((operation, Writing::Awaiting(reply))) if waits => self.log(operation, block_on(reply)),
            Some((_, Writing::Awaiting(_))) | None => {}
        }
    }
}
