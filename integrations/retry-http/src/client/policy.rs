//! The settings that users hold.

use std::{sync::Arc, time::Duration};

use retry_runtime::{Backoff, RetryBudget, RetryBudgetBuilder, RetryTemplate, RetryTemplateBuilder, Throttle};

use super::{
    failure::Failure,
    grpc,
    kinds::{IntoTemplate, Template},
    rules::CodeSet,
};

/// How requests are retried. Build it once: clones are cheap, and share one template.
///
/// The default is 3 attempts, from 200 ms, doubling and random, under a budget for each host. A `Retry-After` pauses
/// all requests to that host with the same credential. A request is *safe* if its
/// method is idempotent, if it has an `Idempotency-Key`, or if it is marked [`Idempotent`](crate::Idempotent).
///
/// | Situation | Retried |
/// |---|---|
/// | the request was provably never sent | always; but see [`follows_redirects`](Self::follows_redirects) |
/// | any other network failure or timeout; 408, or any 5xx but 501, 505 and 511 | if it is safe |
/// | 429, or a 403 that says how long to wait | if it is safe, or says how long to wait and was not redirected |
/// | 409 with `Retry-After`, or after an attempt that may have run | if it has an `Idempotency-Key` |
/// | `x-should-retry` on a status of 400 or more | as that says |
/// | a bad certificate, URL or redirect; any other status | never |
///
/// When the retries end on a status, the caller gets that response, unread. A GET whose body breaks off is resumed, if
/// the response has a strong validator and no content coding.
///
/// ```
/// use retry_http::HttpRetry;
/// use retry_runtime::CircuitBreaker;
/// use std::time::Duration;
///
/// let template = HttpRetry::template_builder().timeout(Duration::from_secs(10)).circuit_breaker(CircuitBreaker::default());
/// let policy = HttpRetry::new(template.build()?).idempotency_keys(true);
/// # Ok::<(), retry_runtime::ConfigError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct HttpRetry(pub(super) Arc<Settings>);

#[derive(Clone, Debug)]
#[allow(clippy::struct_excessive_bools, reason = "each is a setting of its own")]
pub(super) struct Settings {
    pub(super) template: Template,
    /// The template's throttle, or else one of this policy's own.
    pub(super) throttle: Throttle,
    pub(super) is_throttle_the_templates: bool,
    pub(super) per_host: bool,
    pub(super) more_statuses: Vec<u16>,
    #[cfg(feature = "reqwest")]
    pub(super) fetch_limit: usize,
    pub(super) adds_keys: bool,
    pub(super) all_are_idempotent: bool,
    pub(super) follows_redirects: Option<bool>,
    pub(super) replay_limit: usize,
    pub(super) grpc_methods: Vec<String>,
    pub(super) grpc_codes: CodeSet,
}

impl HttpRetry {
    /// Retries by a `RetryTemplate`, or by a `RetryTemplate<Failure>` such as one from [`template_builder`](Self::template_builder).
    ///
    /// All of it applies, and so does a reload. Its `when` and its matchers can rule a retry out, but cannot make an
    /// unsafe one happen. Its `hedge` is for GET, HEAD and OPTIONS only, and its `timeout` cuts a running attempt.
    pub fn new(template: impl IntoTemplate) -> Self {
        let template = template.into_template();
        let throttle = template.throttle();
        Self(Arc::new(Settings {
            template,
            is_throttle_the_templates: throttle.is_some(),
            throttle: throttle.unwrap_or_default(),
            per_host: true,
            more_statuses: Vec::new(),
            #[cfg(feature = "reqwest")]
            fetch_limit: 16 * 1024 * 1024,
            adds_keys: false,
            all_are_idempotent: false,
            follows_redirects: None,
            replay_limit: 64 * 1024,
            grpc_methods: Vec::new(),
            grpc_codes: CodeSet::of([grpc::UNAVAILABLE]),
        }))
    }

    /// Starts a template from the default's attempts, backoff and budget.
    #[allow(clippy::missing_panics_doc, reason = "its settings are constants")]
    pub fn template_builder() -> RetryTemplateBuilder<Failure> {
        let backoff = Backoff::exponential_random().delay(Duration::from_millis(200));
        let budget = Self::budget_builder().build().expect("the default budget is valid");
        RetryTemplate::for_errors().backoff(backoff).budget(budget)
    }

