//! Running a handler once for each `Idempotency-Key`.

use std::{
    fmt, mem,
    panic::resume_unwind,
    sync::{Arc, LazyLock, Mutex},
    task::{Context, Poll},
    thread,
};

use bytes::Bytes;
use http::{HeaderValue, Request, Response, StatusCode, request::Parts};
use retry_runtime::{
    RetryError, RetryTemplate,
    idempotency::{Idempotency, KeyedRequest, Store},
};
use sha2::{Digest, Sha256};
use tower::{Layer, Service};

use super::{
    buffered::{Buffered, Rest},
    key,
    problem::Problem,
    run_to_end::{RunToEnd, catching_panics},
    stored::{LONGEST_BODY, Stored},
};
use crate::{
    body::{Body, BoxError, BoxFuture, lock},
    names::SHOULD_RETRY,
};

/// Put this in a response's extensions to say that the handler has done nothing. The key is then free for another try.
///
/// ```
/// use axum::{Extension, http::StatusCode, response::IntoResponse};
/// use retry_http::NotExecuted;
///
/// let response = (StatusCode::SERVICE_UNAVAILABLE, Extension(NotExecuted), "closed for stocktaking").into_response();
/// assert!(response.extensions().get::<NotExecuted>().is_some());
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NotExecuted;

/// Runs the first request with each `Idempotency-Key`, and replays its response to those that follow.
///
/// The handler runs to its end even if the client hangs up. A replay has its status, its headers but `Set-Cookie`, its
/// body, and `Idempotent-Replayed: true`. A 429 and a response marked [`NotExecuted`] free the key. A 5xx is kept, since
/// the work may have happened. GET, HEAD, OPTIONS and TRACE pass through.
///
/// | Status | When |
/// |---|---|
/// | 400 | the key is not 1 to 255 printable ASCII characters, or is missing and [required](Self::require_key) |
/// | 401 | there is a key, and `caller` gives `None` |
/// | 409, with `Retry-After` | the first request is still running |
/// | 413 | the body is over [`max_body`](Self::max_body) |
/// | 422 | the key was used with another method, path, query or body |
/// | 500 | the first request panicked or failed, or its response was over 1,000,000 bytes |
/// | 503, with `Retry-After` | the store is down |
///
/// ```
/// use axum::{Router, body::Body, http::Request, routing::post};
/// use retry_http::IdempotencyLayer;
/// use retry_runtime::idempotency::MemoryStore;
/// use tower::ServiceExt;
///
/// /// Your authentication, in a layer further out, puts this in the request's extensions.
/// #[derive(Clone)]
/// struct Account(u64);
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), tower::BoxError> {
/// let once = IdempotencyLayer::new(MemoryStore::new(), "orders", |request| {
///     request.extensions.get::<Account>().map(|account| account.0.to_string())
/// });
/// let app = Router::new().route("/orders", post("ordered")).layer(once);
///
/// let order = || Request::post("/orders").header("idempotency-key", "k1").extension(Account(7)).body(Body::empty());
/// let (first, second) = (app.clone().oneshot(order()?).await?, app.oneshot(order()?).await?);
/// assert!(!first.headers().contains_key("idempotent-replayed"));
/// assert_eq!(second.headers()["idempotent-replayed"], "true");
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
#[must_use]
pub struct IdempotencyLayer {
    /// It is `None` if the name is not valid.
    settings: Option<Idempotency>,
    caller: Arc<Caller>,
    requires_key: bool,
    max_body: usize,
}

type Caller = dyn Fn(&Parts) -> Option<String> + Send + Sync;

impl IdempotencyLayer {
    /// Keeps responses in `store` for 24 hours, under a `name` of 1 to 256 bytes. With any other name, each request
    /// with a key gets a 500 that says so.
    ///
    /// `caller` reads who is asking, so that nobody can get another's response by sending the same key. Only a hash of
    /// its answer is stored. That answer must stay the same between attempts, as an account does and a token may not.
    pub fn new(
        store: impl Into<Store>,
        name: impl Into<String>,
        caller: impl Fn(&Parts) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        Self::of(Idempotency::builder(name).store(store).build().ok(), Arc::new(caller))
    }

    /// As [`new`](Self::new), with a `ttl`, a `lease` or a `wait` of your own, or a store that blocks.
    pub fn with_settings(
        settings: Idempotency,
        caller: impl Fn(&Parts) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        Self::of(Some(settings), Arc::new(caller))
    }

    fn of(settings: Option<Idempotency>, caller: Arc<Caller>) -> Self {
        Self { settings, caller, requires_key: false, max_body: 1 << 20 }
    }

    /// Refuses a request with no key, where by default it passes through.
    pub fn require_key(mut self, is_required: bool) -> Self {
        self.requires_key = is_required;
        self
    }

    /// The largest body of a request with a key, which is read into memory to be compared: 1 MiB by default.
    pub fn max_body(mut self, bytes: usize) -> Self {
        self.max_body = bytes;
        self
    }

    /// `None` for a request that passes through.
    fn key_of(&self, head: &Parts) -> Result<Option<KeyedRequest>, Problem> {
        if head.method.is_safe() {
            return Ok(None);
        }
        let Some(key) = key::read(&head.headers)? else {
            return if self.requires_key { Err(Problem::MissingKey) } else { Ok(None) };
        };
        let settings = self.settings.as_ref().ok_or(Problem::InvalidName)?;
        let caller = (self.caller)(head).filter(|caller| !caller.is_empty()).ok_or(Problem::UnknownCaller)?;
        Ok(Some(settings.request((hex::encode(Sha256::digest(caller)), key))))
    }
}

impl fmt::Debug for IdempotencyLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IdempotencyLayer").field("settings", &self.settings).finish_non_exhaustive()
    }
}

