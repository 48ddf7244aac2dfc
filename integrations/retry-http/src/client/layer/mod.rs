//! The way in for tower: hyper's client, tonic's channel, or any other service.

mod body;
mod future;
mod messages;
mod service;

pub use self::{
    body::ResponseBody,
    future::ResponseFuture,
    service::{RetryLayer, RetryService},
};
