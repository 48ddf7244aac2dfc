//! A real tonic client and server, over HTTP/2.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicU32, Ordering::SeqCst},
};

use futures_util::stream::{self, BoxStream};
use retry_http::{GuardLayer, HttpRetry, RetryService};
use retry_runtime::{CircuitBreaker, RetryTemplate};
use tokio::net::TcpListener;
use tonic::{
    Code, Request, Response, Status,
    metadata::MetadataMap,
    transport::{Channel, Server, server::TcpIncoming},
};
use tonic_health::pb::{
    HealthCheckRequest, HealthCheckResponse,
    health_client::HealthClient,
    health_server::{Health, HealthServer},
};
use tower::ServiceBuilder;

use crate::support::{Scripted, at_once, closed_port, ms, policy};

const SERVICE: &str = "grpc.health.v1.Health";
const SERVING: HealthCheckResponse = HealthCheckResponse { status: 1 };

/// Fails with each of its statuses in turn, and then succeeds.
#[derive(Default)]
struct Flaky {
    failures: Vec<Status>,
    calls: Mutex<Vec<(MetadataMap, String)>>,
}

impl Flaky {
    async fn answer(&self, request: Request<HealthCheckRequest>) -> Result<(), Status> {
        let (metadata, _, HealthCheckRequest { service }) = request.into_parts();
        let number = self.count();
        self.calls.lock().unwrap().push((metadata, service.clone()));
        match service.as_str() {
            "hang" => std::future::pending().await,
            "give up" => RetryTemplate::default().execute(|| Err(Status::unavailable("the database is down"))),
            _ => self.failures.get(number).cloned().map_or(Ok(()), Err),
        }
    }

    fn count(&self) -> usize {
        self.calls.lock().unwrap().len()
    }
}

#[tonic::async_trait]
impl Health for Flaky {
    type WatchStream = BoxStream<'static, Result<HealthCheckResponse, Status>>;

    async fn check(&self, request: Request<HealthCheckRequest>) -> Result<Response<HealthCheckResponse>, Status> {
        self.answer(request).await.map(|()| Response::new(SERVING))
    }

    async fn watch(&self, request: Request<HealthCheckRequest>) -> Result<Response<Self::WatchStream>, Status> {
        self.answer(request).await?;
        Ok(Response::new(Box::pin(stream::iter([Ok(SERVING), Err(Status::unavailable("in mid-stream"))]))))
    }
}

type Client = HealthClient<RetryService<Channel>>;

fn client(policy: &HttpRetry, url: String) -> Client {
    let channel = Channel::from_shared(url).unwrap().connect_lazy();
    HealthClient::new(ServiceBuilder::new().layer(policy.layer()).service(channel))
}

fn serve_on(listener: TcpListener, failures: Vec<Status>) -> Arc<Flaky> {
    let flaky = Arc::new(Flaky { failures, ..Flaky::default() });
    let server = Server::builder().layer(GuardLayer::new()).add_service(HealthServer::from_arc(Arc::clone(&flaky)));
    tokio::spawn(server.serve_with_incoming(TcpIncoming::from(listener)));
    flaky
}

fn start(policy: &HttpRetry, failures: Vec<Status>) -> (Client, Arc<Flaky>) {
    let (socket, url) = closed_port();
    (client(policy, url), serve_on(socket.listen(8).unwrap(), failures))
}

fn asking(service: &str) -> HealthCheckRequest {
    HealthCheckRequest { service: service.into() }
}

fn twice(code: Code) -> Vec<Status> {
    vec![Status::new(code, "not now"); 2]
}

fn safe() -> HttpRetry {
    policy(at_once()).grpc_methods([SERVICE])
}

#[tokio::test]
async fn a_safe_method_is_retried_with_its_message_and_tells_of_the_earlier_attempts() {
    let (mut client, server) = start(&safe(), twice(Code::Unavailable));
    assert_eq!(client.check(asking("orders")).await.unwrap().into_inner(), SERVING);
    let calls = server.calls.lock().unwrap();
    let earlier = |metadata: &MetadataMap| Some(metadata.get("grpc-previous-rpc-attempts")?.to_str().ok()?.to_owned());
    let seen: Vec<_> = calls.iter().map(|(metadata, service)| (earlier(metadata), service.as_str())).collect();
    assert_eq!(seen, [(None, "orders"), (Some("1".into()), "orders"), (Some("2".into()), "orders")]);
}

#[tokio::test]
async fn only_the_methods_and_codes_that_are_named_are_retried() {
    let named = |name: &str| policy(at_once()).grpc_methods([name]);
    let cases = [
        (named("grpc.health.v1.Health/Check"), Code::Unavailable, 3),
        (named("/grpc.health.v1.Health/Check"), Code::Unavailable, 3),
        (named("grpc.health.v1.Health/Watch"), Code::Unavailable, 1),
        (named("grpc.health.v1.Health/Che"), Code::Unavailable, 1),
        (named(""), Code::Unavailable, 1),
        (policy(at_once()).idempotency_keys(true), Code::Unavailable, 1),
        (safe(), Code::Internal, 1),
        (safe().grpc_codes([Code::Aborted, Code::Internal]), Code::Internal, 3),
        (safe().grpc_codes([Code::Aborted]), Code::Unavailable, 1),
        (
            policy(at_once().when(|failure| failure.grpc_code() != Some(Code::Unavailable))).assume_idempotent(true),
            Code::Unavailable,
            1,
        ),
    ];
    for (number, (policy, code, calls)) in cases.into_iter().enumerate() {
        let (mut client, server) = start(&policy, twice(code));
        let status = client.check(asking("")).await.err().map(|status| (status.code(), status.message().to_owned()));
        assert_eq!((server.count(), status), (calls, (calls == 1).then(|| (code, "not now".into()))), "case {number}");
    }
}

