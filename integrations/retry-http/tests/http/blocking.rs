//! Clients that block: `reqwest::blocking`, and ureq.

use std::{
    io::{self, Read, Write},
    net::TcpListener,
};

use reqwest::blocking::{Body, Client, RequestBuilder};
use retry_http::{Attempts, Error, HttpRetry, blocking::SendRetrying};
use retry_runtime::{RetryError, retryable};
use tokio::task::spawn_blocking;

use crate::support::{End, RawServer, Reply, at_once, ms, policy};

/// Gives the status and the count of attempts.
async fn send(
    server: &RawServer,
    policy: HttpRetry,
    request: fn(&Client, &str) -> RequestBuilder,
) -> Result<(u16, u32), Error> {
    let url = server.url.clone();
    let sending = spawn_blocking(move || {
        let response = request(&Client::builder().no_proxy().build()?, &url).send_retrying(&policy)?;
        Ok((response.status().as_u16(), Attempts::of(response.extensions()).count()))
    });
    sending.await.unwrap()
}

async fn flaky() -> RawServer {
    RawServer::start([Reply::whole("503", ""), Reply::nothing(End::Reset), Reply::whole("200", "tea")]).await
}

#[tokio::test]
async fn only_what_is_safe_is_sent_again_and_with_the_same_body_and_key() {
    assert_eq!(send(&flaky().await, HttpRetry::default(), |client, url| client.get(url)).await.unwrap(), (200, 3));
    let order = |client: &Client, url: &str| client.post(url).body("order");
    assert_eq!(send(&flaky().await, HttpRetry::default(), order).await.unwrap(), (503, 1));

    let server = flaky().await;
    assert_eq!(send(&server, policy(at_once()).idempotency_keys(true), order).await.unwrap(), (200, 3));
    let keys = server.headers("idempotency-key");
    assert!(keys.iter().all(|key| *key == keys[0] && key != "-") && server.bodies() == [b"order"; 3], "{keys:?}");
}

#[tokio::test]
async fn a_reader_is_sent_once_and_an_attempt_timeout_is_refused() {
    let (server, upload) = (flaky().await, |client: &Client, url: &str| client.put(url).body(Body::new(&b"file"[..])));
    assert_eq!(send(&server, policy(at_once()), upload).await.unwrap(), (503, 1));
    let refused = send(&server, policy(at_once().attempt_timeout(ms(1000))), upload).await;
    assert!(matches!(refused, Err(Error::Retry(RetryError::Config(_)))), "{refused:?}");
    assert_eq!(server.bodies(), [b"file"]);
}

#[tokio::test]
async fn no_download_is_resumed() {
    let server = RawServer::start([Reply::raw(r#"200|content-length: 9|etag: "v1""#, "tea")]).await;
    let url = server.url.clone();
    let read = move || Client::builder().no_proxy().build()?.get(url).send_retrying(&policy(at_once())).unwrap().text();
    assert!(spawn_blocking(read).await.unwrap().is_err() && server.count() == 1);
}

#[tokio::test]
async fn a_caller_repeats_no_post_whose_reply_breaks_off() {
    #[retryable(backoff(delay = 0))]
    fn checkout(url: &str, length: Option<u64>) -> anyhow::Result<()> {
        let client = Client::builder().no_proxy().timeout(ms(300)).build()?;
        let response = client.post(url).send_retrying(&HttpRetry::default())?;
        assert_eq!((response.content_length(), response.url().as_str()), (length, &*format!("{url}/")));
        assert!(response.headers().contains_key("x-receipt") && response.remote_addr().is_some());
        anyhow::bail!("out of stock after {}", response.text()?)
    }
    let cut = Reply::raw("200|x-receipt: 1|content-length: 9", "pai");
    let chunked = |body| Reply::raw("200|x-receipt: 1|transfer-encoding: chunked", body);
    for (reply, length, is_timeout, sent) in [
        (cut.clone(), Some(9), Some(false), 1),
        (cut.then(End::Stall), Some(9), Some(true), 1),
        (chunked("4\r\npaid\r\n"), None, Some(false), 1),
        (chunked("4\r\npaid\r\n0\r\n\r\n"), None, None, 3),
        (Reply::whole("200|x-receipt: 1", "paid"), Some(4), None, 3),
    ] {
        let server = RawServer::start([reply]).await;
        let url = server.url.clone();
        let error = spawn_blocking(move || checkout(&url, length)).await.unwrap().unwrap_err();
        assert_eq!((error.downcast_ref().map(reqwest::Error::is_timeout), server.count()), (is_timeout, sent));
        assert_eq!(error.to_string() == "out of stock after paid", is_timeout.is_none());
    }
}

#[test]
fn a_requests_own_timeout_limits_a_whole_reply_that_trickles() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let (mut socket, _) = listener.accept()?;
        assert!(socket.read(&mut [0; 1024])? > 0);
        socket.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 200\r\n\r\n")?;
        (0..200).try_for_each(|_| socket.write_all(b"a").inspect(|()| std::thread::sleep(ms(50))))
    });
    let request = Client::builder().no_proxy().build().unwrap().post(url).timeout(ms(1000));
    assert!(request.send_retrying(&HttpRetry::default()).unwrap().text().unwrap_err().is_timeout());
}

#[retryable(when = retry_http::is_transient, backoff(delay = 0))]
fn read(url: &str, how: &str) -> anyhow::Result<()> {
    let agent = ureq::Agent::from(ureq::Agent::config_builder().proxy(None).timeout_global(Some(ms(300))).build());
    let client = Client::builder().no_proxy().timeout(ms(300)).build()?;
    match how {
        "ureq" => drop(agent.get(url).call()?.body_mut().read_to_string()?),
        "ureq's reader" => drop(io::copy(&mut agent.get(url).call()?.body_mut().as_reader(), &mut io::sink())?),
        "reqwest" => drop(client.get(url).send()?.error_for_status()?.text()?),
        _ => drop(io::copy(&mut client.get(url).send()?.error_for_status()?, &mut io::sink())?),
    }
    Ok(())
}

#[tokio::test]
async fn is_transient_knows_their_errors() {
    let cut = Reply::raw("200|content-length: 100", "abc");
    let cases = [
        (Reply::whole("503", ""), 3),
        (Reply::whole("429", ""), 3),
        (Reply::whole("404", ""), 1),
        (Reply::bytes("not HTTP\r\n\r\n", End::Close), 1),
        (Reply::nothing(End::Close), 3),
        (Reply::nothing(End::Stall), 3),
        (cut.clone(), 3),
        (cut.then(End::Stall), 3),
        (Reply::raw("200|transfer-encoding: chunked", "3\r\nabc\r\n"), 3),
    ];
    let mut runs = tokio::task::JoinSet::new();
    for (number, (reply, expected)) in cases.into_iter().enumerate() {
        for how in ["ureq", "ureq's reader", "reqwest", "reqwest's reader"] {
            let server = RawServer::start([reply.clone()]).await;
            runs.spawn_blocking(move || {
                let error = read(&server.url, how).unwrap_err();
                assert_eq!(server.count(), expected, "case {number} with {how}: {error:?}");
            });
        }
    }
    runs.join_all().await;
}
