//! What the macros' output calls. None of it is covered by semver.

use std::time::Duration;
pub use std::{
    clone::Clone,
    convert::identity,
    default::Default,
    marker::{PhantomData, Sized},
    option::Option::{self, None, Some},
    pin::Pin,
    result::Result::{Err, Ok},
};

pub use crate::{
    __require_idempotency as require_idempotency, __require_timer as require_timer,
    engine::{
        UNLIMITED,
        call::Call,
        failure::Failure,
        memory::{Brief, Detailed, Guarded, Paced},
        plan::{
            Literal, WithAttemptTimeout, WithAttempts, WithBackoff, WithBreaker, WithBudget, WithContext, WithLabel,
            WithListeners, WithMaxRetryAfter, WithSleeper, WithStop, WithTimeout,
        },
        values::{Real, Spread, Values},
    },
    matching::{
        Matches,
        causes::causes_of,
        new_matcher,
        probe::{MayBorrow, Owning, own_link, probe},
    },
    observe::{Label, logged_failure_of, logged_text_of, text_of},
    recovery::{
        failed::{conclude, inherited, typed, written},
        fit::{DestructuredOrUsedUp, NoSelf, serve},
        handler::{
            ByRef, ByValue, Handler, Later, NoError, NoReceiver, Now, TypedFilter, Unfiltered, Unmarked,
            UnmarkedHandler, UntypedFilter, require_marked,
        },
        reception::Lent,
        wiring::{FitsNone, compare, require_fit, site_of},
    },
    shared::{PerFunction, stateful::StatefulTable},
    template::Inherit,
    time::finish_now,
};
use crate::{Backoff, RetryContext, RetryError, Sleeper};

#[inline]
pub const fn duration(seconds: u64, nanos: u32) -> Duration {
    Duration::new(seconds, nanos)
}

/// Times are in nanoseconds, and a `max_delay` of 0 is unset.
#[inline]
pub const fn backoff(delay: u64, max_delay: u64, multiplier: f64, random: bool) -> Backoff {
    let backoff = Backoff::fixed().delay(Duration::from_nanos(delay)).multiplier(multiplier).random(random);
    if max_delay == 0 { backoff } else { backoff.max_delay(Duration::from_nanos(max_delay)) }
}

/// `Call::new` for a plan with no layers, which compiles faster with nothing left to infer.
#[inline]
pub fn literal_call<const ATTEMPTS: u32, const BLOCKING: bool, F: Fn() -> Backoff + Copy>(
    backoff: F,
) -> Call<Literal<ATTEMPTS, F>, Brief, BLOCKING> {
    Call::new(Literal(backoff))
}

/// The path of the function around the item `__retry_place`. Unlike a closure's name, it is the same
/// for all generic forms.
pub fn path_of<Place>(_: Place) -> &'static str {
    std::any::type_name::<Place>().trim_end_matches("::__retry_place").trim_end_matches("::{{closure}}")
}

/// Runs an attempt's closure, which may then move what it captures.
#[inline]
pub fn once<R>(attempt: impl FnOnce() -> R) -> R {
    attempt()
}

/// Calls the closure of an option, giving its parameter a type.
#[inline]
pub fn apply<A: ?Sized, R>(argument: &A, option: impl FnOnce(&A) -> R) -> R {
    option(argument)
}

#[inline]
pub fn map_error<E>(error: RetryError, option: impl FnOnce(RetryError) -> E) -> E {
    option(error)
}

#[diagnostic::on_unimplemented(
    message = "`#[retryable]` needs a function that returns a `Result`, not `{Self}`",
    label = "return `Result<T, E>`, so that an attempt can fail"
)]
pub trait IsResult {
    type Value;
    type Error;

    fn as_result(&self) -> Result<&Self::Value, &Self::Error>;
}

#[diagnostic::do_not_recommend]
impl<T, E> IsResult for Result<T, E> {
    type Value = T;
    type Error = E;

    #[inline]
    fn as_result(&self) -> Result<&T, &E> {
        self.as_ref()
    }
}

#[inline]
pub fn as_result<R: IsResult>(outcome: &R) -> Result<&R::Value, &R::Error> {
    outcome.as_result()
}

