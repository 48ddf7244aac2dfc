//! Threads for stores that block. They are started as work arrives, up to a limit, and shared by all.

use std::{
    collections::BTreeMap,
    future::poll_fn,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Condvar, Mutex, PoisonError},
    task::{Poll, Waker},
    thread,
    time::Instant,
};

use crate::{error::StoreError, sync::lock};

/// Runs the claims and saves of async callers, whose executor must not block.
pub(super) static OPERATIONS: Workers = Workers::new("retry-store", 16);
/// Renews leases. It has threads of its own, so that a queue of other operations cannot make a lease run out.
pub(super) static RENEWALS: Workers = Workers::new("retry-renewal", 4);

/// When a job is due, and a serial number that orders the jobs due at one time.
pub(super) type Ticket = (Instant, u64);

pub(super) struct Workers {
    name: &'static str,
    max_threads: usize,
    queue: Mutex<Queue>,
    changed: Condvar,
}

struct Queue {
    jobs: BTreeMap<Ticket, Box<dyn FnOnce() + Send>>,
    tickets: u64,
    threads: usize,
    busy: usize,
}

impl Workers {
    const fn new(name: &'static str, max_threads: usize) -> Self {
        let queue = Queue { jobs: BTreeMap::new(), tickets: 0, threads: 0, busy: 0 };
        Self { name, max_threads, queue: Mutex::new(queue), changed: Condvar::new() }
    }

    pub(super) fn schedule(
        &'static self,
        due: Instant,
        job: impl FnOnce() + Send + 'static,
    ) -> Result<Ticket, StoreError> {
        let mut queue = lock(&self.queue);
        self.ensure_idle_thread(&mut queue)?;
        queue.tickets += 1;
        let ticket = (due, queue.tickets);
        queue.jobs.insert(ticket, Box::new(job));
        self.changed.notify_one();
        Ok(ticket)
    }

    pub(super) fn cancel(&self, ticket: Ticket) {
        // The job gets a name so that it is dropped after the lock is released.
        let _job = lock(&self.queue).jobs.remove(&ticket);
    }

    /// Starts `job` now, and gives its answer. It runs to its end even if the future is dropped.
    pub(super) fn run<R: Send + 'static>(
        &'static self,
        job: impl FnOnce() -> Result<R, StoreError> + Send + 'static,
    ) -> impl Future<Output = Result<R, StoreError>> + Send {
        let mailbox = Arc::new(Mutex::new((None, Waker::noop().clone())));
        let sender = Arc::clone(&mailbox);
        let scheduled = self.schedule(Instant::now(), move || {
            let answer =
                catch_unwind(AssertUnwindSafe(job)).unwrap_or_else(|_| Err(StoreError::new("the store panicked")));
            let mut mailbox = lock(&sender);
            mailbox.0 = Some(answer);
            let waker = mailbox.1.clone();
            drop(mailbox);
            waker.wake();
        });
        if let Err(error) = scheduled {
            lock(&mailbox).0 = Some(Err(error));
        }
        poll_fn(move |cx| {
            let mut mailbox = lock(&mailbox);
            mailbox.1.clone_from(cx.waker());
            mailbox.0.take().map_or(Poll::Pending, Poll::Ready)
        })
    }

    fn ensure_idle_thread(&'static self, queue: &mut Queue) -> Result<(), StoreError> {
        if queue.busy == queue.threads && queue.threads < self.max_threads {
            match thread::Builder::new().name(self.name.to_owned()).spawn(|| self.work()) {
                Ok(_) => queue.threads += 1,
                Err(error) if queue.threads == 0 => {
                    return Err(StoreError::new(format_args!("cannot start a thread: {error}")));
                }
                // The threads that exist will get to it.
                Err(_) => {}
            }
        }
        Ok(())
    }

    fn work(&'static self) {
        let mut queue = lock(&self.queue);
        loop {
            let Some(next) = queue.jobs.first_entry() else {
                queue = self.changed.wait(queue).unwrap_or_else(PoisonError::into_inner);
                continue;
            };
            let early_by = next.key().0.saturating_duration_since(Instant::now());
            if !early_by.is_zero() {
                queue = self.changed.wait_timeout(queue, early_by).unwrap_or_else(PoisonError::into_inner).0;
                continue;
            }
            let job = next.remove();
            queue.busy += 1;
            if !queue.jobs.is_empty() {
                // This cannot fail, since a thread exists.
                let _ = self.ensure_idle_thread(&mut queue);
                self.changed.notify_one();
            }
            drop(queue);
            // The panic hook has reported it, and the thread must go on.
            let _ = catch_unwind(AssertUnwindSafe(job));
            queue = lock(&self.queue);
            queue.busy -= 1;
        }
    }
}
