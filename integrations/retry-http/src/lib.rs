//! Safe retries for HTTP and gRPC clients, and idempotent endpoints for servers, on [`retry_runtime`].
//!
//! ```
//! # async fn download(client: reqwest::Client, url: &str) -> Result<(), retry_http::Error> {
//! use retry_http::{HttpRetry, SendRetrying};
//!
//! let policy = HttpRetry::default();
//! let body = client.get(url).fetch_retrying(&policy).await?.bytes().await?;
//! # Ok(())
//! # }
//! ```
//!
//! [The guide](docs) says what is retried, and how to change that. The rest of the manual, with recipes, is in
//! `retry_runtime::docs`.
//!
//! No feature is on by default, and none turns on a TLS back end.
//!
//! | Feature | Adds |
//! |---|---|
//! | `reqwest` | `SendRetrying`, for reqwest's `RequestBuilder` |
//! | `blocking` | the same in `blocking`, for `reqwest::blocking` |
//! | `ureq` | ureq's errors to `is_transient` |
//! | `reqwest-middleware` | `HttpRetry` as a `Middleware` |
//! | `tower` | `HttpRetry::layer`, for hyper's client and other services |
//! | `grpc` | the same for tonic's `Channel`, and `HttpRetry::grpc_methods` |
//! | `server` | `IdempotencyLayer` and `GuardLayer`, for axum and the like |

#![cfg_attr(docsrs, feature(doc_cfg))]
#![warn(missing_docs)]

#[cfg(any(feature = "reqwest", feature = "tower", feature = "server"))]
mod body;
mod causes;
#[cfg(any(feature = "reqwest", feature = "tower"))]
mod client;
#[cfg(any(feature = "reqwest", feature = "tower", feature = "server"))]
mod names;
#[cfg(feature = "server")]
mod server;

#[cfg(feature = "server")]
pub use crate::body::Body;
pub use crate::causes::is_transient;
#[cfg(feature = "blocking")]
pub use crate::client::blocking;
#[cfg(any(feature = "reqwest", feature = "tower"))]
pub use crate::client::{Attempts, Failure, HttpRetry, Idempotent, NotIdempotent};
#[cfg(feature = "reqwest")]
pub use crate::client::{Error, SendRetrying};
#[cfg(feature = "tower")]
pub use crate::client::{RequestBody, ResponseBody, ResponseFuture, RetryLayer, RetryService};
#[cfg(feature = "server")]
pub use crate::server::{GuardLayer, GuardService, IdempotencyLayer, IdempotencyService, NotExecuted};

// The guide's samples use other crates, so the workspace's tests run them.
#[cfg(all(doc, not(doctest)))]
#[doc = include_str!("../docs/http.md")]
pub mod docs {}
