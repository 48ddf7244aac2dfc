//! Reading the options of `#[retryable]`, and reporting all their mistakes together.

mod check;
mod defaults;
mod durable;
mod entries;
mod hints;
mod hook;
mod keys;
mod list;
mod matcher;
mod nested;
mod plain;
mod recover;
mod request;
mod resume;
mod retryable;
mod sharing;
mod value;

pub(crate) use self::{
    defaults::Defaults,
    entries::Written,
    hook::Hook,
    list::List,
    matcher::Matcher,
    nested::{Backoff, BlockBreaker, Breaker, BreakerSettings, Hedge, Idempotent},
    plain::Plain,
    recover::RecoverOptions,
    retryable::{Name, Options, runtime_path},
    value::{Delays, Growth, Jitter, Setting, Value, given},
};
