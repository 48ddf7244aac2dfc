//! Requests that a proxy or an HTTP/2 server turns away or cuts off.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::SeqCst},
};

use h2::Reason;
use hyper_util::{
    client::legacy::{
        Client,
        connect::{HttpConnector, proxy::Tunnel},
    },
    rt::TokioExecutor,
};
use retry_http::{HttpRetry, SendRetrying};
use retry_runtime::CircuitBreaker;
use tonic::{Code, transport::Endpoint};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tower::{Layer, ServiceExt};

use crate::support::{End, RawServer, Reply, at_once, closed_port, ms, policy, request, reqwest_client};

#[tokio::test]
async fn a_tunnel_that_is_refused_is_tried_again_and_once_for_free() {
    for (reply, expected) in
        [(Reply::whole("503", ""), 4), (Reply::nothing(End::Close), 4), (Reply::whole("407", ""), 1)]
    {
        let proxy = RawServer::start([reply]).await;
        let client =
            Client::builder(TokioExecutor::new()).build(Tunnel::new(proxy.url.parse().unwrap(), HttpConnector::new()));
        let sent = policy(at_once()).layer().layer(client).oneshot(request(&format!("POST {}", proxy.url))).await;
        assert_eq!((sent.is_err(), proxy.count()), (true, expected));
    }
}

/// A server that resets each stream for `reason`, or with none never answers. Gives its URL, and its count of streams.
fn resetting(reason: Option<Reason>) -> (String, Arc<AtomicU32>) {
    let ((socket, url), streams) = (closed_port(), Arc::new(AtomicU32::new(0)));
    let (listener, counter) = (socket.listen(8).unwrap(), Arc::clone(&streams));
    tokio::spawn(async move {
        let (mut connection, mut held) =
            (h2::server::handshake(listener.accept().await.unwrap().0).await.unwrap(), vec![]);
        while let Some(Ok((request, mut respond))) = connection.accept().await {
            counter.fetch_add(1, SeqCst);
            reason.inspect(|reason| respond.send_reset(*reason));
            held.push((request, respond));
        }
    });
    (url, streams)
}

#[tokio::test]
async fn the_blocking_client_has_a_free_resend_too() {
    let (url, streams) = resetting(Some(Reason::REFUSED_STREAM));
    let sending = tokio::task::spawn_blocking(move || {
        let client =
            reqwest::blocking::Client::builder().no_proxy().http2_prior_knowledge().retry(reqwest::retry::never());
        retry_http::blocking::SendRetrying::send_retrying(client.build()?.get(url), &policy(at_once()))
    });
    assert_eq!((sending.await.unwrap().is_err(), streams.load(SeqCst)), (true, 3 + 1));
}

#[tokio::test]
async fn reqwests_own_tries_of_a_refused_stream_are_made_only_once() {
    for body in ["", "file"] {
        let (url, streams) = resetting(Some(Reason::REFUSED_STREAM));
        let request = reqwest_client().http2_prior_knowledge().build().unwrap().put(url).body(body);
        request.send_retrying(&policy(at_once())).await.unwrap_err();
        assert_eq!(streams.load(SeqCst), 3 + 1 + 1, "{body}");
    }
}

/// Gives the codes, and the streams.
async fn two_calls(policy: &HttpRetry, reason: Option<Reason>) -> ([Code; 2], u32) {
    let (url, streams) = resetting(reason);
    let endpoint = Endpoint::from_shared(url).unwrap().timeout(ms(if reason.is_some() { 30_000 } else { 500 }));
    let mut client = HealthClient::new(policy.layer().layer(endpoint.connect().await.unwrap()));
    let mut call = async || client.check(HealthCheckRequest::default()).await.unwrap_err().code();
    ([call().await, call().await], streams.load(SeqCst))
}

#[tokio::test]
async fn a_reset_has_its_code_from_grpcs_table_and_like_tonics_timeout_counts_against_the_breaker() {
    let cases = [
        (Some(Reason::ENHANCE_YOUR_CALM), Code::ResourceExhausted),
        (Some(Reason::CANCEL), Code::Cancelled),
        (Some(Reason::INTERNAL_ERROR), Code::Internal),
        (None, Code::Cancelled),
    ];
    let safe = |template| policy(template).grpc_methods(["grpc.health.v1.Health"]);
    for (reason, code) in cases {
        let breaker = CircuitBreaker::builder().failures(1).build().unwrap();
        assert_eq!(two_calls(&safe(at_once().circuit_breaker(breaker)), reason).await, ([code, Code::Unavailable], 1));
    }
    let calm = Some(Reason::ENHANCE_YOUR_CALM);
    assert_eq!(two_calls(&safe(at_once()), calm).await.1, 2);
    assert_eq!(two_calls(&safe(at_once()).grpc_codes([Code::ResourceExhausted]), calm).await.1, 6);
    assert_eq!(two_calls(&policy(at_once()), Some(Reason::REFUSED_STREAM)).await, ([Code::Unavailable; 2], 8));
}
