//! A timer of the user's own.

use alloc::{boxed::Box, rc::Rc, sync::Arc};
use core::{fmt, pin::Pin, time::Duration};

use crate::platform;

/// The future that a [`Sleeper`] returns.
pub type Sleep = Pin<Box<dyn Future<Output = ()> + Send>>;

/// A timer and its clock, for an executor other than tokio.
///
/// Any function from a `Duration` to a future is one, such as `smol::Timer::after`. Sync code
/// blocks its thread on the future. The attribute clones its `sleeper` when it first needs it.
///
/// ```
/// use retry_runtime::{Sleep, Sleeper, retryable};
/// use std::time::Duration;
///
/// /// A timer that does not wait at all.
/// #[derive(Clone)]
/// struct Impatient;
///
/// impl Sleeper for Impatient {
///     fn sleep(&self, _duration: Duration) -> Sleep {
///         Box::pin(async {})
///     }
/// }
///
/// #[retryable(backoff(delay = "1h"), sleeper = Impatient)]
/// fn connect() -> Result<(), &'static str> {
///     Err("refused")
/// }
///
/// assert_eq!(connect(), Err("refused"));
/// ```
pub trait Sleeper: Send + Sync + 'static {
    /// A future that ends after `duration`.
    fn sleep(&self, duration: Duration) -> Sleep;

    /// The time since any fixed moment. By default, from the system's monotonic clock; nothing reads it
    /// without `std`.
    ///
    /// Calls that share a breaker or a budget must count from the same moment.
    fn now(&self) -> Duration {
        platform::now()
    }
}

impl<F, Timer> Sleeper for F
where
    F: Fn(Duration) -> Timer + Send + Sync + 'static,
    Timer: Future + Send + 'static,
{
    fn sleep(&self, duration: Duration) -> Sleep {
        let timer = self(duration);
        Box::pin(async move {
            timer.await;
        })
    }
}

impl<S: Sleeper + ?Sized> Sleeper for Arc<S> {
    fn sleep(&self, duration: Duration) -> Sleep {
        S::sleep(self, duration)
    }

    fn now(&self) -> Duration {
        S::now(self)
    }
}

impl fmt::Debug for dyn Sleeper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("dyn Sleeper")
    }
}

/// The future that a [`LocalSleeper`] returns.
pub type LocalSleep = Pin<Box<dyn Future<Output = ()>>>;

/// A [`Sleeper`] that need not be `Send`, and whose timer need not be, for an executor with one thread.
///
/// Any function from a `Duration` to a future is one, such as `gloo_timers::future::sleep`. The attribute's `sleeper`
/// takes either kind. With this one, the function's future is not `Send`.
///
/// ```
/// use retry_runtime::{LocalSleep, LocalSleeper, retryable};
/// use std::{cell::Cell, rc::Rc, time::Duration};
///
/// #[derive(Clone, Default)]
/// struct Simulated(Rc<Cell<Duration>>);
///
/// impl LocalSleeper for Simulated {
///     fn local_sleep(&self, duration: Duration) -> LocalSleep {
///         let now = Rc::clone(&self.0);
///         Box::pin(async move { now.set(now.get() + duration) })
///     }
/// }
///
/// #[retryable(sleeper = time)]
/// fn read(time: &Simulated) -> Result<u8, ()> {
///     Err(())
/// }
///
/// let time = Simulated::default();
/// assert_eq!((read(&time), time.0.get()), (Err(()), Duration::from_secs(2)));
/// ```
pub trait LocalSleeper: 'static {
    /// A future that ends after `duration`.
    fn local_sleep(&self, duration: Duration) -> LocalSleep;

    /// As [`Sleeper::now`].
    fn local_now(&self) -> Duration {
        platform::now()
    }
}

impl<F, Timer> LocalSleeper for F
where
    F: Fn(Duration) -> Timer + 'static,
    Timer: Future + 'static,
{
    fn local_sleep(&self, duration: Duration) -> LocalSleep {
        let timer = self(duration);
        Box::pin(async move {
            timer.await;
        })
    }
}

impl<S: LocalSleeper + ?Sized> LocalSleeper for Rc<S> {
    fn local_sleep(&self, duration: Duration) -> LocalSleep {
        S::local_sleep(self, duration)
    }

    fn local_now(&self) -> Duration {
        S::local_now(self)
    }
}
