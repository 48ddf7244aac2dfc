//! retry-http through its public API: its rules on virtual time, and its clients and layers on loopback.

mod blocking;
mod chain;
mod deployed_endpoints;
mod doubt;
mod downloads;
mod errors;
mod grpc;
mod idempotent_endpoints;
mod layer;
#[path = "../../../../tests/support/listening.rs"]
mod listening;
mod logs;
mod many_callers;
mod odd_headers;
mod sockets;
mod statuses;
mod support;
mod templates;
mod unsent;
mod uploads;
