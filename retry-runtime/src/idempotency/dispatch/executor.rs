//! One store's tasks and timers, on a thread that never waits for the store.
//!
//! The timer crates have one thread for the whole process, which all stores would share and a `fork` would lose.
//! tokio's timer stands still while a body blocks its thread.

use std::{
    collections::{BTreeMap, VecDeque},
    future::poll_fn,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::Pin,
    sync::{
        Arc, Condvar, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task::{Context, Poll, Wake, Waker},
    thread,
    time::{Duration, Instant},
};

use super::runtime::CallerRuntime;
use crate::{
    error::{StoreError, StoreErrorKind},
    sync::lock,
};

/// A store's threads end when they have had nothing to do for this long.
pub(super) const IDLE_TIMEOUT: Duration = Duration::from_secs(10);

/// Past this many unanswered claims, another is refused at once.
const MAX_NEWCOMERS: usize = 100_000;

/// Which of the tasks that are ready run first, so that a flood of claims cannot hold up a renewal.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::idempotency) enum Urgency {
    Holder,
    Newcomer,
}

#[derive(Default)]
pub(super) struct Executor {
    state: Mutex<State>,
    changed: Condvar,
}

/// When a timer is due, and a serial number that tells apart those due at one time.
type TimerKey = (Instant, u64);

#[derive(Default)]
struct State {
    ready_holders: VecDeque<Arc<Task>>,
    ready_newcomers: VecDeque<Arc<Task>>,
    timers: BTreeMap<TimerKey, Waker>,
    timers_made: u64,
    unfinished_tasks: usize,
    unfinished_newcomers: usize,
    thread: ThreadState,
    is_closed: bool,
}

#[derive(Default, PartialEq)]
enum ThreadState {
    #[default]
    Absent,
    Working,
    Waiting,
}

struct Task {
    future: Mutex<Option<Pin<Box<dyn Future<Output = ()> + Send>>>>,
    runtime: CallerRuntime,
    urgency: Urgency,
    is_queued: AtomicBool,
    executor: Arc<Executor>,
}

impl Executor {
    /// Runs `future` to its end. A holder is never refused while another task is unfinished, since the thread then exists.
    pub(super) fn spawn(
        self: &Arc<Self>,
        urgency: Urgency,
        future: impl Future<Output = ()> + Send + 'static,
    ) -> Result<(), StoreError> {
        let task = Arc::new(Task {
            future: Mutex::new(Some(Box::pin(future))),
            runtime: CallerRuntime::current(),
            urgency,
            is_queued: AtomicBool::new(true),
            executor: Arc::clone(self),
        });
        let mut state = lock(&self.state);
        if urgency == Urgency::Newcomer && state.unfinished_newcomers >= MAX_NEWCOMERS {
            return Err(overloaded());
        }
        if state.thread == ThreadState::Absent {
            let executor = Arc::clone(self);
            start_thread("retry-leases", move || executor.work())?;
            state.thread = ThreadState::Working;
        }
        state.unfinished_tasks += 1;
        state.unfinished_newcomers += usize::from(urgency == Urgency::Newcomer);
        self.queue(state, task);
        Ok(())
    }

    fn queue(&self, mut state: MutexGuard<'_, State>, task: Arc<Task>) {
        match task.urgency {
            Urgency::Holder => state.ready_holders.push_back(task),
            Urgency::Newcomer => state.ready_newcomers.push_back(task),
        }
        if state.thread == ThreadState::Waiting {
            state.thread = ThreadState::Working;
            drop(state);
            self.changed.notify_one();
        }
    }

    pub(super) fn has_tasks(&self) -> bool {
        lock(&self.state).unfinished_tasks > 0
    }

    /// Lets the thread end as soon as it has no tasks.
    pub(super) fn close(&self) {
        lock(&self.state).is_closed = true;
        self.changed.notify_one();
    }

