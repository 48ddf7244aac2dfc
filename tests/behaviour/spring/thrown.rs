//! Spring's exceptions in Rust: a class is a type, its subclass a variant, and that one's a pattern.

use std::{
    error::Error,
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
};

use retry_runtime::{RetryError, test_util::VirtualClock};

use crate::support::ms;

pub type Thrown = Box<dyn Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
pub enum Base {
    #[error("Base")]
    Itself { source: Option<Thrown> },
    #[error("{}Child", if *.grand { "Grand" } else { "" })]
    Child { grand: bool, source: Option<Thrown> },
    #[error("Sibling")]
    Sibling { source: Option<Thrown> },
}

#[derive(Debug, thiserror::Error)]
#[error("Other")]
pub struct Other(#[source] pub Option<Thrown>);

#[derive(Debug, thiserror::Error)]
#[error("Wrapper")]
struct Wrapper(#[source] Option<Thrown>);

/// The error that the tables write as `Outer<Cause`.
pub fn throw(chain: &str) -> Thrown {
    let (name, source) = chain.split_once('<').map_or((chain, None), |(name, cause)| (name, Some(throw(cause))));
    match name {
        "Base" => Base::Itself { source }.into(),
        "Child" | "GrandChild" => Base::Child { grand: name == "GrandChild", source }.into(),
        "Sibling" => Base::Sibling { source }.into(),
        "Other" => Other(source).into(),
        "Wrapper" => Wrapper(source).into(),
        _ => std::io::Error::other(name).into(),
    }
}

/// A call's result as the tables write it.
pub fn outcome(result: &Result<impl std::fmt::Display, Thrown>) -> String {
    match result {
        Ok(value) => format!("return {value}"),
        Err(error) => {
            if let Some(RetryError::Exhausted { last_error: Some(last), .. }) = error.downcast_ref() {
                format!("throw ExhaustedRetryException<{last}")
            } else {
                let chain = std::iter::successors(Some(&**error as &dyn Error), |&link| link.source());
                format!("throw {}", chain.map(ToString::to_string).collect::<Vec<_>>().join("<"))
            }
        }
    }
}

/// A body that does what a row's `script` says. The last entry repeats.
pub struct Script {
    entries: Vec<&'static str>,
    attempts: AtomicUsize,
    pub clock: VirtualClock,
}

impl Script {
    pub fn new(script: &'static str) -> Self {
        Self::on(VirtualClock::new(), script)
    }

    pub fn on(clock: VirtualClock, script: &'static str) -> Self {
        Self { entries: script.split(',').collect(), attempts: AtomicUsize::new(0), clock }
    }

    pub fn attempt(&self) -> Result<String, Thrown> {
        let entry = self.entries[self.attempts.fetch_add(1, SeqCst).min(self.entries.len() - 1)];
        let (entry, takes) = entry.split_once('@').unwrap_or((entry, "0"));
        self.clock.advance(ms(takes.parse().unwrap()));
        if entry == "ok" { Ok("ok".to_owned()) } else { Err(throw(entry)) }
    }

    pub fn attempts(&self) -> usize {
        self.attempts.load(SeqCst)
    }
}
