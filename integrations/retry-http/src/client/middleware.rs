//! The way in for reqwest-middleware.

use std::{pin::Pin, sync::Mutex};

use http::Extensions;
use reqwest_middleware::{Error, Middleware, Next};

use super::{
    message::marked_safety,
    policy::HttpRetry,
    send_retrying::{exchange, with_body},
};
use crate::body::{BoxError, lock};

/// The middleware after this one runs for each attempt. A body that breaks off is not resumed, since the chain cannot
/// outlive the call. An error of the runtime is an `Error::Middleware` that downcasts to `RetryError`.
impl Middleware for HttpRetry {
    // This is what `async_trait` would write, but that the future has no room for `request` beside the exchange.
    fn handle<'policy: 'f, 'extensions: 'f, 'next: 'f, 'f>(
        &'policy self,
        request: reqwest::Request,
        extensions: &'extensions mut Extensions,
        next: Next<'next>,
    ) -> Pin<Box<dyn Future<Output = Result<reqwest::Response, Error>> + Send + 'f>> {
        let exchange = exchange(self, request, marked_safety(extensions));
        Box::pin(async move {
            // Hedges run at once, so each attempt works on a copy, and hands that back when it ends.
            let shared = Mutex::new(extensions);
            let transport = |head, body| {
                let (request, next, shared) = (with_body(head, body), next.clone(), &shared);
                async move {
                    let mut own = lock(shared).clone();
                    let sent = next.run(request, &mut own).await;
                    **lock(shared) = own;
                    sent.map_err(BoxError::from)
                }
            };
            exchange.send(transport).await.map(|(response, _)| response).map_err(unboxed)
        })
    }
}

fn unboxed(error: BoxError) -> Error {
    let error = match error.downcast() {
        Ok(own) => return *own,
        Err(error) => error,
    };
    match error.downcast::<retry_runtime::RetryError>() {
        Ok(error) => Error::middleware(*error),
        Err(error) => Error::middleware(super::send_retrying::Error::Hook(error)),
    }
}