    /// The output of `future`, or `None` if `deadline` comes first. Only this executor's own tasks may await it,
    /// since a new timer does not wake the thread.
    pub(super) fn until<F: Future + Unpin>(
        &self,
        deadline: Instant,
        mut future: F,
    ) -> impl Future<Output = Option<F::Output>> {
        let mut timer = Timer { executor: self, deadline, key: None };
        poll_fn(move |cx| match Pin::new(&mut future).poll(cx) {
            Poll::Ready(output) => Poll::Ready(Some(output)),
            Poll::Pending => timer.poll(cx).map(|()| None),
        })
    }

    fn work(&self) {
        let mut state = lock(&self.state);
        let mut has_idled = false;
        loop {
            let now = Instant::now();
            if let Some(due) = state.timers.first_entry().filter(|timer| timer.key().0 <= now) {
                let waker = due.remove();
                drop(state);
                waker.wake();
                state = lock(&self.state);
            } else if let Some(task) = state.ready_holders.pop_front().or_else(|| state.ready_newcomers.pop_front()) {
                drop(state);
                let is_newcomer = task.urgency == Urgency::Newcomer;
                let has_finished = task.run();
                state = lock(&self.state);
                state.unfinished_tasks -= usize::from(has_finished);
                state.unfinished_newcomers -= usize::from(has_finished && is_newcomer);
                has_idled = false;
            } else if state.unfinished_tasks == 0 && (has_idled || state.is_closed) {
                state.thread = ThreadState::Absent;
                return;
            } else {
                let wait = state.timers.first_key_value().map_or(IDLE_TIMEOUT, |((due, _), _)| *due - now);
                state.thread = ThreadState::Waiting;
                let waited;
                (state, waited) = self.changed.wait_timeout(state, wait).unwrap_or_else(PoisonError::into_inner);
                state.thread = ThreadState::Working;
                has_idled = waited.timed_out();
            }
        }
    }
}

impl Task {
    /// Polls the task, and returns whether that has finished it.
    fn run(self: Arc<Self>) -> bool {
        self.is_queued.store(false, SeqCst);
        let Some(mut future) = lock(&self.future).take() else { return false };
        let waker = Waker::from(Arc::clone(&self));
        let poll = AssertUnwindSafe(move || {
            future.as_mut().poll(&mut Context::from_waker(&waker)).is_pending().then_some(future)
        });
        // The panic hook has reported a panic, and the other tasks must go on.
        let unfinished = self.runtime.enter(|| catch_unwind(poll)).ok().flatten();
        let has_finished = unfinished.is_none();
        *lock(&self.future) = unfinished;
        has_finished
    }
}

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        if self.is_queued.swap(true, SeqCst) {
            return;
        }
        let executor = Arc::clone(&self.executor);
        let state = lock(&executor.state);
        // A waker can outlive its task, and the thread.
        if state.thread != ThreadState::Absent {
            executor.queue(state, self);
        }
    }
}

struct Timer<'a> {
    executor: &'a Executor,
    deadline: Instant,
    key: Option<TimerKey>,
}

impl Timer<'_> {
    fn poll(&mut self, cx: &Context<'_>) -> Poll<()> {
        if Instant::now() >= self.deadline {
            return Poll::Ready(());
        }
        // A task's waker never changes, so it is stored once.
        if self.key.is_none() {
            let mut state = lock(&self.executor.state);
            state.timers_made += 1;
            let key = *self.key.insert((self.deadline, state.timers_made));
            state.timers.insert(key, cx.waker().clone());
        }
        Poll::Pending
    }
}

impl Drop for Timer<'_> {
    fn drop(&mut self) {
        // The waker gets a name so that it is dropped after the lock is released.
        let _waker = self.key.and_then(|key| lock(&self.executor.state).timers.remove(&key));
    }
}

pub(super) fn start_thread(name: &str, work: impl FnOnce() + Send + 'static) -> Result<(), StoreError> {
    thread::Builder::new().name(name.to_owned()).spawn(work).map(drop).map_err(|error| {
        StoreError::of(StoreErrorKind::Overloaded, format_args!("cannot start a thread: {error}")).with_source(error)
    })
}

pub(super) fn overloaded() -> StoreError {
    StoreError::of(
        StoreErrorKind::Overloaded,
        "too many operations are waiting for the store, which is down or too slow for them",
    )
}
