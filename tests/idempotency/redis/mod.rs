//! What is particular to Redis.

mod faults;
mod processes;
mod proxy;
mod server;

pub use server::Server;
