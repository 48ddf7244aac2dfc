//! The settings that users hold.

use std::{sync::Arc, time::Duration};

use retry_runtime::{Backoff, RetryBudget, RetryTemplate, RetryTemplateBuilder};

use super::{
    failure::Failure,
    grpc,
    kinds::{IntoTemplate, Template},
    rules::CodeSet,
};

/// How requests are retried. Build it once: clones are cheap, and share one template.
///
/// The default is 3 attempts, from 200 ms, doubling and random, under a budget for each host. A request is *safe* if its
/// method is idempotent, if it has an `Idempotency-Key`, or if it is marked [`Idempotent`](crate::Idempotent).
///
/// | Situation | Retried |
/// |---|---|
/// | the request was provably never sent | always; but see [`follows_redirects`](Self::follows_redirects) |
/// | any other network failure or timeout; 408, 500, 502, 503, 504 | if it is safe |
/// | 429 | if it is safe, or has a `Retry-After` and was not redirected |
/// | 409 with `Retry-After` | if it has an `Idempotency-Key` |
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
/// let policy = HttpRetry::new(template.build()?).per_host(true).idempotency_keys(true);
/// # Ok::<(), retry_runtime::ConfigError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct HttpRetry(pub(super) Arc<Settings>);

#[derive(Clone, Debug)]
#[allow(clippy::struct_excessive_bools, reason = "each is a setting of its own")]
pub(super) struct Settings {
    pub(super) template: Template,
    pub(super) per_host: bool,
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
    /// unsafe one happen. Its `hedge` is for GET, HEAD and OPTIONS only.
    pub fn new(template: impl IntoTemplate) -> Self {
        Self(Arc::new(Settings {
            template: template.into_template(),
            per_host: false,
            adds_keys: false,
            all_are_idempotent: false,
            follows_redirects: None,
            replay_limit: 64 * 1024,
            grpc_methods: Vec::new(),
            grpc_codes: CodeSet::of([grpc::UNAVAILABLE]),
        }))
    }

    /// Starts a template from the default's attempts, backoff and budget.
    pub fn template_builder() -> RetryTemplateBuilder<Failure> {
        let backoff = Backoff::exponential_random().delay(Duration::from_millis(200));
        RetryTemplate::for_errors().backoff(backoff).budget(RetryBudget::default())
    }

    /// Gives each host a breaker and a budget of its own, with the numbers of the template's. Their keys are strings such
    /// as `"example.com"` and `"example.com:8080"`. It is on in [`default`](Self::default), and off after [`new`](Self::new).
    pub fn per_host(self, is_on: bool) -> Self {
        self.with(|settings| settings.per_host = is_on)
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
    /// follow any, so pass `true` if a service between this layer and them makes a second request.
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
        Self::new(Self::template_builder().build().expect("the default settings are valid")).per_host(true)
    }
}