impl<S> Layer<S> for IdempotencyLayer {
    type Service = IdempotencyService<S>;

    fn layer(&self, inner: S) -> IdempotencyService<S> {
        IdempotencyService { inner, layer: self.clone() }
    }
}

/// The service that an [`IdempotencyLayer`] makes. The type of its request bodies must be `From<Bytes>`, as axum's is.
#[derive(Clone, Debug)]
pub struct IdempotencyService<S> {
    inner: S,
    layer: IdempotencyLayer,
}

impl<S, B, ResponseBody> Service<Request<B>> for IdempotencyService<S>
where
    S: Service<Request<B>, Response = Response<ResponseBody>> + Clone + Send + 'static,
    S::Error: Send,
    S::Future: Send,
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + From<Bytes> + Send + 'static,
    ResponseBody: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = BoxFuture<Result<Response<Body>, S::Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (head, body) = request.into_parts();
        let (key, max_body) = (self.layer.key_of(&head), self.layer.max_body);
        let clone = self.inner.clone();
        let mut ready = mem::replace(&mut self.inner, clone);
        let handle = move |head, body| async move {
            let handling = ready.call(Request::from_parts(head, body));
            Ok(handling.await?.map(Body::new))
        };
        Box::pin(async move {
            let key = match key {
                Ok(Some(key)) => key,
                Ok(None) => return handle(head, body).await,
                Err(problem) => return Ok(problem.response()),
            };
            let body = match Buffered::read(Body::new(body), max_body).await {
                Buffered { data, rest: Rest::Complete(_) } => data,
                Buffered { rest: Rest::TooLarge(..), .. } => return Ok(Problem::TooLarge.response()),
                Buffered { rest: Rest::Failed(_), .. } => return Ok(Problem::UnreadableBody.response()),
            };
            let digest = hex::encode(Sha256::digest(&body));
            let key = key.fingerprint(&(head.method.as_str(), head.uri.path(), head.uri.query(), digest));
            RunToEnd::new(run_once(key, handle(head, B::from(body)))).await
        })
    }
}

/// Why a key has no result.
#[derive(Debug)]
enum NoResult {
    NotExecuted,
    Refused(RetryError),
}

/// Awaits `handling` if the key is new, and otherwise answers from the store.
async fn run_once<E>(
    key: KeyedRequest,
    handling: impl Future<Output = Result<Response<Body>, E>>,
) -> Result<Response<Body>, E> {
    static ONE_ATTEMPT: LazyLock<RetryTemplate> = LazyLock::new(|| {
        RetryTemplate::builder()
            .max_attempts(1)
            .repeatable(true)
            .label("IdempotencyLayer")
            .build()
            .expect("these settings are valid")
    });

    let (mut handling, own_outcome) = (Some(handling), Mutex::new(None));
    let attempt = |_| {
        let (handling, own_outcome) = (handling.take(), &own_outcome);
        async move {
            let (stored, outcome) = run_handler(handling.ok_or(NoResult::NotExecuted)?).await;
            *lock(own_outcome) = Some(outcome);
            stored.ok_or(NoResult::NotExecuted)
        }
    };
    let result = ONE_ATTEMPT.call().idempotent(key, NoResult::Refused).execute_async(attempt).await;
    let own_outcome = lock(&own_outcome).take();
    match (own_outcome, result) {
        (Some(outcome), _) => outcome.unwrap_or_else(|panic| resume_unwind(panic)),
        (None, Ok(stored)) => Ok(stored.replay()),
        (None, Err(NoResult::Refused(error))) => Ok(Problem::of(&error).response()),
        (None, Err(NoResult::NotExecuted)) => Ok(Problem::StoreDown.response()),
    }
}

/// Gives what to store, or `None` to free the key; and the outcome for the request that ran.
async fn run_handler<E>(
    handling: impl Future<Output = Result<Response<Body>, E>>,
) -> (Option<Stored>, thread::Result<Result<Response<Body>, E>>) {
    let mut stored = Some(Stored::Lost);
    let outcome = catching_panics(async {
        let (mut head, body) = handling.await?.into_parts();
        if head.status == StatusCode::TOO_MANY_REQUESTS || head.extensions.get::<NotExecuted>().is_some() {
            stored = None;
            return Ok(Response::from_parts(head, body));
        }
        if head.status.is_server_error() {
            // A retry would only get this again.
            head.headers.insert(SHOULD_RETRY, HeaderValue::from_static("false"));
        }
        let response = Response::from_parts(head, Buffered::read(body, LONGEST_BODY).await);
        stored = Some(Stored::of(&response));
        Ok(response.map(Body::new))
    })
    .await;
    (stored, outcome)
}
