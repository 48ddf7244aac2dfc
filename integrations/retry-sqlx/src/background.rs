//! Work that must be done though its caller has gone, and though the database is away for a while.

use std::{sync::LazyLock, time::Duration};

use retry_runtime::{Backoff, RetryError, RetryTemplate};
use tokio::sync::oneshot;

use crate::errors::store_error;

static TRIES: LazyLock<RetryTemplate<RetryError>> = LazyLock::new(|| {
    let template = RetryTemplate::for_errors().backoff(Backoff::exponential_random());
    let template =
        template.unlimited_attempts().timeout(Duration::from_mins(10)).attempt_timeout(Duration::from_secs(5));
    template.build().expect("these settings are valid")
});

/// Returns after the first try. Others follow in the background, for ten minutes. Each has a clone of `input`.
pub(crate) async fn keep_trying<Input, Try>(
    what: &'static str,
    input: Input,
    work: impl Fn(Input) -> Try + Send + 'static,
) where
    Input: Clone + Send + 'static,
    Try: Future<Output = sqlx::Result<()>> + Send,
{
    let (first_try, has_failed_or_ended) = oneshot::channel::<()>();
    tokio::spawn(async move {
        let mut first_try = Some(first_try);
        let call = TRIES.call().default_label(what).before_retry(|error| {
            if first_try.take().is_some() {
                tracing::warn!(target: "retry", error = error.to_string(), "cannot {what}; trying again");
            }
        });
        let attempt = move |_| {
            let working = work(input.clone());
            async { working.await.map_err(|error| RetryError::Store(store_error(error))) }
        };
        let _logged = call.execute_async(attempt).await;
    });
    let _either = has_failed_or_ended.await;
}
