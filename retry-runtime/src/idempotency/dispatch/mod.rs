//! Running a store's operations away from their callers, in order of priority and within deadlines.
//!
//! Each store has a [`Dispatcher`] of its own. The steps of a lease are tasks on its executor, so they go on while a
//! caller blocks, is not polled or has gone. A [`Link`] carries one try of one operation to the store.

mod dispatcher;
mod executor;
mod gate;
mod link;
mod operation;
mod per_process;
mod runtime;
mod workers;

pub(super) use self::{
    dispatcher::{Dispatcher, Reply, store_panicked},
    executor::Urgency,
    gate::{Gate, Pass},
    link::{Link, OpenLink, Try},
    operation::Operation,
    per_process::PerProcess,
};
