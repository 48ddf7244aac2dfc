//! Ending a transaction whose own connection does not answer. Until then it holds its key and its locks.

use std::{sync::LazyLock, time::Duration};

use retry_runtime::{Backoff, RetryError, RetryTemplate};
use sqlx::Pool;
use tokio::sync::oneshot;

use crate::{
    dialect::{Dialect, Session},
    errors::store_error,
};

static TRIES: LazyLock<RetryTemplate<RetryError>> = LazyLock::new(|| {
    let template = RetryTemplate::for_errors().label("end a session").backoff(Backoff::exponential_random());
    let template =
        template.unlimited_attempts().timeout(Duration::from_mins(10)).attempt_timeout(Duration::from_secs(5));
    template.build().expect("these settings are valid")
});

/// Returns after the first try. Others follow in the background, for ten minutes.
pub(crate) async fn terminate<DB: Dialect>(pool: Pool<DB>, session: Session, has_sent_commit: bool) {
    let (first_try, has_failed_or_ended) = oneshot::channel::<()>();
    tokio::spawn(async move {
        let mut first_try = Some(first_try);
        let call = TRIES.call().before_retry(|error| {
            if first_try.take().is_some() {
                tracing::warn!(target: "retry", error = error.to_string(), "cannot end a session that may hold a key; trying again");
            }
        });
        let _logged = call
            .execute_async(|_| async {
                if pool.is_closed() {
                    return Ok(());
                }
                DB::terminate(&pool, &session, has_sent_commit)
                    .await
                    .map_err(|error| RetryError::Store(store_error(error)))
            })
            .await;
    });
    let _either = has_failed_or_ended.await;
}
