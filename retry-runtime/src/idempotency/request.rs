//! The settings of `idempotent(..)`, and one call's key.

use std::{borrow::Cow, cell::Cell, fmt, hash::Hash, sync::Arc, time::Duration};

use rand::{TryRng, rngs::SysRng};
use retry_options::Given;
use serde::Serialize;

use super::{
    codec::Codec,
    fingerprint,
    key::{self, IdempotencyKey},
    memory::MemoryStore,
    record::{Fingerprint, Owner, Token},
    store::{Backend, Store},
};
use crate::{
    digest::{Digest, Digester},
    error::{ConfigError, RetryError, StoreError},
    validation::validate,
};

/// The settings of `idempotent(..)`, for calls through a template. Clones are cheap.
///
/// ```
/// use retry_runtime::{RetryTemplate, idempotency::Idempotency};
/// use std::io;
///
/// let payments = Idempotency::builder("payment").build()?;
/// let template = RetryTemplate::default();
/// let pay = |receipt: u32| {
///     let request = payments.request("order-7").fingerprint(&1999);
///     template.call().idempotent(request, io::Error::from).repeatable(true).execute(|_| Ok(receipt))
/// };
/// assert_eq!((pay(1)?, pay(2)?), (1, 1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Idempotency {
    inner: Arc<Inner>,
}

#[derive(Debug)]
struct Inner {
    name: Cow<'static, str>,
    store: Store,
    ttl: Duration,
    lease: Duration,
    wait: Option<Duration>,
}

impl Idempotency {
    /// Starts the settings for the keys under `name`.
    pub fn builder(name: impl Into<String>) -> IdempotencyBuilder {
        Self::named(name.into().into())
    }

    pub(crate) fn named(name: Cow<'static, str>) -> IdempotencyBuilder {
        IdempotencyBuilder {
            name,
            store: None,
            ttl: Duration::from_secs(24 * 3600),
            lease: Duration::from_secs(30),
            wait: None,
        }
    }

    /// One call's key. If it is empty, lacks a part or is too long, that call ends with `RetryError::Store`.
    #[allow(clippy::needless_pass_by_value, reason = "a reference to a tuple is no key, so callers need not borrow")]
    pub fn request<Shape>(&self, key: impl IdempotencyKey<Shape>) -> KeyedRequest {
        self.request_by_ref(&key)
    }

    pub(crate) fn request_by_ref<Shape>(&self, key: &(impl IdempotencyKey<Shape> + ?Sized)) -> KeyedRequest {
        KeyedRequest {
            settings: self.clone(),
            key: key::text(key),
            fingerprint: None,
            former_fingerprint: None,
            caller: None,
            default_wait: Duration::ZERO,
            doubt_expires: false,
        }
    }

    /// Refuses a `ttl` or a `lease` that an attribute's expression has given. The builder has checked any other.
    pub(super) fn check(&self) -> Result<(), RetryError> {
        validate(|problems| problems.idempotency(None, Given::Known(self.ttl()), Given::Known(self.lease())))
            .map_err(RetryError::Config)
    }

    pub(super) fn name(&self) -> &str {
        &self.inner.name
    }

    pub(super) fn store(&self) -> &Backend {
        &self.inner.store.0
    }

    pub(super) fn is_in_memory(&self) -> bool {
        matches!(self.store(), Backend::Memory(_))
    }

    pub(super) fn ttl(&self) -> Duration {
        self.inner.ttl
    }

    pub(super) fn lease(&self) -> Duration {
        self.inner.lease
    }
}

/// Builds an [`Idempotency`].
///
/// ```
/// use retry_runtime::idempotency::{Idempotency, MemoryStore};
/// use std::time::Duration;
///
/// let payments = Idempotency::builder("payment").store(MemoryStore::new()).wait(Duration::from_secs(5)).build();
/// assert!(payments.is_ok());
/// assert!(Idempotency::builder("payment").lease(Duration::ZERO).build().is_err());
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct IdempotencyBuilder {
    name: Cow<'static, str>,
    store: Option<Store>,
    ttl: Duration,
    lease: Duration,
    wait: Option<Duration>,
}

impl IdempotencyBuilder {
    /// Where the records live: [`MemoryStore::shared`] by default.
    pub fn store(mut self, store: impl Into<Store>) -> Self {
        self.store = Some(store.into());
        self
    }

    /// How long a stored result is kept: 24 hours by default. A doubt is kept until it is settled.
    pub fn ttl(mut self, ttl: Duration) -> Self {
        self.ttl = ttl;
        self
    }