    /// Starts a budget from the default's numbers. Five times its `floor_per_second` retries can wait for each second of the `timeout`.
    ///
    /// ```
    /// use retry_http::HttpRetry;
    ///
    /// // 60,000 callers can wait out an outage.
    /// let budget = HttpRetry::budget_builder().floor_per_second(100).build()?;
    /// let template = HttpRetry::template_builder().timeout(std::time::Duration::from_secs(120)).budget(budget).build()?;
    /// # Ok::<(), retry_runtime::ConfigError>(())
    /// ```
    pub fn budget_builder() -> RetryBudgetBuilder {
        // With these shares, a host that fails less than half of its requests earns all the retries that it needs.
        RetryBudget::builder().success_share(0.8).waits_for_turn(true)
    }

    /// Whether each host has a breaker and a budget of its own, with the numbers of the template's. Their keys are strings such
    /// as `"example.com"` and `"example.com:8080"`. It is on by default. With `false`, all requests share the
    /// template's, and its throttle too.
    pub fn per_host(self, is_on: bool) -> Self {
        self.with(|settings| settings.per_host = is_on)
    }

    /// More statuses to retry as a 500 is, such as the 404 of a store that is slow to show a new object.
    pub fn retry_statuses(self, statuses: impl IntoIterator<Item = u16>) -> Self {
        self.with(|settings| settings.more_statuses = statuses.into_iter().collect())
    }

    /// The most bytes of a body that [`fetch_retrying`](crate::SendRetrying::fetch_retrying) reads: 16 MiB by default.
    #[cfg(feature = "reqwest")]
    pub fn fetch_limit(self, bytes: usize) -> Self {
        self.with(|settings| settings.fetch_limit = bytes)
    }

    /// Gives a random `Idempotency-Key` to each POST or PATCH that has none, the same for all its attempts. That makes
    /// it safe, so turn this on only for servers that honour the header.
    pub fn idempotency_keys(self, is_on: bool) -> Self {
        self.with(|settings| settings.adds_keys = is_on)
    }

    /// Marks every request as safe to repeat. Use it on a clone, for a POST that only reads.
    pub fn assume_idempotent(self, is_on: bool) -> Self {
        self.with(|settings| settings.all_are_idempotent = is_on)
    }

    /// Whether the client may follow redirects, as reqwest's does by default.
    ///
    /// Such a client reports a failed connection in the same way after a redirect, when a POST has already run. So an
    /// unsafe request is retried after one only once this is `false`. hyper's client and tonic are taken not to
    /// follow any, so pass `true` if a service between this layer and them makes a second request. The layer
    /// cannot see where that has led, so it then takes every response to be redirected, and resumes no download.
    ///
    /// Also turn redirects off if a POST may be redirected to its own URL. A 429 from there looks like the answer to the
    /// POST itself, which would then be repeated.
    pub fn follows_redirects(self, does: bool) -> Self {
        self.with(|settings| settings.follows_redirects = Some(does))
    }

    /// How many bytes of a streamed request body are kept to be sent again: 64 KiB by default. Once more than that
    /// have been read, the request is not retried. A body that is bytes in memory has no limit. tonic's
    /// messages and reqwest's multipart forms are streams.
    pub fn replay_limit(self, bytes: usize) -> Self {
        self.with(|settings| settings.replay_limit = bytes)
    }

    /// The gRPC methods that are safe to repeat, each as `"package.Service/Method"`, or as `"package.Service"` for all
    /// of a service's. A call to any other is retried only if it was never sent.
    #[cfg(feature = "grpc")]
    pub fn grpc_methods(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with(|settings| settings.grpc_methods = names.into_iter().map(Into::into).collect())
    }

    /// The codes on which those methods are retried: `Unavailable` by default. A broken connection counts as that.
    #[cfg(feature = "grpc")]
    pub fn grpc_codes(self, codes: impl IntoIterator<Item = tonic::Code>) -> Self {
        self.with(|settings| settings.grpc_codes = CodeSet::of(codes.into_iter().map(|code| code as u8)))
    }

    fn with(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }
}

impl Default for HttpRetry {
    fn default() -> Self {
        Self::new(Self::template_builder().build().expect("the default settings are valid"))
    }
}
