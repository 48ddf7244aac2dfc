//! A stream whose items come from the attempts of one call.

#[allow(missing_docs, reason = "reached only through `__private`")]
mod outlet;
mod resumed;

pub use self::{
    outlet::Outlet,
    resumed::{Resumed, opened, resumed},
};
