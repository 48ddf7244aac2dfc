//! The throttle that users hold.

use std::{
    hash::Hash,
    sync::{Arc, OnceLock},
};

use super::line::Line;
use crate::{
    digest::Digester,
    error::ConfigError,
    keyed::{Member, Table},
    time::Isolated,
    validation::validate,
};

/// How many keys of `per` have a throttle at once.
const KEYS: usize = 10_000;

/// Makes all callers of a service wait when one of them is told to. Clones share one throttle.
///
/// After the pause they are let in gradually, oldest first, at a pace that is learned from what the service takes.
///
/// ```
/// use retry_runtime::{Throttle, retryable};
/// use std::{io, sync::LazyLock, time::Duration};
///
/// static DATABASE: LazyLock<Throttle> = LazyLock::new(Throttle::default);
///
/// fn wait(error: &io::Error) -> Option<Duration> {
///     (error.kind() == io::ErrorKind::ResourceBusy).then_some(Duration::from_secs(1))
/// }
///
/// #[retryable(throttle = DATABASE, retry_after = wait)]
/// fn price(item: u32) -> io::Result<u32> {
///     Ok(item * 100)
/// }
///
/// assert_eq!(price(2).unwrap(), 200);
/// ```
#[derive(Clone, Debug)]
pub struct Throttle {
    shared: Arc<Isolated<Shared>>,
    pub(super) max_concurrent: u32,
}

#[derive(Debug, Default)]
struct Shared {
    line: Line,
    /// The throttles that `per` has made.
    by_key: OnceLock<Box<Table<Throttle>>>,
}

impl Throttle {
    /// Starts from the default, which lets any number of attempts run at once.
    pub fn builder() -> ThrottleBuilder {
        ThrottleBuilder { max_concurrent: u32::MAX }
    }

    /// The throttle for one key, such as a host or an account. It has this one's `max_concurrent`, and a line of its own.
    ///
    /// Ask for it at each call. Once 10,000 keys have one, a new key takes the place of one that is idle. Keys are
    /// neither kept nor logged.
    #[must_use]
    pub fn per(&self, key: impl Hash) -> Self {
        let (key, new) = (Digester::shared().digest(&key), || Self { shared: Arc::default(), ..*self });
        self.shared.with(|shared| shared.by_key.get_or_init(Box::default).get(key, KEYS, new))
    }

    pub(super) fn line(&self) -> Line {
        self.shared.with(|shared| shared.line.clone())
    }
}

impl Member for Throttle {
    fn is_held_elsewhere(&self) -> bool {
        Arc::strong_count(&self.shared) > 1
    }

    fn has_failures(&self) -> bool {
        self.line().is_limiting()
    }
}

impl Default for Throttle {
    fn default() -> Self {
        Self { shared: Arc::default(), max_concurrent: u32::MAX }
    }
}

/// The settings of a [`Throttle`].
///
/// ```
/// use retry_runtime::Throttle;
///
/// assert!(Throttle::builder().max_concurrent(8).build().is_ok());
/// assert!(Throttle::builder().max_concurrent(0).build().is_err());
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ThrottleBuilder {
    max_concurrent: u32,
}

impl ThrottleBuilder {
    /// The most attempts that run at once. A call inside an attempt shares that attempt's place.
    pub fn max_concurrent(mut self, attempts: u32) -> Self {
        self.max_concurrent = attempts;
        self
    }

    /// Makes the throttle.
    ///
    /// # Errors
    ///
    /// If `max_concurrent` is 0.
    pub fn build(self) -> Result<Throttle, ConfigError> {
        validate(|problems| {
            if self.max_concurrent == 0 {
                problems.add("max_concurrent", "a `max_concurrent` of 0 lets no attempt run; write 1 or more");
            }
        })?;
        Ok(Throttle { max_concurrent: self.max_concurrent, ..Throttle::default() })
    }
}
