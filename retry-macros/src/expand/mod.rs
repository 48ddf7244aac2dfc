//! The code that takes the place of a retried function's body.
//!
//! ```text
//! let mut call = Call::new(plan);                     // entry.rs, from plan.rs, shared.rs and values.rs
//! let result = loop {                                 // attempts.rs
//!     let attempt = call.next();
//!     let outcome = { clones; attempt.run(|| BODY) }; // arguments.rs, from passing.rs and moves.rs
//!     match call.report(attempt, assessment, outcome) { // assessment.rs
//!         Report::Wait(wait) => call.wait(wait),
//!         Report::Done(result) => break result,
//!     }
//! };
//! recover(result)                                     // recovery.rs, then hooks.rs
//! ```

mod arguments;
mod assessment;
mod attempts;
mod entry;
mod expansion;
mod features;
mod handler;
mod hedging;
mod hooks;
mod matching;
mod moves;
mod passing;
mod plan;
mod recovery;
mod runtime;
mod shared;
mod statements;
mod summary;
mod transaction;
mod values;

pub(crate) use self::{
    expansion::{Expansion, Retried},
    handler::{Handler, Requirement, sibling_name},
    matching::matches,
    passing::check_names,
    runtime::Runtime,
    summary::doc_sentence,
};
