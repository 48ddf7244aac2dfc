//! A request that succeeds the first time, through retry-http and through its peers.

use std::{
    array::from_fn,
    convert::Infallible,
    hint::black_box,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::{Arc, LazyLock},
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderName, HeaderValue, Method, Request, Response, Uri, header};
use http_body_util::{BodyExt, Full};
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware};
use reqwest_retry::{RetryTransientMiddleware, policies};
use retry_benches::{
    comparison::{Contender, compare},
    runtime,
};
use retry_http::{HttpRetry, SendRetrying};
use tower::{
    Layer, Service, ServiceExt,
    retry::{
        Policy, Retry,
        backoff::{Backoff, ExponentialBackoff, ExponentialBackoffMaker, MakeBackoff},
        budget::{Budget, TpsBudget},
    },
    service_fn,
    util::rng::HasherRng,
};

type Body = Full<Bytes>;

/// For `tower::retry`, what our default has: 3 attempts, a random exponential backoff and a budget, though only one for all hosts.
#[derive(Clone)]
struct TowerPolicy {
    retries_left: u32,
    backoff: ExponentialBackoff,
    budget: Arc<TpsBudget>,
}

impl TowerPolicy {
    fn new() -> Self {
        let (first, longest) = (Duration::from_millis(200), Duration::from_secs(30));
        let backoff = ExponentialBackoffMaker::new(first, longest, 0.5, HasherRng::new()).unwrap().make_backoff();
        Self { retries_left: 2, backoff, budget: Arc::default() }
    }
}

impl<E> Policy<Request<Body>, Response<Body>, E> for TowerPolicy {
    type Future = tokio::time::Sleep;

    fn retry(&mut self, _: &mut Request<Body>, outcome: &mut Result<Response<Body>, E>) -> Option<Self::Future> {
        if outcome.as_ref().is_ok_and(|response| !response.status().is_server_error()) {
            self.budget.deposit();
            return None;
        }
        self.retries_left = self.retries_left.checked_sub(1)?;
        self.budget.withdraw().then(|| self.backoff.next_backoff())
    }

    fn clone_request(&mut self, request: &Request<Body>) -> Option<Request<Body>> {
        Some(request.clone())
    }
}

/// It answers in memory, so that nothing but the layer is counted. A response with an `ETag` can be resumed.
fn inner<const HAS_ETAG: bool>()
-> impl Service<Request<Body>, Response = Response<Body>, Error = Infallible, Future: Send> + Clone + Send {
    service_fn(|request| async {
        drop(black_box(request));
        let mut response = Response::builder().header(header::CONTENT_LENGTH, const { HeaderValue::from_static("2") });
        if HAS_ETAG {
            response = response.header(header::ETAG, const { HeaderValue::from_static("\"7\"") });
        }
        Ok(response.body(Body::from("ok")).unwrap())
    })
}

fn request(method: Method, uri: &Uri, body: Body) -> Request<Body> {
    let request = Request::builder().method(method).uri(uri.clone());
    let request = request.header(header::ACCEPT, const { HeaderValue::from_static("application/json") });
    request.header(header::AUTHORIZATION, const { HeaderValue::from_static("Bearer 1234") }).body(body).unwrap()
}

static PRICES: LazyLock<Uri> = LazyLock::new(|| Uri::from_static("http://api.example.com/prices"));

fn get(_: usize) -> Request<Body> {
    request(Method::GET, &PRICES, Body::default())
}

