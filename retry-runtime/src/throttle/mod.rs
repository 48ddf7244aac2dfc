//! A pause that all callers of a service share, and a limit on their attempts at once.

mod handle;
mod line;
mod pace;
mod refusals;
mod ticket;

pub use self::handle::{Throttle, ThrottleBuilder};
pub(crate) use self::{
    line::{Answer, Place},
    pace::Standing,
    ticket::Ticket,
};
