//! Peers and clients for the tests.

mod clients;
mod raw_server;
mod scripted;

use std::time::Duration;

use retry_http::{Failure, HttpRetry};
use retry_runtime::{Backoff, RetryTemplateBuilder};

pub use self::{
    clients::{Client, StreamBody, reqwest_client, serve},
    raw_server::{End, RawServer, Reply, closed_port},
    scripted::{Scripted, request},
};

pub use tower::BoxError;

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Three attempts, with no waits and no budget.
pub fn at_once() -> RetryTemplateBuilder<Failure> {
    HttpRetry::template_builder().backoff(Backoff::none()).no_budget()
}

pub fn policy(template: RetryTemplateBuilder<Failure>) -> HttpRetry {
    HttpRetry::new(template.build().unwrap())
}

/// The text of an error and all its causes.
pub fn full_text(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |&cause| cause.source()).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// Waits for something that another task is about to do.
pub async fn eventually(what: &str, mut has_come: impl FnMut() -> bool) {
    let waiting = async {
        while !has_come() {
            tokio::time::sleep(ms(2)).await;
        }
    };
    tokio::time::timeout(ms(30_000), waiting).await.unwrap_or_else(|_| panic!("still waiting until {what}"));
}