    /// How long the key counts as in progress after the call that holds it has died: 30 s by default, 10 ms at least.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.lease = lease;
        self
    }

    /// How long to wait for the result of a call that holds the key: not at all by default.
    pub fn wait(mut self, wait: Duration) -> Self {
        self.wait = Some(wait);
        self
    }

    /// Makes the settings.
    ///
    /// # Errors
    ///
    /// For whatever `idempotent(..)` refuses in the attribute.
    pub fn build(self) -> Result<Idempotency, ConfigError> {
        validate(|problems| problems.idempotency(Some(&self.name), Given::Known(self.ttl), Given::Known(self.lease)))?;
        Ok(self.build_unchecked())
    }

    /// Makes the settings, and leaves it to each call to refuse them.
    pub(crate) fn build_unchecked(self) -> Idempotency {
        let store = self.store.unwrap_or_else(|| MemoryStore::shared().into());
        Idempotency {
            inner: Arc::new(Inner { name: self.name, store, ttl: self.ttl, lease: self.lease, wait: self.wait }),
        }
    }
}

/// One call's key, from [`Idempotency::request`].
///
/// ```
/// use retry_runtime::{RetryError, RetryTemplate, idempotency::Idempotency};
///
/// let (template, payments) = (RetryTemplate::default(), Idempotency::builder("payment").build()?);
/// let pay = |cents: u32| {
///     let request = payments.request("order-7").fingerprint(&cents);
///     template.call().idempotent(request, RetryError::from).repeatable(true).execute(|_| Ok(cents))
/// };
/// assert_eq!(pay(1999), Ok(1999));
/// assert_eq!(pay(5), Err(RetryError::KeyReused));
/// # Ok::<(), retry_runtime::ConfigError>(())
/// ```
#[must_use]
pub struct KeyedRequest {
    pub(super) settings: Idempotency,
    pub(super) key: Result<String, StoreError>,
    pub(super) fingerprint: Option<Result<Fingerprint, StoreError>>,
    pub(super) former_fingerprint: Option<Fingerprint>,
    pub(super) caller: Option<Digest>,
    default_wait: Duration,
    pub(super) doubt_expires: bool,
}

impl KeyedRequest {
    /// What the request asks for. The same key with another fingerprint is `RetryError::KeyReused`.
    ///
    /// Maps may be in any order, but serde shows a set as a list: use a `BTreeSet`, not a `HashSet`.
    pub fn fingerprint(mut self, request: &(impl Serialize + ?Sized)) -> Self {
        self.fingerprint = Some(fingerprint::of(request));
        self
    }

    /// The fingerprint that an earlier deployment gave this request. A record with that is replayed too.
    pub fn former_fingerprint(mut self, request: &(impl Serialize + ?Sized)) -> Self {
        self.former_fingerprint = fingerprint::of(request).ok();
        self
    }

    /// Who is asking. A [`MemoryStore`] takes no new key from a caller who has four times the room that is left.
    pub fn caller(mut self, caller: impl Hash) -> Self {
        self.caller = Some(Digester::shared().digest(&(self.settings.name(), caller)));
        self
    }

    /// How long to wait for a call that holds the key, if the settings have no [`wait`](IdempotencyBuilder::wait).
    pub fn default_wait(mut self, wait: Duration) -> Self {
        self.default_wait = wait;
        self
    }

    /// Has a doubt last for the `ttl`, as a result does, where otherwise it lasts until it is settled. That is for keys which
    /// clients make up, and send again only for a while.
    pub fn doubt_expires(mut self, expires: bool) -> Self {
        self.doubt_expires = expires;
        self
    }

    pub(super) fn wait(&self) -> Duration {
        self.settings.inner.wait.unwrap_or(self.default_wait)
    }

    /// The key in the store, and a new owner for its record.
    pub(super) fn key_and_owner(&self) -> Result<(String, Owner), StoreError> {
        let key = key::scoped(self.settings.name(), self.key.as_ref().map_err(StoreError::clone)?)?;
        let token = if self.settings.is_in_memory() { token_for_this_process() } else { token_for_any_process()? };
        Ok((key, Owner { token, fingerprint: self.fingerprint.clone().transpose()? }))
    }

    pub(crate) fn key(&self) -> Arc<str> {
        self.key.as_deref().unwrap_or_default().into()
    }
}

/// The `idempotent` option of one call: its key, and how to store its result.
pub struct Idempotent<'a, T> {
    pub request: &'a KeyedRequest,
    pub codec: Codec<T>,
}

impl<T> Clone for Idempotent<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Idempotent<'_, T> {}

/// It asks the system each time, since a generator's state would be copied by a `fork` or a snapshot.
fn token_for_any_process() -> Result<Token, StoreError> {
    let mut token = Token::default();
    SysRng
        .try_fill_bytes(&mut token)
        .map_err(|error| StoreError::new(format_args!("no randomness for an owner token: {error}")))?;
    Ok(token)
}

/// Each thread counts from a random start of its own, so this needs no system call and nothing that threads share.
fn token_for_this_process() -> Token {
    thread_local! {
        static NEXT: Cell<u128> = Cell::new(Digester::default().digest(&()).to_number());
    }
    NEXT.with(|next| next.replace(next.get().wrapping_add(1))).to_le_bytes()
}

/// Leaves out the key, which comes from the arguments.
impl fmt::Debug for KeyedRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyedRequest").field("settings", &self.settings).finish_non_exhaustive()
    }
}
