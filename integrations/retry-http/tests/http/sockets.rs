//! Each client against a server that resets, stalls, truncates and redirects.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicU32, Ordering::SeqCst},
};

use http::Extensions;
use http_body_util::BodyExt;
use reqwest_middleware::{ClientBuilder, Middleware, Next};
use retry_http::{Attempts, HttpRetry, Idempotent, SendRetrying};
use retry_runtime::{Backoff, CircuitBreaker, RetryError};

use crate::support::{Client, End, RawServer, Reply, at_once, closed_port, eventually, ms, policy, reqwest_client};

/// A policy, and how many retries it has decided on.
fn counting() -> (HttpRetry, impl Fn() -> u32) {
    let retries = Arc::new(AtomicU32::new(0));
    let for_hook = Arc::clone(&retries);
    let template = at_once().before_retry(move |_| {
        for_hook.fetch_add(1, SeqCst);
    });
    (policy(template), move || retries.swap(0, SeqCst))
}

#[tokio::test]
async fn a_broken_connection_is_retried_only_for_a_safe_request() {
    let breaks =
        [Reply::nothing(End::Reset), Reply::nothing(End::Close), Reply::bytes("HTTP/1.1 200 OK\r\nco", End::Close)];
    for (client, broken) in Client::ALL.into_iter().flat_map(|client| breaks.clone().map(|broken| (client, broken))) {
        let server = RawServer::start([broken.clone(), broken.clone(), Reply::whole("200", "done")]).await;
        let response = client.send(&policy(at_once()), "PUT", &server.url).await.unwrap();
        assert_eq!(response.extensions().get().copied().map(Attempts::count), Some(3));
        assert_eq!(response.collect().await.unwrap().to_bytes(), "done");

        let server = RawServer::start([broken]).await;
        let error = client.send(&policy(at_once()), "POST", &server.url).await.unwrap_err();
        assert!(server.count() == 1 && retry_http::is_transient(&error), "{client:?}: {error:?}");
    }
}

#[tokio::test]
async fn a_stalled_server_is_left_and_its_connections_are_closed() {
    for client in Client::ALL {
        for (method, attempts) in [("GET", 3), ("POST", 1)] {
            let server = RawServer::start([Reply::nothing(End::Stall)]).await;
            let error =
                client.send(&policy(at_once().attempt_timeout(ms(300))), method, &server.url).await.unwrap_err();
            assert_eq!(error.to_string(), "the attempt timed out");
            assert_eq!(error.downcast_ref().is_some_and(retry_http::Error::is_timeout), client == Client::Reqwest);
            eventually("all are closed", || server.open_connections() == 0 && server.count() == attempts).await;
        }
    }
}

#[tokio::test]
async fn the_clients_own_timeout_is_for_each_attempt() {
    let server = RawServer::start([Reply::nothing(End::Stall), Reply::whole("200", "done")]).await;
    let request = reqwest_client().build().unwrap().get(&server.url).timeout(ms(500));
    assert_eq!(request.send_retrying(&policy(at_once())).await.unwrap().text().await.unwrap(), "done");
}

#[tokio::test]
async fn a_refused_post_is_retried_if_no_redirect_can_have_come_first() {
    let ((_held, url), (policy, retries)) = (closed_port(), counting());
    for client in Client::ALL {
        client.send(&policy, "GET", &url).await.unwrap_err();
        assert_eq!(retries(), 2, "{client:?}");
        client.send(&policy, "POST", &url).await.unwrap_err();
        assert_eq!(retries(), if client == Client::Hyper { 2 } else { 0 }, "{client:?}");
        client.send(&policy.clone().follows_redirects(false), "POST", &url).await.unwrap_err();
        assert_eq!(retries(), 2, "{client:?}");
        client.send(&policy.clone().follows_redirects(true), "POST", &url).await.unwrap_err();
        assert_eq!(retries(), 0, "{client:?}");
    }
    let grpc_web = reqwest_client().build().unwrap().post(&url).header("content-type", "application/grpc-web");
    assert!(!grpc_web.send_retrying(&policy).await.unwrap_err().is_timeout());
    assert_eq!(retries(), 0);
}

