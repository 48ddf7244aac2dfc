//! One store's threads for work that blocks. They are started as work arrives, and end when it has stopped.

use std::{
    collections::VecDeque,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Condvar, Mutex, PoisonError},
};

use super::{
    executor::{Executor, IDLE_TIMEOUT, start_thread},
    runtime::CallerRuntime,
};
use crate::{error::StoreError, sync::lock};

/// The threads have no limit of their own, since all work reaches them through a gate or a pool of connections.
pub(super) struct Workers {
    state: Mutex<State>,
    changed: Condvar,
    executor: Arc<Executor>,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Box<dyn FnOnce() + Send>>,
    threads: usize,
    busy_threads: usize,
    is_closed: bool,
}

impl Workers {
    pub(super) fn new(executor: Arc<Executor>) -> Self {
        Self { state: Mutex::default(), changed: Condvar::new(), executor }
    }

    /// Runs `job` on an idle thread or a new one. If none can be started, it waits for one of those that exist.
    pub(super) fn run(self: &Arc<Self>, job: impl FnOnce() + Send + 'static) -> Result<(), StoreError> {
        let runtime = CallerRuntime::current();
        let mut state = lock(&self.state);
        if state.busy_threads + state.jobs.len() >= state.threads {
            let workers = Arc::clone(self);
            match start_thread("retry-store", move || workers.work()) {
                Ok(()) => state.threads += 1,
                Err(error) if state.threads == 0 => return Err(error),
                Err(_) => {}
            }
        }
        state.jobs.push_back(Box::new(move || runtime.enter(job)));
        drop(state);
        self.changed.notify_one();
        Ok(())
    }

    /// Lets the threads end as soon as they have no work.
    pub(super) fn close(&self) {
        lock(&self.state).is_closed = true;
        self.changed.notify_all();
    }

    fn work(&self) {
        let mut state = lock(&self.state);
        let mut has_idled = false;
        loop {
            if let Some(job) = state.jobs.pop_front() {
                state.busy_threads += 1;
                drop(state);
                // The panic hook has reported a panic, and the job's caller sees its reply dropped.
                let _ = catch_unwind(AssertUnwindSafe(job));
                state = lock(&self.state);
                state.busy_threads -= 1;
                has_idled = false;
            } else if state.is_closed || (has_idled && !self.is_last_resort(&state)) {
                state.threads -= 1;
                return;
            } else {
                let waited;
                (state, waited) =
                    self.changed.wait_timeout(state, IDLE_TIMEOUT).unwrap_or_else(PoisonError::into_inner);
                has_idled = waited.timed_out();
            }
        }
    }

    /// One thread stays for as long as a key is held, in case no other can be started for its save.
    fn is_last_resort(&self, state: &State) -> bool {
        state.threads - state.busy_threads == 1 && self.executor.has_tasks()
    }
}
