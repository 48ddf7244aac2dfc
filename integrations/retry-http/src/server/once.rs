//! Running a handler under its key, and deciding what is kept of its response.

use std::{
    future::poll_fn,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    pin::pin,
    sync::{LazyLock, Mutex},
    task::Poll,
    thread,
};

use http::{HeaderValue, Response, StatusCode, response::Parts};
use retry_runtime::{Matcher, RetryError, RetryTemplate, idempotency::KeyedRequest};

use super::{
    buffered::Buffered,
    problem::Problem,
    stored::{LONGEST_BODY, Stored},
};
use crate::{
    body::{Body, lock},
    names::{SHOULD_RETRY, STRIPE_SHOULD_RETRY},
};

/// Put this in a response's extensions to say that the handler has done nothing. The key is then free for another try.
///
/// ```
/// use axum::{Extension, http::StatusCode, response::IntoResponse};
/// use retry_http::NotExecuted;
///
/// let response = (StatusCode::SERVICE_UNAVAILABLE, Extension(NotExecuted), "closed for stocktaking").into_response();
/// assert!(response.extensions().get::<NotExecuted>().is_some());
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NotExecuted;

pub(super) enum Answer<E> {
    /// What the handler has given, for the request that ran it.
    Own(Result<Response<Body>, E>),
    Replay(Stored),
    Refused(Problem),
}

/// Why a key has no result.
#[derive(Debug)]
enum NoResult {
    NotExecuted,
    Refused(RetryError),
}

/// Awaits `handling` if the key is new, and otherwise answers from the store.
pub(super) async fn run_once<E>(
    key: KeyedRequest,
    is_repeatable: bool,
    handling: impl Future<Output = Result<Response<Body>, E>>,
) -> Answer<E> {
    static ONE_ATTEMPT: LazyLock<RetryTemplate> = LazyLock::new(|| {
        RetryTemplate::builder().max_attempts(1).label("IdempotencyLayer").build().expect("these settings are valid")
    });

    let (mut handling, own_outcome) = (Some(handling), Mutex::new(None));
    let attempt = |_| {
        let (handling, own_outcome) = (handling.take(), &own_outcome);
        async move {
            // This is what stays if the handler panics or fails.
            let mut stored = (!is_repeatable).then_some(Stored::Lost);
            let handling = handling.ok_or(NoResult::NotExecuted)?;
            let outcome = catching_panics(async { Ok(keep(handling.await?, &mut stored).await) }).await;
            *lock(own_outcome) = Some(outcome);
            stored.ok_or(NoResult::NotExecuted)
        }
    };
    let call = ONE_ATTEMPT.call().idempotent(key, NoResult::Refused);
    // No error is in doubt, but a handler that is cut off is.
    let call = if is_repeatable { call.repeatable(true) } else { call.in_doubt(Matcher::from_fn(|_| false)) };
    let result = call.execute_async(attempt).await;
    let own_outcome = lock(&own_outcome).take();
    match (own_outcome, result) {
        (Some(outcome), _) => Answer::Own(outcome.unwrap_or_else(|panic| resume_unwind(panic))),
        (None, Ok(stored)) => Answer::Replay(stored),
        (None, Err(NoResult::Refused(error))) => Answer::Refused(Problem::of(&error)),
        (None, Err(NoResult::NotExecuted)) => Answer::Refused(Problem::StoreDown),
    }
}

/// Passes on `response`, and leaves in `stored` what to store of it, or `None` to free the key.
async fn keep(response: Response<Body>, stored: &mut Option<Stored>) -> Response<Body> {
    let (mut head, body) = response.into_parts();
    if has_done_nothing(&head) {
        *stored = None;
        return Response::from_parts(head, body);
    }
    // A 408 may come from a timeout that has cut the handler off midway.
    if head.status.is_server_error() || head.status == StatusCode::REQUEST_TIMEOUT {
        // A retry would only get this again.
        head.headers.insert(SHOULD_RETRY, HeaderValue::from_static("false"));
    }
    let response = Response::from_parts(head, Buffered::read(body, LONGEST_BODY).await);
    *stored = Some(Stored::of(&response));
    response.map(Body::new)
}

fn has_done_nothing(head: &Parts) -> bool {
    let should_retry = head.headers.get(SHOULD_RETRY).or_else(|| head.headers.get(STRIPE_SHOULD_RETRY));
    matches!(head.status.as_u16(), 401 | 403 | 405 | 413 | 415 | 429)
        || should_retry.is_some_and(|value| value.as_bytes().trim_ascii().eq_ignore_ascii_case(b"true"))
        || head.extensions.get::<NotExecuted>().is_some()
}

/// Gives a panic of `future` as a value, to be resumed once the key's record is safe.
async fn catching_panics<T>(future: impl Future<Output = T>) -> thread::Result<T> {
    let mut future = pin!(future);
    poll_fn(|cx| match catch_unwind(AssertUnwindSafe(|| future.as_mut().poll(cx))) {
        Ok(polled) => polled.map(Ok),
        Err(panic) => Poll::Ready(Err(panic)),
    })
    .await
}
