//! The attempts that each `stateful` key has had, carried from one call to the next.

mod key;
mod table;

pub use self::key::{StatefulKey, StatefulTable};
pub(crate) use self::table::{Evictions, KeyHistory, KeyState};
