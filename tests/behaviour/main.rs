//! The library's behaviour, through its public API and on virtual time.

#![allow(
    clippy::no_effect_underscore_binding,
    clippy::unnecessary_wraps,
    reason = "the shape of a function is what is tested"
)]

mod backoff;
mod breaker;
mod budget;
mod config;
mod matching;
mod observing;
mod recovery;
mod shapes;
mod spring;
mod stateful;
mod support;
mod template;
mod time;
mod virtual_clock;
