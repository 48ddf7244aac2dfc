//! A request that may have had its effect is not repeated by a retried caller either.

use std::time::Duration;

use futures_util::{Stream, TryStreamExt};
use retry_http::{HttpRetry, Idempotent, NotIdempotent, SendRetrying};
use retry_runtime::{CircuitBreaker, RetryError, RetryScope, idempotency::MemoryStore, retryable, retrying};

use crate::support::{End, RawServer, Reply, Scripted, at_once, closed_port, policy, reqwest_client};

async fn send(policy: &HttpRetry, method: &str, url: &str) -> anyhow::Result<String> {
    let request = reqwest_client().build()?.request(method.parse()?, url);
    Ok(request.send_retrying(policy).await?.error_for_status()?.text().await?)
}

/// How many attempts a caller makes of a request that always fails. Each is cut off after half a second.
async fn callers_attempts(policy: &HttpRetry, method: &str, url: &str) -> u32 {
    let mut attempts = 0;
    let sent = retrying!(backoff(delay = 0), attempt_timeout = Duration::from_millis(500), async || {
        attempts += 1;
        send(policy, method, url).await
    });
    assert!(sent.await.is_err());
    attempts
}

fn outcomes_that_nobody_knows() -> [Reply; 6] {
    let retried_below = Reply::whole("500|x-should-retry: false", "");
    let [broken, stalled] = [End::Close, End::Stall].map(|end| Reply::raw("200|content-length: 9", "pai").then(end));
    [Reply::nothing(End::Close), Reply::nothing(End::Stall), Reply::whole("502", ""), retried_below, broken, stalled]
}

#[tokio::test]
async fn a_post_is_sent_once_however_it_is_lost() {
    for reply in outcomes_that_nobody_knows() {
        let server = RawServer::start([reply]).await;
        assert_eq!((callers_attempts(&HttpRetry::default(), "POST", &server.url).await, server.count()), (1, 1));
    }
}

#[tokio::test]
async fn a_generated_key_is_never_followed_by_another() {
    for reply in outcomes_that_nobody_knows() {
        let server = RawServer::start([reply]).await;
        assert_eq!(callers_attempts(&policy(at_once()).idempotency_keys(true), "POST", &server.url).await, 1);
        let mut keys = server.headers("idempotency-key");
        keys.dedup();
        assert_eq!(keys.len(), 1);
    }
}

#[tokio::test]
async fn nor_is_one_repeated_whose_reply_stalls_in_another_task() {
    let server = RawServer::start([Reply::raw("200|content-length: 9", "pai").then(End::Stall)]).await;
    let paid =
        retrying!(backoff(delay = 0), attempt_timeout = Duration::from_millis(500), async || -> anyhow::Result<_> {
            let url = server.url.clone();
            tokio::spawn(
                RetryScope::current().run_async(async move { send(&HttpRetry::default(), "POST", &url).await }),
            )
            .await?
        });
    assert_eq!((paid.await.is_err(), server.count()), (true, 1));
}

#[tokio::test]
async fn nor_one_whose_reply_has_left_the_attempt_that_sent_it() {
    for (is_begun, is_spawned) in [(true, false), (true, true), (false, true)] {
        let server = RawServer::start([Reply::raw("200|content-length: 9", "pai").then(End::Stall)]).await;
        let mut kept = None;
        let paid = retrying!(backoff(delay = 0), attempt_timeout = "500ms", async || -> anyhow::Result<()> {
            let mut reply = reqwest_client().build()?.post(&server.url).send_retrying(&HttpRetry::default()).await?;
            if is_begun {
                reply.chunk().await?;
            }
            if is_spawned {
                tokio::spawn(reply.text()).await??;
            } else {
                kept.insert(reply).chunk().await?;
            }
            Ok(())
        });
        assert_eq!((paid.await.is_err(), server.count()), (true, 1));
    }
}

