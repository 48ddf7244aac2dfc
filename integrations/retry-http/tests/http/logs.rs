//! What the log has of a request, and what it must not have.

use retry_http::{HttpRetry, SendRetrying};
use retry_runtime::RetryTemplate;
use tracing_subscriber::layer::SubscriberExt;

use crate::{
    support::{Client, End, RawServer, Reply, at_once, closed_port, eventually, policy, reqwest_client},
    uploads::streamed,
};

async fn log_of(work: impl Future<Output = ()>) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    let subscriber =
        tracing_subscriber::fmt().with_max_level(tracing::Level::DEBUG).with_writer(file.reopen().unwrap());
    let ours_and_loud = tracing_subscriber::filter::filter_fn(|event| {
        event.target() == "retry" || *event.level() <= tracing::Level::INFO
    });
    let _listening = crate::listening::listen(subscriber.finish().with(ours_and_loud));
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
        Client::Reqwest.send(&HttpRetry::new(RetryTemplate::default()), "POST", &server.url).await.unwrap();
    })
    .await;
    assert!(log.contains("status 503; its streamed body is over `replay_limit`, and cannot be sent again"), "{log}");
    assert!(log.contains("status 503; the request may have had its effect, and is not safe to repeat"), "{log}");
}

#[tokio::test]
async fn a_request_that_is_dropped_is_logged_once_and_one_that_ends_is_not() {
    let (ok, busy, hang) = (|| Reply::whole("200", ""), || Reply::whole("503", ""), || Reply::nothing(End::Stall));
    for client in [Client::Reqwest, Client::Middleware, Client::Hyper] {
        for (replies, cancellations) in
            [(vec![ok()], 0), (vec![busy(), ok()], 0), (vec![hang()], 1), (vec![busy(), hang()], 1)]
        {
            let (requests, server) = (replies.len(), RawServer::start(replies).await);
            let log = log_of(async {
                let (policy, url) = (policy(at_once()), server.url.replace("//", "//secret:secret@"));
                tokio::select! {
                    response = client.send(&policy, "GET", &url) => drop(response.unwrap()),
                    () = eventually("it hangs", || server.count() == requests), if cancellations > 0 => {}
                }
            })
            .await;
            let line = format!("cancelled label=\"GET {}\"", server.url.strip_prefix("http://").unwrap());
            assert_eq!([log.matches("cancelled").count(), log.matches(&line).count()], [cancellations; 2], "{log}");
        }
    }
}
#[tokio::test]
async fn the_error_of_send_retrying_has_no_query_or_password() {
    use retry_http::SendRetrying;

    let (_port, url) = crate::support::closed_port();
    let url = url.replace("://", "://ann:hunter2@") + "?api_key=SECRET";
    let request = crate::support::reqwest_client().build().unwrap().get(url);
    let error = anyhow::Error::from(
        request.send_retrying(&crate::support::policy(crate::support::at_once())).await.unwrap_err(),
    );
    let text = format!("{error:#} {:?}", error.downcast_ref::<retry_http::Error>());
    assert!(text.contains("127.0.0.1") && !text.contains("SECRET") && !text.contains("hunter2"), "{text}");
    assert!(retry_http::is_transient(&*error));
}
