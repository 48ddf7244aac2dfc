//! The code that takes the place of a retried function's body.
//!
//! ```text
//! let mut call = Call::new(options);                  // entry.rs, from fields.rs, shared.rs and values.rs
//! let result = loop {                                 // attempts.rs
//!     let attempt = call.begin()?;
//!     let outcome = { clones; attempt.run(|| BODY) }; // arguments.rs, from passing.rs and moves.rs
//!     match call.finish(attempt, verdict) {           // verdict.rs
//!         Decision::Retry(delay) => call.wait(delay),
//!         Decision::Stop => break outcome,
//!     }
//! };
//! recover(result)                                     // recovery.rs, then hooks.rs
//! ```

mod arguments;
mod attempts;
mod entry;
mod expansion;
mod features;
mod fields;
mod handler;
mod hedging;
mod hooks;
mod job;
mod matching;
mod moves;
mod passing;
mod recovery;
mod runtime;
mod shared;
mod statements;
mod stream;
mod summary;
mod transaction;
mod values;
mod verdict;

pub(crate) use self::{
    expansion::{Expansion, Retried},
    handler::{Handler, Requirement, sibling_name},
    job::job_items,
    matching::{matches, visibility},
    passing::check_names,
    runtime::Runtime,
    stream::result_of_attempts,
    summary::doc_sentence,
};
