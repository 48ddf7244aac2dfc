//! A key that this call holds, and how it is given up.

use std::{mem, sync::Arc, time::Duration};

use super::{
    codec::Encoded,
    dispatch::{Link, Reply},
    ending,
    handle::Reach,
    lease::Lease,
    record::State,
    renewal::Renewals,
};
use crate::{
    error::StoreError,
    observe::telemetry,
    time::{Clock, block_on},
};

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
}

enum Ending {
    /// The body has had no effect, so the key is free again.
    Release,
    /// The body may have had its effect, so the claim stands until its lease ends.
    Lapse,
    Save(Vec<u8>),
    /// One of the others has been acted on.
    Over,
}

/// How the attempts under a claim ended.
pub(crate) enum Completion {
    Succeeded(Result<Encoded, StoreError>),
    InDoubt,
    Failed,
}

/// A write that ends a claim.
enum Writing {
    Over(Result<(), StoreError>),
    Awaiting(Reply<()>),
}

impl Claim {
    pub(super) fn new(
        lease: Arc<Lease>,
        clock: Clock,
        claimed: Duration,
        remote: Option<(Arc<dyn Link>, Renewals)>,
    ) -> Self {
        Self {
            lease,
            clock,
            claimed,
            remote,
            ending: Ending::Release,
            had_timed_out_attempt: false,
            is_complete: false,
        }
    }

    pub(super) fn is_lost(&self) -> bool {
        self.lease.is_lost()
    }

    pub(super) fn is_complete(&self) -> bool {
        self.is_complete
    }

    pub(super) fn note_start_of_body(&mut self) {
        self.ending = Ending::Lapse;
    }

    pub(super) fn note_timed_out_attempt(&mut self) {
        self.had_timed_out_attempt = true;
    }

    pub(super) fn complete(&mut self, completion: Completion) {
        let (owner, settings) = (self.lease.owner, &self.lease.settings);
        let problem;
        (self.ending, problem) = match completion {
            // A result that cannot be read back is kept all the same, since a later version of its type may read it.
            Completion::Succeeded(Ok(Encoded { result, replay_error })) => {
                (Ending::Save(owner.record_around(result)), replay_error)
            }
            Completion::Succeeded(Err(error)) => {
                (Ending::Save(owner.record(State::Unstorable { cause: &error.to_string() })), Some(error))
            }
            Completion::InDoubt => (Ending::Save(owner.record(State::InDoubt { ttl: settings.ttl() })), None),
            Completion::Failed if self.had_timed_out_attempt => (Ending::Lapse, None),
            Completion::Failed => (Ending::Release, None),
        };
        self.is_complete = true;
        if let Some(error) = problem {
            telemetry::store_failed(settings.name(), "encode", &error);
        }
    }

    /// Saves the result or releases the key. Whatever goes wrong is logged, and the caller keeps its own result.
    pub(super) async fn finish(&mut self) {
        let Some((operation, writing)) = self.start_writing() else { return };
        let written = match writing {
            Writing::Over(written) => written,
            Writing::Awaiting(reply) => self.clock.wait_for(reply).await,
        };
        self.log(operation, written);
    }

    /// Starts the write that is due and gives its name, or else lets the claim lapse.
    fn start_writing(&mut self) -> Option<(&'static str, Writing)> {
        let record = match mem::replace(&mut self.ending, Ending::Over) {
            Ending::Over => return None,
            Ending::Lapse => {
                self.lease.abandon(self.claimed, self.clock.now());
                return None;
            }
            Ending::Release => None,
            Ending::Save(record) => Some(record),
        };
        let (record, now) = (record.as_deref(), self.clock.now());
        let writing = match self.lease.settings.store() {
            Reach::InProcess(swap) => {
                let written = ending::outcome(swap(&self.lease.final_swap(record, now)));
                // The claim must stand until the write is over, however long this thread stalls. If that failed, it lapses.
                if written.is_err() {
                    self.lease.abandon(self.claimed, now);
                }
                Writing::Over(written)
            }
            Reach::Remote(store) => {
                let (link, renewals) = self.remote.take().unzip();
                // A body that has forked needs the link of the process that it is now in.
                let link = link.filter(|link| !link.dispatcher().is_inherited());
                let link = link.unwrap_or_else(|| Arc::clone(store).open());
                Writing::Awaiting(ending::write(&link, &self.lease, record, now, renewals))
            }
        };
        Some((ending::operation_name(record), writing))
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
        let waits = self.clock.is_blocking() && matches!(self.ending, Ending::Save(_));
        match self.start_writing() {
            Some((operation, Writing::Over(written))) => self.log(operation, written),
            Some((operation, Writing::Awaiting(reply))) if waits => self.log(operation, block_on(reply)),
            Some((_, Writing::Awaiting(_))) | None => {}
        }
    }
}