#[tokio::test]
async fn a_post_that_has_been_redirected_is_never_repeated() {
    let (_held, nowhere) = closed_port();
    let limited = RawServer::start([Reply::whole("429|retry-after: 0|x-should-retry: true", "")]).await;
    for (client, target) in
        [Client::Reqwest, Client::Middleware].into_iter().flat_map(|c| [(c, &nowhere), (c, &limited.url)])
    {
        let shop = RawServer::start([Reply::whole(&format!("303|location: {target}"), "")]).await;
        drop(client.send(&policy(at_once()), "POST", &shop.url).await);
        assert_eq!(shop.count(), 1, "{client:?} {target}");
    }
    let request = reqwest_client().build().unwrap().post(format!("{}/#not-a-redirect", limited.url));
    let response = request.send_retrying(&policy(at_once())).await.unwrap();
    assert_eq!(response.extensions().get().copied().map(Attempts::count), Some(3));
}

#[tokio::test]
async fn what_no_retry_can_mend_is_not_retried() {
    let (policy, retries) = counting();
    let circle = RawServer::start([Reply::whole("302|location: /", "")]).await;
    let babble = RawServer::start([Reply::bytes("SSH-2.0-OpenSSH\r\n\r\n", End::Close)]).await;
    let client = reqwest_client().build().unwrap();
    for url in [&circle.url, &babble.url, "not a URL", "ftp://127.0.0.1/"] {
        let error = client.get(url).send_retrying(&policy).await.unwrap_err();
        assert!(matches!(error, retry_http::Error::Reqwest(_)) && !retry_http::is_transient(&error), "{error:?}");
        assert_eq!(retries(), 0, "{url}");
    }
}

#[tokio::test]
async fn an_open_breaker_is_an_error_that_each_client_can_name() {
    let breaker = CircuitBreaker::default();
    breaker.force_open();
    let (policy, (_held, url)) = (policy(at_once().circuit_breaker(breaker)), closed_port());
    let error = Client::Reqwest.send(&policy, "GET", &url).await.unwrap_err();
    assert!(matches!(error.downcast_ref(), Some(retry_http::Error::Retry(RetryError::CircuitOpen))));
    let error = Client::Middleware.send(&policy, "GET", &url).await.unwrap_err();
    let Some(reqwest_middleware::Error::Middleware(error)) = error.downcast_ref() else { panic!("{error}") };
    assert_eq!(error.downcast_ref(), Some(&RetryError::CircuitOpen));
}

#[tokio::test]
async fn a_failed_responses_connection_is_not_held_through_the_wait_and_a_dropped_call_sends_no_more() {
    for client in Client::ALL {
        let server = RawServer::start([Reply::raw("503|content-length: 9", "").then(End::Stall)]).await;
        let policy = policy(at_once().backoff(Backoff::fixed().delay(ms(600_000))));
        tokio::select! {
            _ = client.send(&policy, "GET", &server.url) => panic!("the call has not waited"),
            () = eventually("it is closed", || server.count() == 1 && server.open_connections() == 0) => {}
        }

        let server = RawServer::start([Reply::nothing(End::Stall)]).await;
        tokio::select! {
            _ = client.send(&policy, "GET", &server.url) => panic!("the server has not stalled"),
            () = eventually("it has come", || server.count() == 1) => {}
        }
        eventually("it is closed", || server.open_connections() == 0).await;
    }
}

#[tokio::test]
async fn later_middleware_runs_for_each_attempt_and_keeps_its_extensions() {
    #[derive(Default)]
    struct Numbering(Mutex<Vec<u32>>);
    #[async_trait::async_trait]
    impl Middleware for Numbering {
        async fn handle(
            &self,
            request: reqwest::Request,
            extensions: &mut Extensions,
            next: Next<'_>,
        ) -> reqwest_middleware::Result<reqwest::Response> {
            *extensions.get_or_insert(0_u32) += 1;
            self.0.lock().unwrap().push(*extensions.get().unwrap());
            next.run(request, extensions).await
        }
    }
    let (server, numbering) = (RawServer::start([Reply::whole("503", "")]).await, Arc::new(Numbering::default()));
    let client =
        ClientBuilder::new(reqwest_client().build().unwrap()).with(policy(at_once())).with_arc(numbering.clone());
    client.build().post(&server.url).with_extension(Idempotent).send().await.unwrap();
    assert_eq!(*numbering.0.lock().unwrap(), [1, 2, 3]);
}

#[tokio::test]
async fn send_retrying_heeds_the_marks_of_a_request_that_came_from_the_http_crate() {
    let server = RawServer::start([Reply::whole("503", "")]).await;
    let invite = http::Request::get(&server.url).extension(retry_http::NotIdempotent).body("").unwrap();
    let client = crate::support::reqwest_client().build().unwrap();
    let request = reqwest::RequestBuilder::from_parts(client, invite.try_into().unwrap());
    retry_http::SendRetrying::send_retrying(request, &policy(at_once())).await.unwrap();
    assert_eq!(server.count(), 1);
}
