//! The layer that runs a handler once for each `Idempotency-Key`.

use std::{
    fmt, mem,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderValue, Request, Response, StatusCode, request::Parts};
use retry_runtime::idempotency::{Idempotency, KeyedRequest, Store};
use sha2::{Digest, Sha256};
use tower::{Layer, Service};

use super::{
    abandoned::{Abandoned, RunToEnd},
    buffered::{Buffered, Rest},
    key,
    once::{Answer, run_once},
    problem::{Problem, Wording},
};
use crate::{
    body::{Body, BoxError, BoxFuture},
    names::{SHOULD_RETRY, STRIPE_SHOULD_RETRY},
};

/// Real clients give up after 2 s of 409s, so a duplicate waits for the first.
const DEFAULT_WAIT: Duration = Duration::from_secs(10);

/// Runs the first request with each `Idempotency-Key`, and replays its response to those that follow.
///
/// The handler runs on even if the client hangs up. A replay has its status, its headers but `Set-Cookie`, its
/// body, and `Idempotent-Replayed: true`. [The guide](crate::docs#idempotent-endpoints) says which responses free the key, and what the
/// layer answers itself.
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
    is_repeatable: bool,
    max_body: usize,
    abandoned: Abandoned,
    wording: Wording,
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
        Self {
            settings,
            caller,
            requires_key: false,
            is_repeatable: false,
            max_body: 1 << 20,
            abandoned: Abandoned::default(),
            wording: Wording::default(),
        }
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

    /// Lets a key run again if its handler has panicked, failed or died with its process. By default it gets a 500 until its `ttl` ends.
    pub fn repeatable(mut self, is_repeatable: bool) -> Self {
        self.is_repeatable = is_repeatable;
        self
    }

    /// While this many handlers are running whose client has gone, a request with a key gets a 503. So does one from a caller who
    /// has half of them. It is 512 by default.
    pub fn max_abandoned(mut self, handlers: usize) -> Self {
        self.abandoned.max = handlers;
        self
    }

    /// How long a handler runs on after its client has gone: 5 minutes by default. It is then dropped, as if it had died.
    pub fn abandoned_timeout(mut self, timeout: Duration) -> Self {
        self.abandoned.timeout = timeout;
        self
    }

    /// The `WWW-Authenticate` of the layer's own 401: `Bearer` by default.
    pub fn challenge(mut self, challenge: HeaderValue) -> Self {
        self.wording.challenge = challenge;
        self
    }

    /// Makes the body of each of the layer's own errors, from its status and a sentence. By default it is `application/problem+json`.
    ///
    /// ```
    /// # let once = retry_http::IdempotencyLayer::new(retry_runtime::idempotency::MemoryStore::new(), "orders", |_| None);
    /// let json = http::HeaderValue::from_static("application/json");
    /// let once = once.error_body(json, |_status, message| serde_json::json!({ "error": { "message": message } }).to_string());
    /// ```
    pub fn error_body(
        mut self,
        content_type: HeaderValue,
        body: impl Fn(StatusCode, &str) -> String + Send + Sync + 'static,
    ) -> Self {
        (self.wording.content_type, self.wording.body) = (content_type, Arc::new(body));
        self
    }

    /// The request's key, and the hash of its caller. `None` is for a request that passes through.
    fn key_of(&self, head: &Parts) -> Result<Option<(KeyedRequest, String)>, Problem> {
        if head.method.is_safe() {
            return Ok(None);
        }
        let Some(key) = key::read(&head.headers)? else {
            return if self.requires_key { Err(Problem::MissingKey) } else { Ok(None) };
        };
        let settings = self.settings.as_ref().ok_or(Problem::InvalidName)?;
        let caller = (self.caller)(head).filter(|caller| !caller.is_empty()).ok_or(Problem::UnknownCaller)?;
        let caller = hex::encode(Sha256::digest(caller));
        let key = settings.request((&caller, key)).caller(&caller).default_wait(DEFAULT_WAIT).doubt_expires(true);
        Ok(Some((key, caller)))
    }

    /// Answers a request that has a key. `handle` starts the handler.
    async fn answer<E: Send + 'static, Handling: Future<Output = Result<Response<Body>, E>> + Send>(
        &self,
        (key, caller): (KeyedRequest, String),
        (head, body): (Parts, Body),
        handle: impl FnOnce(Parts, Bytes) -> Handling + Send + 'static,
    ) -> Answer<E> {
        let body = match Buffered::read(body, self.max_body).await {
            Buffered { data, rest: Rest::Complete(_) } => data,
            Buffered { rest: Rest::TooLarge(..), .. } => return Answer::Refused(Problem::TooLarge),
            Buffered { rest: Rest::Failed(_), .. } => return Answer::Refused(Problem::UnreadableBody),
        };
        if !self.abandoned.has_room_for(&caller) {
            return Answer::Refused(Problem::TooManyAbandoned);
        }
        let (key, has_begun) = (key::with_fingerprint(key, &head, &body), Arc::new(AtomicBool::new(false)));
        let mark = Arc::clone(&has_begun);
        let handling = async move {
            mark.store(true, SeqCst);
            handle(head, body).await
        };
        RunToEnd::new(run_once(key, self.is_repeatable, handling), has_begun, self.abandoned.clone(), caller).await
    }

    fn respond<E>(&self, answer: Answer<E>) -> Result<Response<Body>, E> {
        let mut response = match answer {
            Answer::Own(outcome) => outcome?,
            Answer::Replay(stored) => stored.replay(&self.wording),
            Answer::Refused(problem) => problem.response(&self.wording),
        };
        if let Some(should_retry) = response.headers().get(SHOULD_RETRY).cloned() {
            response.headers_mut().insert(STRIPE_SHOULD_RETRY, should_retry);
        }
        Ok(response)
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
        IdempotencyService { inner, layer: Arc::new(self.clone()) }
    }
}

/// The service that an [`IdempotencyLayer`] makes. The type of its request bodies must be `From<Bytes>`, as axum's is.
#[derive(Clone, Debug)]
pub struct IdempotencyService<S> {
    inner: S,
    layer: Arc<IdempotencyLayer>,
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
        let (key, layer) = (self.layer.key_of(&head), Arc::clone(&self.layer));
        let clone = self.inner.clone();
        let mut ready = mem::replace(&mut self.inner, clone);
        let handle = move |head, body| async move {
            let handling = ready.call(Request::from_parts(head, body));
            Ok(handling.await?.map(Body::new))
        };
        Box::pin(async move {
            let answer = match key {
                Ok(Some(key)) => {
                    layer.answer(key, (head, Body::new(body)), |head, body| handle(head, B::from(body))).await
                }
                Ok(None) => return handle(head, body).await,
                Err(problem) => Answer::Refused(problem),
            };
            layer.respond(answer)
        })
    }
}
