//! Resuming a body that breaks off, from servers that tell the truth about ranges and from ones that do not.

use std::io::Write;

use bytes::Bytes;
use http::Request;
use http_body::Body;
use http_body_util::BodyExt;
use retry_http::{Error, HttpRetry, SendRetrying};
use retry_runtime::{Backoff, CircuitBreaker, RetryBudget, RetryScope};

use crate::support::{
    Client, End, RawServer, Reply, StreamBody, at_once, eventually, full_text, ms, policy, reqwest_client,
};

const FILE: &str = "0123456789";
const TAG: &str = r#"etag: "v1""#;
const MODIFIED: &str = "last-modified: Sun, 06 Nov 1994 08:49:37 GMT";
const LATER: &str = "date: Sun, 06 Nov 1994 08:49:38 GMT";

/// The first four bytes, under these headers.
fn start(headers: &str) -> Reply {
    Reply::raw(&format!("200|content-length: 10|{headers}"), &FILE[..4])
}

/// The start of a true answer for all from `from` on, which breaks off at `to`.
fn part(from: usize, to: usize) -> Reply {
    Reply::raw(&format!("206|{TAG}|content-range: bytes {from}-9/10|content-length: {}", 10 - from), &FILE[from..to])
}

fn chunked(head: &str, data: &str) -> Reply {
    Reply::raw(&format!("{head}|transfer-encoding: chunked"), format!("{:x}\r\n{data}\r\n", data.len()))
}

/// What has come, and the error if it has ended in one.
async fn read(mut body: StreamBody) -> (String, Option<String>) {
    let mut received = String::new();
    while let Some(frame) = body.frame().await {
        match frame {
            Ok(frame) => received += &String::from_utf8_lossy(frame.data_ref().unwrap()),
            Err(error) => return (received, Some(full_text(&*error))),
        }
    }
    (received, None)
}

async fn download(client: Client, policy: &HttpRetry, script: &[Reply]) -> (String, Option<String>, RawServer) {
    let server = RawServer::start(script).await;
    let (received, error) = read(client.send(policy, "GET", &server.url).await.unwrap().into_body()).await;
    (received, error, server)
}

/// Checks that the whole file comes, and gives the `Range` of each request.
async fn ranges_for_whole_file(script: &[Reply]) -> Vec<String> {
    let mut ranges = Vec::new();
    for client in Client::RESUMING {
        let (received, error, server) = download(client, &policy(at_once()), script).await;
        assert_eq!((received.as_str(), error), (FILE, None), "{client:?}");
        ranges.push(server.headers("range").split_off(1));
    }
    assert_eq!(ranges[0], ranges[1]);
    ranges.remove(0)
}

#[tokio::test]
async fn it_goes_on_from_the_byte_where_it_broke_off() {
    for (validator, if_range) in
        [(TAG.to_owned(), "\"v1\""), (format!("{MODIFIED}|{LATER}"), "sun, 06 nov 1994 08:49:37 gmt")]
    {
        for client in Client::RESUMING {
            let (received, error, server) =
                download(client, &policy(at_once()), &[start(&validator), part(4, 10)]).await;
            assert_eq!((received.as_str(), error), (FILE, None));
            assert_eq!(server.headers("range"), ["-", "bytes=4-"]);
            assert_eq!(server.headers("if-range"), ["-", if_range]);
            assert_eq!(server.headers("accept-encoding")[1], "identity");
        }
    }
}

#[tokio::test]
async fn progress_restores_the_attempts() {
    let mut script = vec![start(TAG)];
    for from in 4..10 {
        script.extend([if from % 2 == 0 { Reply::whole("503", "") } else { part(from, from) }, part(from, from + 1)]);
    }
    assert_eq!(ranges_for_whole_file(&script).await.len(), 12);
}