fn post(_: usize) -> Request<Body> {
    request(Method::POST, &PRICES, Body::from(r#"{"tea": 100}"#))
}

fn get_with_10_headers(call: usize) -> Request<Body> {
    static NAMES: LazyLock<[HeaderName; 8]> = LazyLock::new(|| from_fn(|name| format!("x-{name}").parse().unwrap()));
    let mut request = get(call);
    request.headers_mut().extend(NAMES.iter().map(|name| (name.clone(), const { HeaderValue::from_static("1") })));
    request
}

fn get_from_100_hosts(call: usize) -> Request<Body> {
    static URIS: LazyLock<[Uri; 100]> =
        LazyLock::new(|| from_fn(|host| format!("http://a{host:02}.example.com/prices").parse().unwrap()));
    request(Method::GET, &URIS[call % URIS.len()], Body::default())
}

fn through_tower<S, B>(calls: u32, request: fn(usize) -> Request<Body>, mut service: S)
where
    S: Service<Request<Body>, Response = Response<B>, Error: std::fmt::Debug>,
    B: BodyExt<Error: std::fmt::Debug> + Unpin,
{
    // Every contender then calls one and the same code to make its requests.
    let request = black_box(request);
    runtime().block_on(async {
        for call in 0..calls as usize {
            let response = service.ready().await.unwrap().call(request(call)).await.unwrap();
            black_box(response.into_body().frame().await.unwrap().unwrap());
        }
    });
}

/// No layer, ours and `tower::retry`, for one kind of request and response.
macro_rules! layers {
    ($case:literal, $request:ident, $inner:expr) => {{
        let layer = |name, run| Contender { case: $case, name, run, future_bytes: None };
        [
            layer("no layer", |calls| through_tower(calls, $request, $inner)),
            layer("our layer", |calls| through_tower(calls, $request, HttpRetry::default().layer().layer($inner))),
            layer("`tower::retry`", |calls| through_tower(calls, $request, Retry::new(TowerPolicy::new(), $inner))),
        ]
    }};
}

/// The address of a server on loopback, which does as little as it can.
static URL: LazyLock<reqwest::Url> = LazyLock::new(|| {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/prices", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(client.try_clone().unwrap()).lines().map_while(Result::ok);
            for _ in lines.filter(String::is_empty) {
                client.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok").unwrap();
            }
        }
    });
    url.parse().unwrap()
});

fn through_reqwest<C>(calls: u32, wrap: fn(reqwest::Client) -> C, send: impl AsyncFn(&C) -> reqwest::Response) {
    runtime().block_on(async move {
        let client = wrap(reqwest::Client::builder().no_proxy().build().unwrap());
        for _ in 0..calls {
            assert_eq!(send(&client).await.bytes().await.unwrap(), "ok");
        }
    });
}

fn through_middleware(calls: u32, wrap: fn(reqwest::Client) -> ClientWithMiddleware) {
    through_reqwest(calls, wrap, async |client| client.get(URL.clone()).bearer_auth(1234).send().await.unwrap());
}

fn main() {
    let plain_get = layers!("tower, a GET", get, inner::<false>());
    let other_requests = [
        layers!("tower, a POST", post, inner::<false>()),
        layers!("tower, a GET with 10 headers", get_with_10_headers, inner::<false>()),
        layers!("tower, a GET from each of 100 hosts in turn", get_from_100_hosts, inner::<false>()),
        layers!("tower, a GET whose response can be resumed", get, inner::<true>()),
    ];
    let with_timeout = Contender {
        case: "tower, a GET",
        name: "our layer, with a `timeout`",
        run: |calls| {
            let template = HttpRetry::template_builder().timeout(Duration::from_secs(10)).build().unwrap();
            through_tower(calls, get, HttpRetry::new(template).per_host(true).layer().layer(inner::<false>()));
        },
        future_bytes: None,
    };
    let client = |name, run| Contender { case: "reqwest, on loopback", name, run, future_bytes: None };
    let clients = [
        client("`send`", |calls| {
            through_reqwest(
                calls,
                |client| client,
                async |client| client.get(URL.clone()).bearer_auth(1234).send().await.unwrap(),
            );
        }),
        client("`send_retrying`", |calls| {
            through_reqwest(
                calls,
                |client| (client, HttpRetry::default()),
                async |(client, policy)| client.get(URL.clone()).bearer_auth(1234).send_retrying(policy).await.unwrap(),
            );
        }),
        client("our middleware", |calls| {
            through_middleware(calls, |client| ClientBuilder::new(client).with(HttpRetry::default()).build());
        }),
        client("reqwest-retry", |calls| {
            through_middleware(calls, |client| {
                let policy = policies::ExponentialBackoff::builder().build_with_max_retries(2);
                ClientBuilder::new(client).with(RetryTransientMiddleware::new_with_policy(policy)).build()
            });
        }),
    ];
    let layers = plain_get.into_iter().chain([with_timeout]).chain(other_requests.into_iter().flatten());
    compare(&layers.chain(clients).collect::<Vec<_>>());
}
