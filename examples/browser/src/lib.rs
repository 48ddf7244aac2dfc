//! Retries JavaScript's `fetch`, in a browser or in node.
//!
//! ```sh
//! cargo build --target wasm32-unknown-unknown
//! wasm-bindgen --target nodejs --out-dir target/js target/wasm32-unknown-unknown/debug/browser.wasm
//! node main.js target/js/browser.js
//! ```

use std::time::Duration;

use retry_runtime::{RetryError, parse_retry_after, retryable};
use wasm_bindgen::prelude::*;

enum FetchError {
    Network(JsValue),
    Status { code: u16, retry_after: Option<Duration> },
    Retry(RetryError),
}

/// A `JsValue` is not `Send`, and so neither is this future. Nothing asks it to be.
#[retryable(
    include = [FetchError::Network, FetchError::Status { code: 429 | 500..=599, .. }],
    retry_after = |error| if let FetchError::Status { retry_after, .. } = error { *retry_after } else { None },
    max_attempts = 5,
    timeout = "10s",
    backoff(delay = "100ms", multiplier = 2, jitter = full),
    attempt_timeout = "2s",
    map_error = FetchError::Retry,
)]
async fn get(url: &str) -> Result<JsValue, FetchError> {
    let response: Response = fetch(url).await.map_err(FetchError::Network)?.unchecked_into();
    if response.status() >= 400 {
        let retry_after = response.headers().get("Retry-After").as_deref().and_then(parse_retry_after);
        return Err(FetchError::Status { code: response.status(), retry_after });
    }
    response.text().await.map_err(FetchError::Network)
}

/// Gives the text at `url`.
///
/// # Errors
///
/// The last attempt's error.
#[wasm_bindgen]
pub async fn get_text(url: &str) -> Result<JsValue, JsValue> {
    get(url).await.map_err(|error| match error {
        FetchError::Network(error) => error,
        FetchError::Status { code, .. } => JsError::new(&format!("status {code}")).into(),
        FetchError::Retry(error) => JsError::from(error).into(),
    })
}

// The `web-sys` crate has all of these. The example declares the few that it needs.
#[wasm_bindgen]
extern "C" {
    type Response;
    type Headers;

    #[wasm_bindgen(catch)]
    async fn fetch(url: &str) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, getter)]
    fn status(this: &Response) -> u16;
    #[wasm_bindgen(method, getter)]
    fn headers(this: &Response) -> Headers;
    #[wasm_bindgen(method, catch)]
    async fn text(this: &Response) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method)]
    fn get(this: &Headers, name: &str) -> Option<String>;
}
