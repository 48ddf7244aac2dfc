//! The client's side: a way in hands its request to one `Exchange`, which makes one call through the template.

// What is decided, with no I/O.
mod failure;
mod grpc;
mod hints;
mod message;
mod peer;
mod ranges;
mod rules;

// Sending.
mod earlier;
mod exchange;
mod kinds;
mod outgoing;
mod policy;
mod replay;
mod reply;
mod request_body;
mod resume;

// The ways in.
#[cfg(feature = "blocking")]
pub mod blocking;
#[cfg(feature = "tower")]
mod layer;
#[cfg(feature = "reqwest-middleware")]
mod middleware;
#[cfg(feature = "reqwest")]
mod send_retrying;

#[cfg(feature = "reqwest")]
pub use self::send_retrying::{Error, SendRetrying};
pub use self::{
    failure::Failure,
    message::{Attempts, Idempotent, NotIdempotent},
    policy::HttpRetry,
};
#[cfg(feature = "tower")]
pub use self::{
    layer::{ResponseBody, ResponseFuture, RetryLayer, RetryService},
    request_body::RequestBody,
};