#[tokio::test]
async fn without_progress_they_run_out() {
    for (attempts, stuck) in
        [(3, part(4, 4)), (3, Reply::whole("503", "")), (3, Reply::nothing(End::Reset)), (1, part(4, 10))]
    {
        for client in Client::RESUMING {
            let policy = policy(at_once().max_attempts(attempts));
            let (received, error, server) = download(client, &policy, &[start(TAG), stuck.clone()]).await;
            assert_eq!((received.as_str(), server.count()), ("0123", attempts as usize));
            assert!(error.unwrap().contains("the body broke off, and could not be resumed"));
        }
    }
}

#[tokio::test]
async fn a_server_may_send_the_rest_in_parts_or_all_again_if_nothing_had_come() {
    let short = Reply::whole(&format!("206|{TAG}|content-range: bytes 4-6/10"), "456");
    assert_eq!(ranges_for_whole_file(&[start(TAG), short, part(7, 10)]).await, ["bytes=4-", "bytes=7-"]);
    let only_headers = Reply::raw(&format!("200|content-length: 10|{TAG}"), "");
    assert_eq!(ranges_for_whole_file(&[only_headers, Reply::whole(&format!("200|{TAG}"), FILE)]).await, ["bytes=0-"]);
}

#[tokio::test]
async fn a_body_of_unknown_length_is_resumed_too() {
    let head = format!("200|{TAG}");
    assert_eq!(ranges_for_whole_file(&[chunked(&head, "0123"), part(4, 10)]).await, ["bytes=4-"]);
}

#[tokio::test]
async fn the_callers_own_range_is_kept() {
    for client in Client::RESUMING {
        let first = Reply::raw(&format!("206|{TAG}|content-range: bytes 2-7/10|content-length: 6"), "23");
        let server =
            RawServer::start([first, Reply::whole(&format!("206|{TAG}|content-range: bytes 4-7/10"), "4567")]).await;
        let request = Request::get(&server.url).header("range", "bytes=2-7").body(Bytes::new()).unwrap();
        let body = client.send_bytes(&policy(at_once()), request).await.unwrap().into_body();
        assert_eq!(body.size_hint().exact(), Some(6));
        assert_eq!(read(body).await, ("234567".into(), None));
        assert_eq!(server.headers("range"), ["bytes=2-7", "bytes=4-7"]);
    }
}

