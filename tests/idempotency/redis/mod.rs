//! What is particular to Redis.

mod errors;
mod faults;
mod processes;
mod proxy;
#[path = "../../support/server.rs"]
mod server;

pub use server::Server;
