//! The attempts that each `stateful` key has had, carried from one call to the next.

mod history;
#[cfg(feature = "std")]
mod key;
#[cfg(feature = "std")]
mod table;
#[cfg(not(feature = "std"))]
mod without_std;

pub(crate) use self::history::{Evictions, KeyHistory, KeyState};
#[cfg(feature = "std")]
pub use self::key::{StatefulKey, StatefulTable};
#[cfg(not(feature = "std"))]
pub use self::without_std::StatefulKey;