#[tokio::test]
async fn a_feed_that_a_post_opens_is_resumed_if_that_is_repeatable() {
    #[retryable(resume = |_| (), repeatable = true, backoff(delay = 0))]
    async fn feed(url: &str) -> anyhow::Result<impl Stream<Item = anyhow::Result<bytes::Bytes>>> {
        Ok(reqwest_client().build()?.post(url).send_retrying(&HttpRetry::default()).await?.bytes_stream().err_into())
    }
    let server = RawServer::start([Reply::raw("200|content-length: 9", "ab"), Reply::whole("200", "cd")]).await;
    assert_eq!(feed(&server.url).await.unwrap().try_collect::<Vec<_>>().await.unwrap().concat(), b"abcd");
}

#[tokio::test]
async fn a_reply_that_is_read_whole_or_left_unread_is_no_doubt() {
    let (server, client) = (RawServer::start([Reply::whole("200", "paid")]).await, reqwest_client().build().unwrap());
    let checkout = retrying!(backoff(delay = 0), async |ctx| -> anyhow::Result<()> {
        let response = client.post(&server.url).send_retrying(&HttpRetry::default()).await?;
        assert_eq!((response.content_length(), response.url().as_str()), (Some(4), &*format!("{}/", server.url)));
        if ctx.attempt() == 1 {
            assert_eq!(response.text().await?, "paid");
        }
        anyhow::bail!("out of stock")
    });
    assert_eq!((checkout.await.is_err(), server.count()), (true, 3));
}

#[tokio::test]
async fn a_request_that_is_safe_or_has_surely_not_run_is_the_callers_to_retry() {
    let (plain, keyed, (_port, nowhere)) = (policy(at_once()), policy(at_once()).idempotency_keys(true), closed_port());
    let lost = RawServer::start([Reply::nothing(End::Close)]).await;
    let limited = RawServer::start([Reply::whole("429", "")]).await;
    assert_eq!(callers_attempts(&plain, "GET", &lost.url).await, 3);
    for policy in [plain, keyed] {
        assert_eq!(callers_attempts(&policy, "POST", &limited.url).await, 3);
        assert_eq!(callers_attempts(&policy.follows_redirects(false), "POST", &nowhere).await, 3);
    }
}

#[tokio::test]
async fn a_double_click_on_an_idempotent_post_charges_once() {
    #[retryable(backoff(delay = 0), idempotent(key = url, store = store, name = "pay"), in_doubt = not(RetryError::CircuitOpen))]
    async fn pay(store: &MemoryStore, url: &str) -> anyhow::Result<String> {
        send(&HttpRetry::default(), "POST", url).await
    }
    let cut_short = Reply::raw("200|content-length: 100", "{");
    for reply in [Reply::nothing(End::Close), Reply::whole("502", ""), cut_short] {
        let (server, store) = (RawServer::start([reply]).await, MemoryStore::new());
        assert!(pay(&store, &server.url).await.is_err());
        let second = pay(&store, &server.url).await.unwrap_err();
        assert_eq!((second.downcast_ref(), server.count()), (Some(&RetryError::InDoubt), 1));
    }
}

/// The status that a retried caller ends with, or 0 for an error, and how many requests the server has had.
async fn under_a_caller(request: &str, script: &[&str]) -> (u16, usize) {
    let (service, policy) = (Scripted::new(script), policy(at_once().attempt_timeout(Duration::from_secs(1))));
    let policy = policy.idempotency_keys(true);
    let status = retrying!(max_attempts = 2, async || {
        match service.send(&policy, request).await.map_or(0, |response| response.status().as_u16()) {
            200 => Ok(200),
            status => Err(status),
        }
    });
    (status.await.unwrap_or_else(|status| status), service.count())
}

#[tokio::test(start_paused = true)]
async fn a_412_after_a_write_that_may_have_run_is_that_writes_failure() {
    for (first, status) in [("reset", 0), ("hang", 0), ("502", 502)] {
        assert_eq!(under_a_caller("PUT|if-none-match: *", &[first, "412"]).await, (status, 2), "{first}");
    }
    assert_eq!(under_a_caller("PUT|if-none-match: *", &["429", "412"]).await, (412, 3));
    assert_eq!(under_a_caller("GET|if-match: a", &["reset", "412"]).await, (412, 3));
}

