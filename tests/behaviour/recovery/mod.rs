//! `#[recover]` and `#[enable_retry]`.

mod listed;
mod paired;
mod selection;
