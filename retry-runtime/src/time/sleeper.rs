//! A timer of the user's own.

use std::{fmt, pin::Pin, sync::Arc, time::Duration};

use super::system::system_now;

/// The future that a [`Sleeper`] returns.
pub type Sleep = Pin<Box<dyn Future<Output = ()> + Send>>;

/// A timer and its clock, for an executor other than tokio.
///
/// Any function from a `Duration` to a future is one, such as `smol::Timer::after`. Sync code
/// blocks its thread on the future. The attribute clones its `sleeper` when it first needs it.
pub trait Sleeper: Send + Sync + 'static {
    /// A future that ends after `duration`.
    fn sleep(&self, duration: Duration) -> Sleep;

    /// The time since any fixed moment. By default, from the system's monotonic clock.
    ///
    /// Calls that share a breaker or a budget must count from the same moment.
    fn now(&self) -> Duration {
        system_now()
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

/// A sleeper as a call's options hold it. It is only cloned into an `Arc` once the call needs the time.
pub trait SleeperSource: Sync {
    fn share(&self) -> Arc<dyn Sleeper>;
}

impl<S: Sleeper + Clone> SleeperSource for S {
    fn share(&self) -> Arc<dyn Sleeper> {
        Arc::new(self.clone())
    }
}

/// A template's sleeper, which is in an `Arc` already.
pub(crate) struct SharedSleeper(pub(crate) Arc<dyn Sleeper>);

impl SleeperSource for SharedSleeper {
    fn share(&self) -> Arc<dyn Sleeper> {
        Arc::clone(&self.0)
    }
}
