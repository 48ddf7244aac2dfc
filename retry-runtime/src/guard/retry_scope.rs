//! Moving code into a guard, or out of it.

use std::{
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use pin_project_lite::pin_project;

use super::frame::Guard;
use crate::{
    doubt::{Inbox, Reports},
    held::Shared,
    time::Clock,
};

/// A place inside an attempt, or outside all of them, to run other code in.
///
/// An attempt sees the retried calls that its body makes on the same thread or task: those that end in doubt, and with
/// `guard_nested` those that give up. Take the [`current`](Self::current)
/// scope along to a thread or task that the body spawns, and run a call whose failure the body shrugs off
/// [`detached`](Self::detached). If the attempt fails while a call with `in_doubt` is still under way in its scope, it is in doubt.
///
/// ```
/// use retry_runtime::{RetryScope, retryable};
/// use std::{io, thread};
///
/// #[retryable(backoff(delay = 0))]
/// fn read(path: &str) -> io::Result<String> {
///     std::fs::read_to_string(path)
/// }
///
/// #[retryable(guard_nested = true)]
/// fn prices() -> io::Result<String> {
///     if let Ok(cached) = RetryScope::detached().run(|| read("/no/cache/prices")) {
///         return Ok(cached);
///     }
///     let scope = RetryScope::current();
///     thread::spawn(move || scope.run(|| read("/no/share/prices"))).join().unwrap()
/// }
///
/// // The second `read` has given up, so `prices` makes one attempt.
/// assert!(prices().is_err());
/// ```
#[derive(Clone, Debug)]
pub struct RetryScope {
    guard: Guard,
    /// Where the doubts of calls in this scope go. A detached scope has none.
    inbox: Option<Inbox>,
    shared: Shared,
}

impl RetryScope {
    /// The scope of the running code: the attempts around it, if there are any.
    #[must_use]
    pub fn current() -> Self {
        Self { guard: Guard::current(), inbox: Some(Inbox::open()), shared: Shared::current() }
    }

    /// A scope outside every attempt. Calls in it inherit no deadline, and their give-ups and doubts stop nothing.
    #[must_use]
    pub fn detached() -> Self {
        Self { guard: Guard::DETACHED, inbox: None, shared: Shared::default() }
    }

    /// The scope of a new guard that retries nothing, such as one around a server's handler. Calls in it inherit
    /// `timeout`, counted from now, and [`has_given_up`](Self::has_given_up) tells whether one of them has.
    ///
    /// It is inside the current guard for the deadline and for doubts. Give-ups in it go no further.
    #[must_use]
    pub fn guard(timeout: Option<Duration>) -> Self {
        let clock = Clock::new(None, false);
        let ends = timeout.map(|timeout| clock.now().saturating_add(timeout));
        Self {
            guard: Guard::new(&clock, ends).with_fixed_deadline(),
            inbox: Some(Inbox::open()),
            shared: Shared::current(),
        }
    }

    /// Whether a call in this scope has given up so far. It is never true outside a guard.
    #[must_use]
    pub fn has_given_up(&self) -> bool {
        self.guard.given_up().is_some()
    }

    /// What is left of the deadline that calls in this scope inherit, if there is one.
    #[must_use]
    pub fn remaining(&self) -> Option<Duration> {
        self.guard.time_left()
    }

    /// Runs `body` in this scope. A future that it returns runs later, outside: use [`run_async`](Self::run_async).
    pub fn run<R>(&self, body: impl FnOnce() -> R) -> R {
        self.clone().enter(body)
    }

    /// Runs `body` in this scope, on whichever threads poll it.
    pub fn run_async<F: Future>(&self, body: F) -> impl Future<Output = F::Output> + use<F> {
        Scoped { body: Some(body), scope: self.clone() }
    }

    fn enter<R>(&mut self, body: impl FnOnce() -> R) -> R {
        let _entered = Entered::new(self);
        body()
    }
}

/// Leaves the scope again, in a panic too.
struct Entered<'a> {
    scope: &'a mut RetryScope,
    kept_apart: Reports,
}

impl<'a> Entered<'a> {
    fn new(scope: &'a mut RetryScope) -> Self {
        let mut kept_apart = Reports::default();
        scope.guard.swap_with_current();
        scope.shared.enter();
        scope.inbox.as_ref().map_or_else(|| kept_apart.swap_with_current(), Inbox::enter);
        Self { scope, kept_apart }
    }
}

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        self.scope.inbox.as_ref().map_or_else(|| self.kept_apart.swap_with_current(), Inbox::leave);
        self.scope.shared.leave();
        self.scope.guard.swap_with_current();
    }
}

pin_project! {
    /// The body is dropped in the scope too, since a call that is cut off ends then.
    struct Scoped<F> {
        #[pin]
        body: Option<F>,
        scope: RetryScope,
    }

    impl<F> PinnedDrop for Scoped<F> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            this.scope.enter(|| this.body.set(None));
        }
    }
}

impl<F: Future> Future for Scoped<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        this.scope.enter(|| this.body.as_pin_mut().map_or(Poll::Pending, |body| body.poll(cx)))
    }
}
