//! A request that succeeds the first time, through retry-http and through its peers.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::LazyLock,
    time::Duration,
};

use reqwest_middleware::{ClientBuilder, ClientWithMiddleware};
use reqwest_retry::{RetryTransientMiddleware, policies};
use retry_benches::{
    comparison::{Contender, compare},
    runtime,
};
use retry_http::{HttpRetry, SendRetrying};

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

fn through_reqwest<C>(calls: u32, wrap: impl Fn(reqwest::Client) -> C, send: impl AsyncFn(&C) -> reqwest::Response) {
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
    let client = |name, run| Contender { case: "reqwest, on loopback", name, run, future_bytes: None };
    let clients = [
        client("`send`", |calls| {
            through_reqwest(
                calls,
                |client| client,
                async |client| client.get(URL.clone()).bearer_auth(1234).send().await.unwrap(),
            );
        }),
        client("`send_retrying`", |calls| send_retrying(calls, HttpRetry::default)),
        client("`send_retrying`, with a `timeout`", |calls| {
            send_retrying(calls, || {
                let template = HttpRetry::template_builder().timeout(Duration::from_secs(10));
                HttpRetry::new(template.build().unwrap())
            });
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
    compare(&clients);
}

fn send_retrying(calls: u32, policy: fn() -> HttpRetry) {
    through_reqwest(
        calls,
        |client| (client, policy()),
        async |(client, policy)| client.get(URL.clone()).bearer_auth(1234).send_retrying(policy).await.unwrap(),
    );
}