#[tokio::test]
async fn a_stream_is_retried_until_it_has_begun_and_not_after() {
    let (mut client, server) = start(&safe(), vec![Status::unavailable("not now")]);
    let mut stream = client.watch(asking("")).await.unwrap().into_inner();
    assert_eq!(stream.message().await.unwrap(), Some(SERVING));
    assert_eq!((stream.message().await.unwrap_err().message(), server.count()), ("in mid-stream", 2));
}

#[tokio::test]
async fn a_message_over_the_replay_limit_is_sent_once() {
    let (mut client, server) = start(&safe(), twice(Code::Unavailable));
    assert_eq!(client.check(asking(&"x".repeat(70_000))).await.unwrap_err().code(), Code::Unavailable);
    assert_eq!(server.count(), 1);
}

#[tokio::test]
async fn any_method_is_retried_if_it_could_not_connect() {
    let (socket, url) = closed_port();
    let socket = Mutex::new(Some(socket));
    let start_server = at_once().before_retry(move |_| {
        socket.lock().unwrap().take().map(|socket| serve_on(socket.listen(8).unwrap(), Vec::new()));
    });
    assert_eq!(client(&policy(start_server), url).check(asking("")).await.unwrap().into_inner(), SERVING);
}

#[tokio::test]
async fn a_reset_stream_is_retried_for_any_method_only_if_the_server_has_refused_it() {
    let unsafe_only = policy(at_once());
    for (policy, reason, expected) in [
        (&unsafe_only, h2::Reason::REFUSED_STREAM, 4),
        (&unsafe_only, h2::Reason::INTERNAL_ERROR, 1),
        (&safe(), h2::Reason::INTERNAL_ERROR, 1),
        (&safe().grpc_codes([Code::Internal]), h2::Reason::INTERNAL_ERROR, 3),
    ] {
        let ((socket, url), streams) = (closed_port(), Arc::new(AtomicU32::new(0)));
        let (listener, counter) = (socket.listen(8).unwrap(), Arc::clone(&streams));
        tokio::spawn(async move {
            let mut connection = h2::server::handshake(listener.accept().await.unwrap().0).await.unwrap();
            while let Some(Ok((_, mut respond))) = connection.accept().await {
                counter.fetch_add(1, SeqCst);
                respond.send_reset(reason);
            }
        });
        client(policy, url).check(asking("")).await.unwrap_err();
        assert_eq!(streams.load(SeqCst), expected, "{reason}");
    }
}

#[tokio::test]
async fn the_runtimes_errors_have_their_codes() {
    let template =
        at_once().attempt_timeout(ms(100)).circuit_breaker(CircuitBreaker::builder().failures(1).build().unwrap());
    let (mut client, _) = start(&policy(template), Vec::new());
    assert_eq!(client.check(asking("hang")).await.unwrap_err().code(), Code::DeadlineExceeded);
    let refused = client.check(asking("")).await.unwrap_err();
    assert_eq!((refused.code(), refused.message()), (Code::Unavailable, "the circuit breaker is open"));
}

#[tokio::test]
async fn a_server_whose_own_calls_have_given_up_pushes_back() {
    let (mut client, server) = start(&safe(), Vec::new());
    let status = client.check(asking("give up")).await.unwrap_err();
    assert_eq!((status.metadata().get("grpc-retry-pushback-ms").unwrap().to_str().unwrap(), server.count()), ("-1", 1));
}

const CALL: &str = "POST /grpc.health.v1.Health/Check|content-type: application/grpc";

#[tokio::test(start_paused = true)]
async fn pushback_sets_the_wait_or_forbids_the_retry() {
    for (pushback, times) in [("750", vec![0, 750, 1500]), ("0", vec![0; 3]), ("-1", vec![0]), ("soon", vec![0])] {
        let service = Scripted::new(&[&format!("200|grpc-status: 14|grpc-retry-pushback-ms: {pushback}")]);
        service.send(&safe(), CALL).await.unwrap();
        assert_eq!(service.times(), times, "{pushback}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_calls_deadline_covers_all_its_attempts() {
    let service = Scripted::new(&["200|grpc-status: 14|grpc-retry-pushback-ms: 600"]);
    service.send(&safe(), &format!("{CALL}|grpc-timeout: 1S")).await.unwrap();
    assert_eq!(service.headers("grpc-timeout"), ["1S", "400000u"]);
}

#[tokio::test(start_paused = true)]
async fn a_proxys_answer_counts_as_the_code_that_grpc_maps_it_to() {
    for (status, attempts) in [("502", 3), ("429", 3), ("500", 1), ("404", 1), ("503|grpc-status: 5", 1)] {
        let service = Scripted::new(&[status]);
        service.send(&safe(), CALL).await.unwrap();
        assert_eq!(service.count(), attempts, "{status}");
    }
}
