//! Reading the options of `#[retryable]`, and reporting all their mistakes together.

mod check;
mod entries;
mod hints;
mod keys;
mod matcher;
mod nested;
mod retryable;
mod value;

pub(crate) use self::{
    entries::Written,
    matcher::Matcher,
    nested::{Backoff, Breaker, BreakerSettings, Idempotent},
    retryable::{Name, Options, runtime_path},
    value::{Jitter, Setting, Value, given},
};
