//! axum's server-sent events, read by reqwest and resumed by `Last-Event-ID`.

use std::{convert::Infallible, net::SocketAddr};

use axum::{
    Router,
    http::HeaderMap,
    response::sse::{Event, Sse},
    routing::get,
};
use futures_util::{Stream, stream};
use retry_runtime::retryable;
use tokio::net::TcpListener;

async fn serve(last: u64) -> SocketAddr {
    let events = move |headers: HeaderMap| async move {
        let after: u64 = headers["last-event-id"].to_str().unwrap().parse().unwrap();
        let event = |id: u64| Ok::<_, Infallible>(Event::default().id(id.to_string()).data("tick"));
        Sse::new(stream::iter((after + 1..=last).map(event)))
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, Router::new().route("/", get(events))).into_future());
    address
}

#[retryable(resume = |id| after = *id, attempt_timeout = "200ms", max_attempts = 50, backoff(delay = 1))]
fn events(client: reqwest::Client, url: String, mut after: u64) -> impl Stream<Item = anyhow::Result<u64>> {
    async_stream::try_stream! {
        let mut reply = client.get(url).header("last-event-id", after).send().await?.error_for_status()?;
        let mut text = String::new();
        while let Some(chunk) = reply.chunk().await? {
            for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
                text += std::str::from_utf8(piece)?;
                if text.ends_with("\n\n") {
                    yield std::mem::take(&mut text).lines().find_map(|line| line.strip_prefix("id: ")).unwrap().parse::<u64>()?;
                }
            }
        }
    }
}

#[test]
fn each_event_comes_once_and_in_order() {
    let client = || reqwest::Client::builder().no_proxy().build().unwrap();
    crate::check(serve, async |address| events(client(), format!("http://{address}"), 0));
}
