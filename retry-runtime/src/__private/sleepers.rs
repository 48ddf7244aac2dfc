//! Taking the attribute's `sleeper`, which may be a `Sleeper` or a `LocalSleeper`.
//!
//! ```text
//! let found = (VALUE).share_retry_sleeper();
//! let sleeper = found.kind().hold_retry_sleeper(found);
//! ```
//!
//! The call is given `sleeper.source()`, and each of its pauses goes through `sleeper.block` or `sleeper.wait`.

use alloc::rc::Rc;
use core::marker::PhantomData;

#[cfg(not(feature = "std"))]
use crate::time::block_on;
#[cfg(feature = "std")]
use crate::time::{SleeperStays, TimersStay};
use crate::{
    specialization::{Case, Tier, first_tier},
    time::{LocalSleeper, Pause, Sleeper, SleeperSource},
};

/// Clones a sleeper. As a method, it finds the sleeper behind any references and `LazyLock`s.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a `sleeper`",
    label = "give a function from a `Duration` to a future, or a `Sleeper` or `LocalSleeper` that is `Clone`"
)]
pub trait ShareSleeper<C>: Clone {
    #[inline]
    fn share_retry_sleeper(&self) -> Found<Self, C> {
        Found(self.clone(), PhantomData)
    }
}

impl<S: Sleeper + Clone> ShareSleeper<Case<0>> for S {}
impl<S: LocalSleeper + Clone> ShareSleeper<Case<1>> for S {}

pub struct Found<S, C>(S, PhantomData<C>);

/// The question of which kind of sleeper an `S` is. A function can be both, and then stays `Send`.
pub struct WhichKind<S, C>(PhantomData<(S, C)>);

impl<S, C> Found<S, C> {
    #[inline]
    pub fn kind(&self) -> Tier<0, WhichKind<S, C>> {
        first_tier()
    }
}

impl<S: Sleeper> Tier<0, WhichKind<S, Case<0>>> {
    #[inline]
    pub fn hold_retry_sleeper(&self, found: Found<S, Case<0>>) -> Held<S, ()> {
        Held(found.0, PhantomData)
    }
}

impl<S: LocalSleeper> Tier<1, WhichKind<S, Case<1>>> {
    #[cfg(feature = "std")]
    pub fn hold_retry_sleeper(&self, found: Found<S, Case<1>>) -> Held<TimersStay<SleeperStays<S>>, NotSend> {
        Held(TimersStay::new(SleeperStays::new(found.0)), PhantomData)
    }

    #[cfg(not(feature = "std"))]
    pub fn hold_retry_sleeper(&self, found: Found<S, Case<1>>) -> Held<S, NotSend> {
        Held(found.0, PhantomData)
    }
}

/// Keeps a call on the thread of its `LocalSleeper`.
pub struct NotSend(PhantomData<Rc<()>>);

/// A sleeper, for the length of one call.
pub struct Held<S, Marker>(S, PhantomData<Marker>);

/// With `std`, the call has given its pause the timer already.
#[cfg(feature = "std")]
impl<S: Sleeper + Clone, Marker> Held<S, Marker> {
    #[inline]
    pub fn source(&self) -> &dyn SleeperSource {
        &self.0
    }

    #[inline]
    pub fn block(&self, _: Pause) {}

    #[inline]
    pub fn wait(&self, pause: Pause) -> Pause {
        pause
    }
}

#[cfg(not(feature = "std"))]
macro_rules! wait_on_the_sleeper {
    ($($kind:ident::$sleep:ident, $marker:ty;)*) => {$(
        impl<S: $kind> Held<S, $marker> {
            pub fn source(&self) -> &dyn SleeperSource {
                &()
            }

            pub fn block(&self, pause: Pause) {
                block_on(self.wait(pause));
            }

            pub async fn wait(&self, pause: Pause) {
                if pause.duration.is_zero() { pause.await } else { self.0.$sleep(pause.duration).await }
            }
        }
    )*};
}

#[cfg(not(feature = "std"))]
wait_on_the_sleeper! {
    Sleeper::sleep, ();
    LocalSleeper::local_sleep, NotSend;
}
