//! A GET that succeeds the first time, through retry-http and through its peers.

use std::{
    convert::Infallible,
    hint::black_box,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::{Arc, LazyLock},
    time::Duration,
};

use bytes::Bytes;
use http::{Request, Response, Uri, header};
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

/// For `tower::retry`, what our default has: 3 attempts, a random exponential backoff and, if it is given one, a budget.
#[derive(Clone)]
struct TowerPolicy {
    retries_left: u32,
    backoff: ExponentialBackoff,
    budget: Option<Arc<TpsBudget>>,
}

impl TowerPolicy {
    fn new(budget: Option<TpsBudget>) -> Self {
        let (first, longest) = (Duration::from_millis(200), Duration::from_secs(30));
        let backoff = ExponentialBackoffMaker::new(first, longest, 0.5, HasherRng::new()).unwrap().make_backoff();
        Self { retries_left: 2, backoff, budget: budget.map(Arc::new) }
    }
}

impl<E> Policy<Request<Body>, Response<Body>, E> for TowerPolicy {
    type Future = tokio::time::Sleep;

    fn retry(&mut self, _: &mut Request<Body>, outcome: &mut Result<Response<Body>, E>) -> Option<Self::Future> {
        if outcome.as_ref().is_ok_and(|response| !response.status().is_server_error()) {
            self.budget.iter().for_each(|budget| budget.deposit());
            return None;
        }
        self.retries_left = self.retries_left.checked_sub(1)?;
        self.budget.iter().all(|budget| budget.withdraw()).then(|| self.backoff.next_backoff())
    }

    fn clone_request(&mut self, request: &Request<Body>) -> Option<Request<Body>> {
        Some(request.clone())
    }
}

/// It answers in memory, so that nothing but the layer is counted.
fn inner() -> impl Service<Request<Body>, Response = Response<Body>, Error = Infallible, Future: Send> + Clone + Send {
    service_fn(|request| async {
        drop(black_box(request));
        Ok(Response::builder()
            .header(header::CONTENT_LENGTH, const { header::HeaderValue::from_static("2") })
            .body(Body::from("ok"))
            .unwrap())
    })
}

fn through_tower<S, B>(calls: u32, mut service: S)
where
    S: Service<Request<Body>, Response = Response<B>, Error: std::fmt::Debug>,
    B: BodyExt<Error: std::fmt::Debug> + Unpin,
{
    let uri = Uri::from_static("http://api.example.com/prices");
    runtime().block_on(async {
        for _ in 0..calls {
            let request = Request::get(uri.clone())
                .header(header::ACCEPT, const { header::HeaderValue::from_static("application/json") })
                .header(header::AUTHORIZATION, const { header::HeaderValue::from_static("Bearer 1234") });
            let response = service.ready().await.unwrap().call(request.body(Body::default()).unwrap()).await.unwrap();
            black_box(response.into_body().frame().await.unwrap().unwrap());
        }
    });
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
    let layer = |name, run| Contender { case: "tower, in memory", name, run, future_bytes: None };
    let client = |name, run| Contender { case: "reqwest, on loopback", name, run, future_bytes: None };
    compare(&[
        layer("no layer", |calls| through_tower(calls, inner())),
        layer("our layer", |calls| through_tower(calls, HttpRetry::default().layer().layer(inner()))),
        layer("our layer, with one budget", |calls| {
            through_tower(calls, HttpRetry::default().per_host(false).layer().layer(inner()));
        }),
        layer("`tower::retry` with a budget", |calls| {
            through_tower(calls, Retry::new(TowerPolicy::new(Some(TpsBudget::default())), inner()));
        }),
        layer("`tower::retry` without", |calls| through_tower(calls, Retry::new(TowerPolicy::new(None), inner()))),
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
    ]);
}
