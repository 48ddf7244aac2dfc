//! Idempotency with thousands of calls at once, through latency, outages and failovers, on real servers.

#![cfg(feature = "redis")]

mod backlog;
mod cluster;
mod deadlines;
mod doubt;
mod fleet;
mod load;
#[path = "../support/network.rs"]
mod network;
mod outages;
#[path = "../support/payments.rs"]
mod payments;
mod sentinel;
#[path = "../support/server.rs"]
mod server;
mod shop;
