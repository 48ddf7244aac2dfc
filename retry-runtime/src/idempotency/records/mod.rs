//! The records of a store in this process's memory.

mod rooms;
mod shard;
mod shares;
mod table;
mod usage;

pub(super) use self::{table::Records, usage::Size};
