//! A signal for shutdown.

use std::{
    collections::BTreeMap,
    mem,
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll, Waker},
};

use crate::sync::lock;

/// Ends waits at once, in threads and tasks alike. Clones share one signal.
///
/// A call that is stopped returns its last error. An attempt that is running is not interrupted,
/// and a call that starts after the signal still makes its first attempt.
///
/// ```
/// use retry_runtime::{StopSignal, retryable};
///
/// #[retryable(max_attempts = unlimited, backoff(delay = "1h"), stop = shutdown)]
/// async fn connect(shutdown: &StopSignal) -> Result<(), &'static str> {
///     Err("refused")
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() {
/// let shutdown = StopSignal::new();
/// let (result, ()) = tokio::join!(connect(&shutdown), async { shutdown.stop() });
/// assert_eq!(result, Err("refused"));
/// # }
/// ```
#[derive(Clone, Debug, Default)]
pub struct StopSignal {
    state: Arc<Mutex<State>>,
}

#[derive(Debug, Default)]
struct State {
    stopped: bool,
    next_id: u64,
    waiting: BTreeMap<u64, Waker>,
}

impl StopSignal {
    /// A signal that is not stopped yet.
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    /// Wakes every call that is waiting to retry. A stopped signal cannot be reset.
    pub fn stop(&self) {
        let mut state = lock(&self.state);
        state.stopped = true;
        let waiting = mem::take(&mut state.waiting);
        drop(state);
        waiting.into_values().for_each(Waker::wake);
    }

    /// Whether [`stop`](Self::stop) has been called.
    #[must_use]
    pub fn is_stopped(&self) -> bool {
        lock(&self.state).stopped
    }

    /// A future that ends once [`stop`](Self::stop) is called, for a body that should end early too.
    pub fn stopped(&self) -> impl Future<Output = ()> + Send + use<> {
        Stopped { signal: self.clone(), id: None }
    }
}

struct Stopped {
    signal: StopSignal,
    id: Option<u64>,
}

impl Future for Stopped {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let this = self.get_mut();
        let mut state = lock(&this.signal.state);
        if state.stopped {
            return Poll::Ready(());
        }
        let id = *this.id.get_or_insert_with(|| {
            state.next_id += 1;
            state.next_id
        });
        state.waiting.insert(id, cx.waker().clone());
        Poll::Pending
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        // The waker gets a name so that it is dropped after the lock is released.
        let _waker = self.id.and_then(|id| lock(&self.signal.state).waiting.remove(&id));
    }
}
