//! A service with no socket, for tests on virtual time.

use std::{
    future::pending,
    io,
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use http::{Request, Response, request::Parts};
use http_body_util::Full;
use retry_http::{Attempts, HttpRetry, ResponseBody};
use tokio::time::Instant;
use tower::{Layer, ServiceExt, service_fn};

use super::BoxError;

/// Answers with each line of its script in turn, and then with the last for ever.
///
/// A line is `hang`, `reset`, or a status with any headers: `503|retry-after: 2`.
#[derive(Clone)]
pub struct Scripted {
    script: Arc<[String]>,
    start: Instant,
    seen: Arc<Mutex<Vec<(u128, Parts)>>>,
}

/// Reads a line such as `POST|idempotency-key: a` or `GET http://other.test/`.
pub fn request(line: &str) -> Request<String> {
    let mut parts = line.split('|');
    let first = parts.next().unwrap();
    let (method, uri) = first.split_once(' ').unwrap_or((first, "http://shop.test/"));
    let request = Request::builder().method(method).uri(uri);
    let headers = parts.map(|header| header.split_once(": ").unwrap());
    headers.fold(request, |request, (name, value)| request.header(name, value.as_bytes())).body(String::new()).unwrap()
}

impl Scripted {
    pub fn new(script: &[&str]) -> Self {
        Self { script: script.iter().map(|&line| line.into()).collect(), start: Instant::now(), seen: Arc::default() }
    }

    pub async fn send(&self, policy: &HttpRetry, line: &str) -> Result<Response<ResponseBody<Full<Bytes>>>, BoxError> {
        self.send_request(policy, request(line)).await
    }

    pub async fn send_request(
        &self,
        policy: &HttpRetry,
        request: Request<String>,
    ) -> Result<Response<ResponseBody<Full<Bytes>>>, BoxError> {
        let (this, before) = (self.clone(), self.count());
        let service = policy.layer().layer(service_fn(move |request| this.clone().answer(request)));
        let response = service.oneshot(request).await?;
        assert_eq!(Attempts::of(response.extensions()).count() as usize, self.count() - before);
        Ok(response)
    }

    async fn answer(self, request: Request<String>) -> io::Result<Response<Full<Bytes>>> {
        let number = self.count();
        self.seen.lock().unwrap().push((self.start.elapsed().as_millis(), request.into_parts().0));
        let mut parts = self.script[number.min(self.script.len() - 1)].split('|');
        let response = match parts.next().unwrap() {
            "hang" => pending().await,
            "reset" => return Err(io::ErrorKind::ConnectionReset.into()),
            status => Response::builder().status(status),
        };
        let headers = parts.map(|header| header.split_once(": ").unwrap());
        let response = headers.fold(response, |response, (name, value)| response.header(name, value.as_bytes()));
        Ok(response.body(format!("answer {}", number + 1).into()).unwrap())
    }

    pub fn count(&self) -> usize {
        self.seen.lock().unwrap().len()
    }

    /// When each request came, in milliseconds.
    pub fn times(&self) -> Vec<u128> {
        self.seen.lock().unwrap().iter().map(|(time, _)| *time).collect()
    }

    pub fn heads(&self) -> Vec<Parts> {
        self.seen.lock().unwrap().iter().map(|(_, head)| head.clone()).collect()
    }

    /// This header of each request, or `-`.
    pub fn headers(&self, name: &str) -> Vec<String> {
        let value = |head: &Parts| head.headers.get(name).map_or("-", |value| value.to_str().unwrap()).to_owned();
        self.seen.lock().unwrap().iter().map(|(_, head)| value(head)).collect()
    }
}