#[diagnostic::on_unimplemented(
    message = "this argument is given away or changed by the body, so each attempt needs a clone, but `{Self}` is not `Clone`",
    label = "cloned for each attempt",
    note = "derive `Clone` (or add `+ Clone` to its bounds), or let the body borrow the argument and list it in `keep = [..]`, so that all attempts share it"
)]
pub trait Repeatable: Sized {
    fn repeat(&self) -> Self;
}

#[diagnostic::do_not_recommend]
impl<T: Clone> Repeatable for T {
    #[inline]
    fn repeat(&self) -> T {
        self.clone()
    }
}

#[inline]
pub fn repeat<T: Repeatable>(argument: &T) -> T {
    argument.repeat()
}

#[diagnostic::on_unimplemented(
    message = "this option can end the call with a `RetryError`, which `{Self}` cannot hold",
    label = "needs a way to turn a `RetryError` into `{Self}`",
    note = "either implement `From<RetryError>` for `{Self}` (with thiserror: a variant `Retry(#[from] RetryError)`)",
    note = "or add `map_error = |error| ..` to the attribute"
)]
pub trait FromRetryError {
    fn convert(error: RetryError) -> Self;
}

#[diagnostic::do_not_recommend]
impl<E: From<RetryError>> FromRetryError for E {
    fn convert(error: RetryError) -> E {
        error.into()
    }
}

pub fn from_retry_error<E: FromRetryError>(error: RetryError) -> E {
    E::convert(error)
}

/// A method call on this finds the sleeper behind any references and `LazyLock`s.
pub trait ShareSleeper: Sleeper + Clone {
    #[inline]
    fn share_retry_sleeper(&self) -> Self {
        self.clone()
    }
}

impl<S: Sleeper + Clone> ShareSleeper for S {}

/// Gives `context` a type in a function whose attribute has been refused.
pub fn unexpanded_context() -> &'static RetryContext {
    unreachable!("the refusal does not let this compile")
}

#[cfg(feature = "idempotency")]
pub use idempotent::*;

#[cfg(feature = "idempotency")]
mod idempotent {
    use std::sync::LazyLock;

    use super::{IsResult, PhantomData};
    use crate::idempotency::{Codec, Idempotency, IdempotencyKey, IdempotencyStore, KeyedRequest, Storable};

    pub fn codec_for<R: IsResult<Value: Storable>>(_: PhantomData<R>) -> Codec<R::Value> {
        Codec::of()
    }

    pub fn request<Shape>(settings: &Idempotency, key: &(impl IdempotencyKey<Shape> + ?Sized)) -> KeyedRequest {
        settings.request_by_ref(key)
    }

    /// The function's path, or a digest of it where it is too long for a name.
    pub fn default_name(path: &str) -> String {
        use std::hash::{BuildHasher, RandomState};
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        if path.len() > crate::config::rules::MAX_NAME_BYTES {
            return format!("{}…{:016x}", &path[..path.floor_char_boundary(200)], HASHER.hash_one(path));
        }
        path.to_owned()
    }

    /// A method call on this finds the store behind any references and `LazyLock`s.
    pub trait ShareStore: IdempotencyStore + Clone {
        fn share_idempotency_store(&self) -> Self {
            self.clone()
        }
    }

    impl<S: IdempotencyStore + Clone> ShareStore for S {}
}

#[doc(hidden)]
#[macro_export]
#[cfg(feature = "tokio")]
macro_rules! __require_timer {
    ($($refusal:tt)*) => {};
}

#[doc(hidden)]
#[macro_export]
#[cfg(not(feature = "tokio"))]
macro_rules! __require_timer {
    ($($refusal:tt)*) => { $($refusal)* };
}

#[doc(hidden)]
#[macro_export]
#[cfg(feature = "idempotency")]
macro_rules! __require_idempotency {
    ({ $($expansion:tt)* } else { $($refusal:tt)* }) => { { $($expansion)* } };
}

#[doc(hidden)]
#[macro_export]
#[cfg(not(feature = "idempotency"))]
macro_rules! __require_idempotency {
    ({ $($expansion:tt)* } else { $($refusal:tt)* }) => { { $($refusal)* } };
}
