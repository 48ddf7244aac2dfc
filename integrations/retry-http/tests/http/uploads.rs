//! Sending a request's body again.

use std::{
    convert::Infallible,
    io,
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use futures_util::stream;
use http::{HeaderMap, Request, Response};
use http_body::{Body, Frame};
use http_body_util::{BodyExt, Channel, Empty};
use retry_http::SendRetrying;
use retry_runtime::{Backoff, CircuitBreaker, CircuitState};
use tower::{Layer, ServiceExt, service_fn};

use crate::support::{
    BoxError, Client, End, RawServer, Reply, StreamBody, at_once, closed_port, eventually, full_text, ms, policy,
    reqwest_client,
};

const LIMIT: usize = 64 * 1024;

fn content(length: usize) -> Vec<u8> {
    (0..=250).cycle().take(length).collect()
}

fn of_frames(frames: Vec<Result<Frame<Bytes>, BoxError>>) -> StreamBody {
    http_body_util::StreamBody::new(stream::iter(frames)).boxed()
}

pub fn streamed(length: usize) -> StreamBody {
    of_frames(content(length).chunks(1000).map(|piece| Ok(Frame::data(Bytes::copy_from_slice(piece)))).collect())
}

fn failing_twice() -> [Reply; 3] {
    [Reply::nothing(End::Reset), Reply::whole("503", ""), Reply::whole("200", "")]
}

#[tokio::test]
async fn a_stream_is_sent_again_up_to_the_limit_and_once_beyond_it() {
    for client in Client::ALL {
        for (length, limit, attempts) in
            [(0, None, 3), (LIMIT, None, 3), (LIMIT + 1, None, 1), (99_000, Some(99_000), 3)]
        {
            let server = RawServer::start(failing_twice()).await;
            let policy = limit.into_iter().fold(policy(at_once()), retry_http::HttpRetry::replay_limit);
            assert_eq!(client.upload(&policy, &server.url, streamed(length)).await.is_ok(), attempts == 3);
            assert!(server.bodies() == vec![content(length); attempts], "{client:?} {length}");
        }
    }
}

#[tokio::test]
async fn a_body_in_memory_has_no_limit_and_keeps_its_length() {
    let body = Bytes::from(content(3 * LIMIT));
    for client in Client::ALL {
        let (plain, boxed) = (RawServer::start(failing_twice()).await, RawServer::start(failing_twice()).await);
        client.send_bytes(&policy(at_once()), Request::put(&plain.url).body(body.clone()).unwrap()).await.unwrap();
        let in_a_box = http_body_util::Full::new(body.clone()).map_err(Into::into).boxed();
        client.upload(&policy(at_once()), &boxed.url, in_a_box).await.unwrap();
        for server in [plain, boxed] {
            assert!(server.bodies() == [&body[..]; 3], "{client:?}");
            assert_eq!(server.headers("content-length"), ["196608"; 3]);
        }
    }
}

#[tokio::test]
async fn reqwest_still_follows_a_307_with_the_body() {
    let server = RawServer::start([Reply::whole("307|location: /new", ""), Reply::whole("200", "")]).await;
    let request = reqwest_client().build().unwrap().post(&server.url).body("order");
    assert_eq!(request.send_retrying(&policy(at_once())).await.unwrap().url().path(), "/new");
    assert_eq!(server.bodies(), [b"order"; 2]);
}

#[tokio::test]
async fn a_large_stream_that_has_not_been_read_is_still_sent() {
    for client in Client::ALL {
        let ((socket, url), server) = (closed_port(), Arc::new(Mutex::new(None)));
        let (socket, started) = (Mutex::new(Some(socket)), Arc::clone(&server));
        let start_server = at_once().before_retry(move |_| {
            let listener = socket.lock().unwrap().take().unwrap().listen(8).unwrap();
            *started.lock().unwrap() = Some(RawServer::on(listener, [Reply::whole("200", "")]));
        });
        client.upload(&policy(start_server), &url, streamed(10 * LIMIT)).await.unwrap();
        assert!(server.lock().unwrap().as_ref().unwrap().bodies() == [content(10 * LIMIT)]);
    }
}

#[tokio::test]
async fn a_stream_that_fails_is_the_callers_error_and_is_not_sent_again() {
    for client in Client::ALL {
        let server = RawServer::start([Reply::whole("200", "")]).await;
        let broken = io::Error::new(io::ErrorKind::ConnectionReset, "the disk has gone");
        let body = of_frames(vec![Ok(Frame::data("half".into())), Err(broken.into())]);
        // A POST would otherwise be in doubt, and count against the breaker.
        let breaker = CircuitBreaker::builder().failures(1).build().unwrap();
        let request = Request::post(&server.url).body(body).unwrap();
        let error = client.send_stream(&policy(at_once().circuit_breaker(breaker.clone())), request).await.unwrap_err();
        assert_eq!(breaker.state(), CircuitState::Closed);
        assert!(full_text(&*error).contains("the disk has gone") && server.count() == 0, "{client:?}: {error:?}");
    }
}

#[tokio::test]
async fn a_dropped_call_drops_its_stream() {
    for client in Client::ALL {
        let (server, policy) = (RawServer::start([Reply::whole("200", "")]).await, policy(at_once()));
        let (mut sender, body) = Channel::<Bytes, BoxError>::new(1);
        tokio::select! {
            _ = client.upload(&policy, &server.url, body.boxed()) => panic!("the body has no end"),
            () = eventually("it has connected", || server.open_connections() == 1) => {}
        }
        assert!(sender.send_data("more".into()).await.is_err());
        eventually("it is closed", || server.open_connections() == 0).await;
        assert_eq!(server.count(), 0);
    }
}

/// A service that hands each request's body to the test, and answers with these statuses.
fn handing_over(
    statuses: &'static [u16],
) -> (
    impl tower::Service<Request<StreamBody>, Response = Response<Empty<Bytes>>, Error = Infallible, Future: Send> + Clone,
    tokio::sync::mpsc::UnboundedReceiver<StreamBody>,
) {
    let ((sender, bodies), statuses) = (tokio::sync::mpsc::unbounded_channel(), Arc::new(Mutex::new(statuses.iter())));
    let service = service_fn(move |request: Request<StreamBody>| {
        sender.send(request.into_body()).unwrap();
        let status = *statuses.lock().unwrap().next().unwrap();
        async move {
            tokio::time::sleep(ms(10)).await;
            Ok(Response::builder().status(status).body(Empty::new()).unwrap())
        }
    });
    (service, bodies)
}

#[tokio::test(start_paused = true)]
async fn an_attempt_that_fails_in_mid_upload_reads_no_further_and_ends_in_an_error() {
    let (service, mut bodies) = handing_over(&[503, 200]);
    let service = policy(at_once().backoff(Backoff::fixed())).layer().layer(service);
    let call = tokio::spawn(service.oneshot(Request::put("/").body(streamed(3 * LIMIT)).unwrap()));

    let mut first = bodies.recv().await.unwrap();
    first.frame().await.unwrap().unwrap();
    tokio::time::sleep(ms(20)).await;
    assert_eq!(first.frame().await.unwrap().unwrap_err().to_string(), "this attempt at the request has been abandoned");
    assert!(!first.is_end_stream());

    // The last attempt's upload goes on after the caller has its response, as that of a stream in both directions must.
    let response = call.await.unwrap().unwrap();
    assert_eq!(response.status(), 200);
    assert!(bodies.recv().await.unwrap().collect().await.unwrap().to_bytes() == content(3 * LIMIT));
}

#[tokio::test(start_paused = true)]
async fn the_upload_goes_on_after_the_last_status_until_the_response_is_dropped() {
    let (service, mut bodies) = handing_over(&[503]);
    let service = policy(at_once().max_attempts(1)).layer().layer(service);
    let response = service.oneshot(Request::put("/").body(streamed(5000)).unwrap()).await.unwrap();
    let mut upload = bodies.recv().await.unwrap();
    assert!(upload.frame().await.unwrap().is_ok());
    drop(response);
    assert!(upload.frame().await.unwrap().is_err());
}

#[tokio::test(start_paused = true)]
async fn trailers_are_sent_again_too() {
    let trailers = HeaderMap::from_iter([("checksum".parse().unwrap(), "7".parse().unwrap())]);
    let body = of_frames(vec![Ok(Frame::data("data".into())), Ok(Frame::trailers(trailers.clone()))]);
    let (service, mut bodies) = handing_over(&[503, 503, 200]);
    tokio::spawn(policy(at_once()).layer().layer(service).oneshot(Request::put("/").body(body).unwrap()));
    for _ in 0..3 {
        let sent = bodies.recv().await.unwrap().collect().await.unwrap();
        assert_eq!(sent.trailers(), Some(&trailers));
        assert_eq!(sent.to_bytes(), "data");
    }
}

#[tokio::test(start_paused = true)]
async fn a_large_stream_is_not_sent_again_after_a_timeout() {
    let attempts = Arc::new(Mutex::new(0));
    let counter = Arc::clone(&attempts);
    let swallow = service_fn(move |request: Request<StreamBody>| {
        *counter.lock().unwrap() += 1;
        async {
            request.collect().await?;
            std::future::pending::<Result<Response<Empty<Bytes>>, BoxError>>().await
        }
    });
    let service = policy(at_once().attempt_timeout(ms(100))).layer().layer(swallow);
    let error = service.oneshot(Request::put("/").body(streamed(2 * LIMIT)).unwrap()).await.unwrap_err();
    assert_eq!((error.to_string().as_str(), *attempts.lock().unwrap()), ("the attempt timed out", 1));
}
