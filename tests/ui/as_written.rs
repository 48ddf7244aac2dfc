#![allow(unused_variables, dead_code)]

use retry_runtime::{RetryError, enable_retry, retryable, retrying};

#[retryable(timeout = 30, max_retry_after = "60", idempotent(key = 1, ttl = 3600, wait = 5), repeatable = true)]
fn has_no_units() -> Result<(), RetryError> {
    Ok(())
}

#[retryable(max_attempts = 3, timeout = "1h", backoff(delays = ["1m", "5m", "30m", "2h"]))]
fn cannot_use_its_delays() -> Result<(), RetryError> {
    Ok(())
}

#[retryable(accept_last = true)]
fn has_nothing_to_accept() -> Result<(), RetryError> {
    Ok(())
}

#[retryable(circuit_breaker(failures = limit), hedge(max = limit + 1))]
async fn reads_an_argument_once(limit: u32) -> Result<(), RetryError> {
    Ok(())
}

struct RequestBuilder;

#[retryable]
fn uses_up_its_request(request: RequestBuilder) -> Result<(), RetryError> {
    request.send()
}

#[retryable]
fn fetches_its_request(request: RequestBuilder) -> Result<(), RetryError> {
    request.fetch_retrying()
}

impl RequestBuilder {
    fn fetch_retrying(self) -> Result<(), RetryError> {
        Ok(())
    }

    fn send(self) -> Result<(), RetryError> {
        Ok(())
    }
}

struct Client(u32);

impl Client {
    #[retryable(circuit_breaker(), stateful(key = id))]
    fn shares_unasked(&self, id: u32) -> Result<(), RetryError> {
        Ok(())
    }

    fn has_a_block_that_does(&self) -> Result<u32, RetryError> {
        retrying!(circuit_breaker(failures = self.0), || Ok(self.0))
    }
}

#[enable_retry(attempt_timeout = "1s", before_retry = |_| std::future::ready(()).await)]
impl Client {
    #[retryable]
    fn is_sync(&self) -> Result<(), RetryError> {
        Ok(())
    }
}

struct Inheriting;

#[retry_runtime::enable_retry(circuit_breaker(failures = 10))]
impl Inheriting {
    #[retryable]
    fn fetch(&self) -> std::io::Result<()> {
        Ok(())
    }
}

fn main() {}
