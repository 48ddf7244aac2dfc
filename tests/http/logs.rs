//! What the log has of a request, and what it must not have.

use retry_http::{HttpRetry, SendRetrying};
use retry_runtime::RetryTemplate;

use crate::{
    support::{Client, End, RawServer, Reply, at_once, closed_port, policy, reqwest_client},
    uploads::streamed,
};

async fn log_of(work: impl Future<Output = ()>) -> String {
    // tracing caches "nobody listens" for a call site that another thread reaches while there is only one subscriber.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let file = tempfile::NamedTempFile::new().unwrap();
    let _listening =
        tracing::subscriber::set_default(tracing_subscriber::fmt().with_writer(file.reopen().unwrap()).finish());
    work.await;
    std::fs::read_to_string(file).unwrap()
}

#[tokio::test]
async fn it_has_the_method_and_the_host_and_nothing_else_of_the_request() {
    let broken_off = Reply::raw(r#"200|content-length: 9|etag: "secret""#, "secret");
    let replies = [Reply::whole("503|set-cookie: secret", "secret"), Reply::nothing(End::Reset), broken_off];
    let server = RawServer::start([&replies[..], &[Reply::whole("302|location: /secret", "")]].concat()).await;
    let (_held, nowhere) = closed_port();
    let log = log_of(async {
        for policy in [policy(at_once()), HttpRetry::new(RetryTemplate::default())] {
            for url in [&server.url, &nowhere] {
                let url = url.replace("//", "//secret:secret@") + "/secret?secret#secret";
                let request = reqwest_client().build().unwrap().get(&url).header("x-token", "secret");
                if let Ok(response) = request.send_retrying(&policy).await {
                    response.bytes().await.unwrap_err();
                }
                drop(Client::Middleware.send(&policy, "GET", &url).await);
                drop(Client::Hyper.send(&policy, "GET", &url).await);
            }
        }
    })
    .await;
    let label = format!("label=\"GET {}\"", server.url.strip_prefix("http://").unwrap());
    for expected in [&label, "status 503", "Connection reset", "cannot connect: Connection refused", "before message"] {
        assert!(log.contains(expected), "{log} lacks {expected}");
    }
    assert!(!log.contains("secret"), "{log}");
}

#[tokio::test]
async fn it_says_why_a_request_was_sent_only_once() {
    let server = RawServer::start([Reply::whole("503", "")]).await;
    let log = log_of(async {
        Client::Reqwest.upload(&policy(at_once()), &server.url, streamed(70_000)).await.unwrap();
        Client::Reqwest.send(&policy(at_once()), "POST", &server.url).await.unwrap();
    })
    .await;
    assert!(log.contains("status 503; its streamed body is over `replay_limit`, and cannot be sent again"), "{log}");
    assert!(log.contains("status 503; the request may have had its effect, and is not safe to repeat"), "{log}");
}
