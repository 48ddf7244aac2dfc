//! Moving code into a guard, or out of it.

use std::{
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use pin_project_lite::pin_project;

use super::frame::Guard;
use crate::time::Clock;

/// A place inside a `guard_nested` call, or outside all of them, to run other code in.
///
/// A guard sees the retried calls that its body makes on the same thread or task. Take the [`current`](Self::current)
/// scope along to a thread or task that the body spawns, and run a call whose failure the body shrugs off
/// [`detached`](Self::detached).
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
pub struct RetryScope(Guard);

impl RetryScope {
    /// The scope of the running code: the attempt of the nearest guard around it, if there is one.
    #[must_use]
    pub fn current() -> Self {
        Self(Guard::current())
    }

    /// A scope outside every guard. Calls in it inherit no deadline, and their give-ups stop nothing.
    #[must_use]
    pub fn detached() -> Self {
        Self(Guard::DETACHED)
    }

    /// The scope of a new guard that retries nothing, such as one around a server's handler. Calls in it inherit
    /// `timeout`, counted from now, and [`has_given_up`](Self::has_given_up) tells whether one of them has.
    ///
    /// It is inside the current guard for the deadline only: give-ups in it go no further.
    #[must_use]
    pub fn guard(timeout: Option<Duration>) -> Self {
        let clock = Clock::new(None, false);
        let ends = timeout.map(|timeout| clock.now().saturating_add(timeout));
        Self(Guard::new(&clock, ends).with_fixed_deadline())
    }

    /// Whether a call in this scope has given up so far. It is never true outside a guard.
    #[must_use]
    pub fn has_given_up(&self) -> bool {
        self.0.given_up().is_some()
    }

    /// What is left of the deadline that calls in this scope inherit, if there is one.
    #[must_use]
    pub fn remaining(&self) -> Option<Duration> {
        self.0.time_left()
    }

    /// Runs `body` in this scope. A future that it returns runs later, outside: use [`run_async`](Self::run_async).
    pub fn run<R>(&self, body: impl FnOnce() -> R) -> R {
        self.clone().enter(body)
    }

    /// Runs `body` in this scope, on whichever threads poll it.
    pub fn run_async<F: Future>(&self, body: F) -> impl Future<Output = F::Output> + use<F> {
        Scoped { body, scope: self.clone() }
    }

    fn enter<R>(&mut self, body: impl FnOnce() -> R) -> R {
        self.0.swap_with_current();
        let _entered = Entered(&mut self.0);
        body()
    }
}

/// Gives the thread its earlier guard back, in a panic too.
struct Entered<'a>(&'a mut Guard);

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        self.0.swap_with_current();
    }
}

pin_project! {
    struct Scoped<F> {
        #[pin]
        body: F,
        scope: RetryScope,
    }
}

impl<F: Future> Future for Scoped<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        this.scope.enter(|| this.body.poll(cx))
    }
}