#[tokio::test]
async fn no_lie_is_spliced_in() {
    let partial = |headers: &str, body| Reply::whole(&format!("206|{headers}"), body);
    let ranged = |range: &str, body| partial(&format!("{TAG}|content-range: {range}"), body);
    let lies = [
        (Reply::whole(&format!("200|{TAG}"), FILE), "ignores `Range`"),
        (Reply::whole(r#"200|etag: "v2""#, "abcdefghij"), "has changed"),
        (partial(r#"etag: "v2"|content-range: bytes 4-9/10"#, "efghij"), "has changed"),
        (partial(r#"etag: W/"v1"|content-range: bytes 4-9/10"#, "efghij"), "has changed"),
        (partial("content-range: bytes 4-9/10", "efghij"), "has changed"),
        (ranged("bytes 4-9/11", "efghij"), "has changed"),
        (Reply::whole("416|content-range: bytes */4", ""), "has refused"),
        (ranged("bytes 0-3/10", "0123"), "another range"),
        (ranged("bytes 5-9/10", "56789"), "another range"),
        (ranged("bytes 4-10/*", "456789x"), "another range"),
        (ranged("bytes 4-9/10", FILE), "another range"),
        (ranged("items 4-9/10", "456789"), "another range"),
        (ranged("bytes 4-18446744073709551615/*", "456789"), "another range"),
        (partial(TAG, "456789"), "another range"),
        (chunked(&format!("206|{TAG}|content-range: bytes 4-9/10"), FILE), "more bytes than it announced"),
        (ranged("bytes 4-9/10|content-encoding: compress", "??????"), "content coding"),
        (Reply::whole("403", "no"), "has refused"),
    ];
    for (lie, why) in lies {
        for client in Client::RESUMING {
            let (received, error, server) = download(client, &policy(at_once()), &[start(TAG), lie.clone()]).await;
            assert_eq!((received.as_str(), server.count()), ("0123", 2), "{why}");
            assert!(error.as_ref().unwrap().contains(why), "{error:?} lacks {why}");
        }
    }
}

#[tokio::test]
async fn without_a_strong_validator_or_with_a_coding_the_break_is_an_error() {
    let unfit = [
        "server: none".to_owned(),
        r#"etag: W/"v1""#.to_owned(),
        "etag: v1".to_owned(),
        format!(r#"etag: W/"v1"|{MODIFIED}|{LATER}"#),
        MODIFIED.to_owned(),
        format!("{MODIFIED}|date: Sun, 06 Nov 1994 08:49:37 GMT"),
        format!("{TAG}|content-encoding: compress"),
    ];
    for headers in unfit {
        for client in Client::RESUMING {
            let (_, error, server) = download(client, &policy(at_once()), &[start(&headers), part(4, 10)]).await;
            assert!(error.is_some() && server.count() == 1, "{headers}");
        }
    }
    let (_, error, server) = download(Client::Middleware, &policy(at_once()), &[start(TAG), part(4, 10)]).await;
    assert!(error.is_some() && server.count() == 1);

    let server = RawServer::start([start(TAG), part(4, 10)]).await;
    let response = Client::Reqwest.send(&policy(at_once()), "PUT", &server.url).await.unwrap();
    assert!(read(response.into_body()).await.1.is_some() && server.count() == 1);
}

/// reqwest decompresses, and hides that by removing the headers. The bytes that it has given are then not the server's.
#[tokio::test]
async fn a_body_that_the_client_has_decompressed_is_not_spliced() {
    let gzip = |text: &str| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    let (whole, decoy) = (gzip(FILE), gzip("????"));
    let head = format!("{TAG}|content-encoding: gzip|content-length: {}", whole.len());
    let first = Reply::raw(&format!("200|{head}"), &whole[..whole.len() - 14]);
    let range =
        format!("content-length: {0}|content-range: bytes 4-{1}/{2}", decoy.len(), decoy.len() + 3, decoy.len() + 4);
    let rest = Reply::raw(&format!("206|{TAG}|content-encoding: gzip|{range}"), decoy);
    let (received, error, _) = download(Client::Reqwest, &policy(at_once()), &[first, rest]).await;
    assert_eq!(received, "0123");
    assert!(error.as_ref().unwrap().contains("content coding"), "{error:?}");
}

#[tokio::test]
async fn a_redirect_is_followed_again_but_not_to_another_file() {
    let moved = |to: &str| Reply::whole(&format!("302|location: {to}"), "");
    for (second, is_resumed) in [("/v1.tar?file=1", true), ("/v1.tar?file=2", false), ("/v2.tar?file=1", false)] {
        let server = RawServer::start([moved("/v1.tar?file=1"), start(TAG), moved(second), part(4, 10)]).await;
        let request = reqwest_client().build().unwrap().get(&server.url);
        let response = request.send_retrying(&policy(at_once())).await.unwrap();
        assert_eq!((response.url().path(), response.content_length()), ("/v1.tar", Some(10)));
        assert!(response.remote_addr().is_some());
        assert_eq!(response.text().await.ok().as_deref(), is_resumed.then_some(FILE));
    }
}

#[tokio::test]
async fn a_stalled_body_is_resumed_after_the_clients_read_timeout() {
    let server = RawServer::start([start(TAG).then(End::Stall), part(4, 10)]).await;
    let request = reqwest_client().read_timeout(ms(500)).build().unwrap().get(&server.url);
    assert_eq!(request.send_retrying(&policy(at_once())).await.unwrap().text().await.unwrap(), FILE);
}

#[tokio::test]
async fn the_deadline_counts_from_the_first_request() {
    let in_parts = [
        Reply::raw(&format!("200|content-length: 10|{TAG}"), ""),
        Reply::whole(&format!("206|{TAG}|content-range: bytes 0-3/10"), "0123"),
    ];
    for script in [&[start(TAG)][..], &in_parts] {
        let server = RawServer::start([script, &[part(4, 10)]].concat()).await;
        let mut body =
            Client::Hyper.send(&policy(at_once().timeout(ms(600_000))), "GET", &server.url).await.unwrap().into_body();
        body.frame().await.unwrap().unwrap();
        tokio::time::pause();
        tokio::time::advance(ms(600_000)).await;
        tokio::time::resume();
        assert!(read(body).await.1.unwrap().contains("`timeout` is over") && server.count() == script.len());
    }
}

#[tokio::test]
async fn the_deadline_of_a_guard_goes_with_a_body_that_is_read_outside_it() {
    for client in [Client::Reqwest, Client::Hyper] {
        for script in [&[start(TAG)][..], &[Reply::whole("503", ""), start(TAG)]] {
            let (server, policy) = (RawServer::start([script, &[part(4, 10)]].concat()).await, policy(at_once()));
            let guard = RetryScope::guard(Some(ms(600_000)));
            let mut body = guard.run_async(client.send(&policy, "GET", &server.url)).await.unwrap().into_body();
            body.frame().await.unwrap().unwrap();
            tokio::time::pause();
            tokio::time::advance(ms(600_000)).await;
            tokio::time::resume();
            assert_eq!(guard.remaining(), Some(ms(0)));
            assert!(read(body).await.1.unwrap().contains("`timeout` is over") && server.count() == script.len());
        }
    }
}

#[tokio::test]
async fn a_break_does_not_count_against_the_breaker() {
    let policy = policy(at_once().circuit_breaker(CircuitBreaker::builder().failures(1).build().unwrap()));
    assert_eq!(download(Client::Reqwest, &policy, &[start(TAG), part(4, 6), part(6, 10)]).await.0, FILE);
}

#[tokio::test]
async fn a_break_is_followed_by_the_backoff_and_dropping_the_body_ends_all_work() {
    for client in Client::RESUMING {
        let server = RawServer::start([start(TAG), part(4, 10)]).await;
        let patient = policy(at_once().backoff(Backoff::fixed().delay(ms(600_000))));
        assert!(
            tokio::time::timeout(ms(200), read(client.send(&patient, "GET", &server.url).await.unwrap().into_body()))
                .await
                .is_err()
        );
        assert_eq!(server.count(), 1);

        let server = RawServer::start([start(TAG), part(4, 4).then(End::Stall)]).await;
        let body = client.send(&policy(at_once()), "GET", &server.url).await.unwrap().into_body();
        tokio::select! {
            _ = read(body) => panic!("the server has not stalled"),
            () = eventually("it has asked again", || server.count() == 2) => {}
        }
        eventually("it is closed", || server.open_connections() == 0).await;
        assert_eq!(server.count(), 2);
    }
}

#[tokio::test]
async fn bytes_that_come_a_second_time_are_skipped() {
    for from in [0, 3] {
        assert_eq!(ranges_for_whole_file(&[start(TAG), part(from, 10)]).await, ["bytes=4-"]);
    }
    assert_eq!(ranges_for_whole_file(&[start(TAG), part(0, 2), part(1, 10)]).await, ["bytes=4-"; 2]);
}

#[tokio::test]
async fn before_the_first_byte_the_same_head_is_enough() {
    for validator in ["server: none", r#"etag: W/"v1""#, MODIFIED] {
        let only_head = Reply::raw(&format!("200|content-length: 10|{validator}"), "");
        assert_eq!(
            ranges_for_whole_file(&[only_head.clone(), Reply::whole(&format!("200|{validator}"), FILE)]).await,
            ["-"]
        );
        let other = Reply::whole(&format!("200|{validator}|content-type: text/html"), FILE);
        let (received, error, _) = download(Client::Reqwest, &policy(at_once()), &[only_head, other]).await;
        assert!(received.is_empty() && error.unwrap().contains("has changed"));
    }
}

#[tokio::test]
async fn a_break_after_progress_needs_no_budget() {
    let empty = RetryBudget::builder().share(0.0).floor_per_second(0).build().unwrap();
    let (received, ..) =
        download(Client::Reqwest, &policy(at_once().budget(empty)), &[start(TAG), part(4, 7), part(7, 10)]).await;
    assert_eq!(received, FILE);
}

#[tokio::test]
async fn behind_a_layer_that_follows_redirects_the_rest_may_be_another_files() {
    let (received, error, server) =
        download(Client::Hyper, &policy(at_once()).follows_redirects(true), &[start(TAG), part(4, 10)]).await;
    assert_eq!((received.as_str(), error.is_some(), server.count()), ("0123", true, 1));
}

#[tokio::test]
async fn a_fetch_is_retried_whole_if_that_is_safe_and_has_a_limit() {
    let fetch = async |method: &str, policy| {
        let server = RawServer::start([start("server: none"), Reply::whole("200", FILE)]).await;
        let fetched = reqwest_client()
            .build()
            .unwrap()
            .request(method.parse().unwrap(), &server.url)
            .fetch_retrying(&policy)
            .await;
        (fetched, server.count())
    };
    let (fetched, requests) = fetch("GET", policy(at_once()).fetch_limit(10)).await;
    assert_eq!((fetched.unwrap().text().await.unwrap().as_str(), requests), (FILE, 2));
    assert!(matches!(fetch("POST", HttpRetry::default()).await, (Err(Error::Reqwest(_)), 1)));
    assert!(matches!(fetch("GET", policy(at_once()).fetch_limit(9)).await, (Err(Error::TooLarge { limit: 9 }), 2)));
}

#[tokio::test]
async fn a_fetch_reads_16_mib_by_default() {
    for (bytes, fits) in [(16 << 20, true), ((16 << 20) + 1, false)] {
        let server = RawServer::start([Reply::whole("200", &"x".repeat(bytes))]).await;
        let fetched = reqwest_client().build().unwrap().get(&server.url).fetch_retrying(&HttpRetry::default()).await;
        assert_eq!(fetched.is_ok(), fits);
    }
}

#[tokio::test]
async fn a_fetch_goes_by_the_head_of_a_failure_whose_body_breaks_off() {
    let server = RawServer::start([Reply::raw("429|retry-after: 3600|content-length: 9", "slow")]).await;
    let response =
        reqwest_client().build().unwrap().get(&server.url).fetch_retrying(&HttpRetry::default()).await.unwrap();
    assert_eq!((response.status().as_u16(), server.count()), (429, 1));
    assert!(response.text().await.is_err());
}

#[tokio::test]
async fn reqwests_total_timeout_ends_a_download_that_drips_or_keeps_breaking() {
    let drip = || async {
        let pauses = futures_util::stream::iter([300].into_iter().chain(vec![10; 10_000]));
        let bytes = futures_util::StreamExt::then(pauses, async |pause| {
            tokio::time::sleep(ms(pause)).await;
            std::io::Result::Ok("x")
        });
        ([("etag", "\"v1\""), ("content-length", "10001")], axum::body::Body::from_stream(bytes))
    };
    let url = crate::support::serve(axum::Router::new().fallback(drip)).await;
    let request = reqwest_client().timeout(ms(1000)).build().unwrap().get(url);
    let error = request.send_retrying(&HttpRetry::default()).await.unwrap().bytes().await.unwrap_err();
    assert!(error.is_timeout() && !full_text(&error).contains("resumed"), "{error:?}");

    let server = RawServer::start([start(TAG), part(4, 6).then(End::Stall), part(6, 10)]).await;
    let request = reqwest_client().build().unwrap().get(&server.url).timeout(ms(1000));
    let error = request.send_retrying(&policy(at_once())).await.unwrap().bytes().await.unwrap_err();
    assert!(error.is_timeout() && server.count() == 2, "{error:?}");
}