#[tokio::test(start_paused = true)]
async fn a_409_after_a_keyed_write_that_may_have_run_is_retried_and_then_in_doubt() {
    assert_eq!(under_a_caller("POST|idempotency-key: a", &["hang", "409", "200"]).await, (200, 3));
    assert_eq!(under_a_caller("POST|idempotency-key: a", &["reset", "409"]).await, (409, 3));
    assert_eq!(under_a_caller("POST|idempotency-key: a", &["429", "409"]).await, (409, 3));
}

#[tokio::test(start_paused = true)]
async fn a_refusal_after_a_lost_reply_does_not_free_a_generated_key() {
    for refusal in [400, 401, 403, 404, 501] {
        assert_eq!(under_a_caller("POST", &["reset", &refusal.to_string(), "200"]).await, (refusal, 2));
    }
    assert_eq!(under_a_caller("POST", &["401", "200"]).await, (200, 2));
    assert_eq!(under_a_caller("POST", &["reset", "402|idempotent-replayed: true", "200"]).await, (200, 3));
    assert_eq!(under_a_caller("POST|idempotency-key: a", &["reset", "401", "200"]).await, (200, 3));
}

#[tokio::test]
async fn a_refusal_after_a_redirect_does_not_say_that_a_post_has_not_run() {
    for refusal in ["401", "404", "429"] {
        let script = [Reply::whole("303|location: /receipt", ""), Reply::whole(refusal, "")];
        for (method, adds_keys, expected) in [("POST", false, 1), ("POST", true, 1), ("PUT", false, 3)] {
            let server = RawServer::start([&script[..]; 9].concat()).await;
            let policy = policy(at_once()).idempotency_keys(adds_keys);
            assert_eq!(callers_attempts(&policy, method, &server.url).await, expected, "{method} {refusal}");
        }
    }
}

/// How many requests a caller makes that fails whatever the answer.
async fn sent_under_a_caller(policy: &HttpRetry, request: &str, answer: &str) -> usize {
    let service = Scripted::new(&[answer]);
    let caller = retrying!(async || -> Result<(), &'static str> {
        drop(service.send(policy, request).await);
        Err("no order")
    });
    caller.await.unwrap_err();
    service.count()
}

#[tokio::test(start_paused = true)]
async fn so_it_is_behind_a_layer_that_may_have_redirected() {
    for (follows, expected) in [(true, 1), (false, 3)] {
        assert_eq!(sent_under_a_caller(&policy(at_once()).follows_redirects(follows), "POST", "401").await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn an_unnamed_grpc_method_that_may_have_run_is_sent_once() {
    let sent =
        async |policy, answer: &str| sent_under_a_caller(policy, "POST|content-type: application/grpc", answer).await;
    // One failure would open this breaker, and a handler's own errors do not.
    let (plain, guarded) =
        (policy(at_once()), policy(at_once().circuit_breaker(CircuitBreaker::builder().failures(1).build().unwrap())));
    for (code, expected) in [(1, 1), (2, 1), (4, 1), (13, 1), (15, 1), (3, 3), (16, 3), (14, 1)] {
        assert_eq!(sent(&guarded, &format!("200|grpc-status: {code}")).await, expected, "{code}");
        assert_eq!(
            sent(&plain, &format!("200|grpc-status: {code}|grpc-retry-pushback-ms: -1")).await,
            expected,
            "{code}"
        );
    }
    assert_eq!(sent(&plain, "520").await, 1);
}

#[tokio::test]
async fn the_middleware_goes_by_the_mark_that_forbids_a_repeat() {
    let server = RawServer::start([Reply::whole("503", "")]).await;
    let client =
        reqwest_middleware::ClientBuilder::new(reqwest_client().build().unwrap()).with(policy(at_once())).build();
    let request = http::Request::get(&server.url).extension(NotIdempotent).body("").unwrap().try_into().unwrap();
    let request = reqwest_middleware::RequestBuilder::from_parts(client, request).with_extension(Idempotent);
    assert_eq!((request.send().await.unwrap().status().as_u16(), server.count()), (503, 1));
}
