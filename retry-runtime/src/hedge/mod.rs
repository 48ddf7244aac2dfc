//! When a hedge is due, and whether the load allows it. Running it is the job of `call`.

mod allowance;
mod hedger;
mod latencies;
mod settings;
mod timing;

pub(crate) use self::timing::Timing;
pub use self::{hedger::Hedger, settings::Hedge};
