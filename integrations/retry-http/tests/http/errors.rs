//! `is_transient`, for each kind of error that a function may return.

use std::{error::Error, io, sync::Mutex};

use retry_http::is_transient;
use retry_runtime::{RetryError, retryable};

use crate::support::{End, RawServer, Reply, closed_port, ms, reqwest_client};

#[derive(Debug, thiserror::Error)]
#[error("the shop has failed")]
struct ShopError(#[from] reqwest::Error);

#[tokio::test]
async fn it_serves_as_the_when_of_any_function() {
    macro_rules! fetching_with {
        ($($error:ty),*) => {$({
            #[retryable(when = retry_http::is_transient, backoff(delay = 0))]
            async fn fetch(client: &reqwest::Client, url: &str) -> Result<String, $error> {
                let text = client.get(url).send().await?.error_for_status()?.text().await?;
                Ok(text)
            }
            let client = reqwest_client().build().unwrap();
            let server = RawServer::start([Reply::whole("503", ""), Reply::whole("404", "")]).await;
            assert!(fetch(&client, &server.url).await.is_err());
            assert_eq!(server.count(), 2, stringify!($error));
        })*};
    }
    fetching_with!(
        reqwest::Error,
        ShopError,
        anyhow::Error,
        eyre::Report,
        reqwest_middleware::Error,
        retry_http::Error
    );
    fetching_with!(Box<dyn Error>, Box<dyn Error + Send + Sync>);
}

#[tokio::test]
async fn reqwests_errors() {
    let client = reqwest_client().timeout(ms(500)).build().unwrap();
    let cases = [
        (Reply::nothing(End::Reset), true),
        (Reply::nothing(End::Stall), true),
        (Reply::raw("200|content-length: 9", "[1,"), true),
        (Reply::whole("429", ""), true),
        (Reply::whole("501", ""), false),
        (Reply::whole("200", "[1,"), false),
        (Reply::raw("200|transfer-encoding: chunked", "xyz\r\n"), false),
    ];
    for (reply, expected) in cases {
        let server = RawServer::start([reply]).await;
        let fetch = async { client.get(&server.url).send().await?.error_for_status()?.json::<Vec<u8>>().await };
        let error = fetch.await.unwrap_err();
        assert_eq!(is_transient(&error), expected, "{error:?}");
    }
    let (_held, url) = closed_port();
    assert!(is_transient(&client.get(url).send().await.unwrap_err()));
}

#[tokio::test]
async fn a_name_that_does_not_resolve_is_transient() {
    struct NoAnswer;
    impl reqwest::dns::Resolve for NoAnswer {
        fn resolve(&self, _: reqwest::dns::Name) -> reqwest::dns::Resolving {
            Box::pin(async { Err("no name server has answered".into()) })
        }
    }
    let client = reqwest_client().dns_resolver(NoAnswer).build().unwrap();
    assert!(is_transient(&client.get("http://shop.test/").send().await.unwrap_err()));
}

#[test]
fn other_errors() {
    let reset = || io::Error::from(io::ErrorKind::ConnectionReset);
    assert!(is_transient(&reset()) && is_transient(&io::Error::other(reset())));
    assert!(is_transient(&anyhow::Error::from(reset()).context("loading")));
    assert!(is_transient(&RetryError::AttemptTimedOut) && is_transient(&tower::timeout::error::Elapsed::new()));
    assert!(is_transient(&tonic::Status::unavailable("")) && !is_transient(&tonic::Status::internal("")));
    assert!(!is_transient(&io::Error::from(io::ErrorKind::NotFound)) && !is_transient(&RetryError::CircuitOpen));
    assert!(!is_transient(&io::Error::new(io::ErrorKind::InvalidData, reset())));
}

#[test]
fn a_circle_of_causes_is_read_only_so_far() {
    #[derive(Debug)]
    struct Circle(Mutex<u32>);
    impl std::fmt::Display for Circle {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("circle")
        }
    }
    impl Error for Circle {
        fn source(&self) -> Option<&(dyn Error + 'static)> {
            *self.0.lock().unwrap() += 1;
            Some(self)
        }
    }
    let circle = Circle(Mutex::new(0));
    assert!(!is_transient(&circle) && *circle.0.lock().unwrap() <= 64);
}
