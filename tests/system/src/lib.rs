//! What needs `unsafe`, a process of its own, or other features of the `redis` crate than the main suite has.

#![cfg(test)]

mod child;
mod fork;
mod lost_saves;
#[path = "../../support/network.rs"]
mod network;
#[path = "../../support/server.rs"]
mod server;
mod shop;
mod threads;
mod timer;
#[cfg(any(feature = "native-tls", feature = "rustls"))]
mod tls;
