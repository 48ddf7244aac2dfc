//! The library's behaviour, through its public API and on virtual time.
//!
//! `tests/default_build` runs these again without the optional features, and sets `cfg(default_build)`.

#![allow(
    clippy::no_effect_underscore_binding,
    clippy::unnecessary_wraps,
    reason = "the shape of a function is what is tested"
)]

mod backoff;
mod blocks;
mod breaker;
mod breaker_control;
mod budget;
#[cfg(not(default_build))]
mod config;
mod crowding;
mod defaults;
mod depth;
mod doubt;
mod failure_events;
mod guard;
mod hedging;
mod hooks;
mod in_doubt;
mod inheriting;
#[path = "../support/listening.rs"]
mod listening;
mod local_sleeper;
mod matching;
mod observing;
mod ordering;
mod per_call;
mod polling;
mod progress;
mod recovery;
#[cfg(not(default_build))]
mod reload;
mod schedules;
mod shapes;
mod spring;
mod stateful;
mod stopping;
#[cfg(not(default_build))]
mod streams;
mod support;
#[cfg(not(default_build))]
mod telemetry;
mod template;
#[cfg(not(default_build))]
mod test_values;
mod throttle;
mod time;
#[cfg(not(default_build))]
mod virtual_clock;
