//! What the calls have done so far, and the invariants that each further step must keep.

use std::{
    collections::{BTreeMap, BTreeSet},
    panic::resume_unwind,
    time::Duration,
};

use rand::{RngExt, rngs::StdRng};
use retry_runtime::{CircuitState, RetryError};

use crate::{
    calls::Outcome,
    setup::{Fault, KEYS, Options, RESET_TIMEOUT},
};

/// The payload of a panic that the test has caused on purpose.
pub struct Injected;

/// Unwinds without the panic hook, which would print each one.
pub fn inject_panic() -> ! {
    resume_unwind(Box::new(Injected))
}

pub enum Ending {
    Returned(Outcome),
    Panicked,
    Cancelled,
}

pub struct Model {
    pub rng: StdRng,
    /// The call that is being polled or dropped.
    pub current: usize,
    pub seen: Seen,
    options: Options,
    calls: Vec<Call>,
    keys: [Key; KEYS as usize],
    /// The call that is the breaker's probe, and when it began.
    probe: Option<(usize, Duration)>,
    is_calm: bool,
}

#[derive(Clone, Copy, Default)]
struct Call {
    key: usize,
    bodies: u32,
    is_in_body: bool,
    opens: u32,
    closes: u32,
    /// The key's round when recovery began, if the key had attempts then.
    recovered_round: Option<u32>,
    has_recovery: bool,
    has_ended: bool,
}

#[derive(Default)]
struct Key {
    /// How many times `stateful` should have forgotten the key.
    round: u32,
    bodies: u32,
    /// The calls under way that have run a body in this round.
    holders: BTreeSet<usize>,
    saved: Option<usize>,
    /// The call of the key's last attempt, for as long as nobody knows how that has ended.
    unknown: Option<usize>,
}

impl Model {
    pub fn new(options: Options, rng: StdRng) -> Self {
        let (seen, calls, keys) = Default::default();
        Self { rng, current: 0, seen, options, calls, keys, probe: None, is_calm: false }
    }

    fn call(&mut self) -> &mut Call {
        &mut self.calls[self.current]
    }

    fn key(&mut self) -> &mut Key {
        &mut self.keys[self.calls[self.current].key]
    }

    pub fn should_panic(&mut self) -> bool {
        !self.is_calm && self.rng.random_bool(0.02)
    }

    /// Stops the listeners' panics, for the checks at the end.
    pub fn calm_down(&mut self) {
        self.is_calm = true;
    }

    pub fn saved(&self, key: u32) -> Option<usize> {
        self.keys[key as usize].saved
    }

    pub fn begin_call(&mut self, key: u32) -> usize {
        self.calls.push(Call { key: key as usize, ..Call::default() });
        self.calls.len() - 1
    }

    pub fn open(&mut self) {
        self.call().opens += 1;
    }

    pub fn close(&mut self) {
        self.call().closes += 1;
    }

    pub fn begin_body(&mut self, circuit: CircuitState, now: Duration) {
        let (Options { limit, stateful, idempotent, .. }, id) = (self.options, self.current);
        if idempotent {
            assert_eq!(self.key().saved, None, "a key that has succeeded ran again");
            let key = self.call().key;
            assert!(!self.calls.iter().any(|call| call.key == key && call.is_in_body), "one key ran twice at once");
        }
        if self.options.in_doubt {
            assert_eq!(self.key().unknown.replace(id), None, "a body started after an attempt with an unknown outcome");
        }
        self.call().is_in_body = true;
        self.call().bodies += 1;
        assert!(self.call().bodies <= if stateful { 1 } else { limit }, "a call ran too many bodies");
        if stateful {
            self.key().bodies += 1;
            self.key().holders.insert(id);
            assert!(self.key().bodies <= limit, "a key ran too many bodies");
        }

        assert_ne!(circuit, CircuitState::Open, "a body ran behind an open breaker");
        if circuit == CircuitState::HalfOpen {
            assert!(self.probe.is_none_or(|(_, began)| now >= began + RESET_TIMEOUT), "two probes ran at once");
            self.probe = Some((id, now));
            self.seen.note("probe");
        }
    }

    pub fn end_body(&mut self) {
        self.call().is_in_body = false;
        self.probe.take_if(|(id, _)| *id == self.current);
    }

    pub fn succeed(&mut self) {
        self.key().unknown = None;
        self.key().saved = self.options.idempotent.then_some(self.current);
        self.clear_key();
    }

    pub fn fail(&mut self) {
        self.key().unknown = None;
    }

    /// Checks that the keys which are `listed` are those whose outcome is unknown, and notes that they are free again.
    pub fn settle(&mut self, listed: &BTreeSet<usize>) {
        for (number, key) in self.keys.iter_mut().enumerate() {
            let call = key.unknown.map(|id| self.calls[id]);
            if listed.contains(&number) {
                assert!(
                    call.is_some_and(|call| !call.is_in_body),
                    "a key was listed whose outcome is known or to come"
                );
                key.unknown = None;
                self.seen.note("doubt settled");
            } else {
                assert!(call.is_none_or(|call| !call.has_ended), "a key in doubt was not listed");
            }
        }
    }

    pub fn clear_key(&mut self) {
        let key = self.key();
        *key = Key { round: key.round + 1, saved: key.saved, unknown: key.unknown, ..Key::default() };
    }

    pub fn change_circuit(&mut self, to: CircuitState) {
        if to == CircuitState::Closed {
            assert!(!self.call().is_in_body, "a call inside a probe closed the breaker");
            self.seen.note("breaker closed");
        }
        self.probe = None;
    }

    pub fn begin_recovery(&mut self, error: &Fault) {
        let id = self.current;
        assert_ne!(self.key().unknown, Some(id), "a catch-all got an outcome that is unknown");
        self.check_exhaustion(error);
        self.call().has_recovery = true;
        self.call().recovered_round = (self.key().bodies > 0).then_some(self.key().round);
    }

    /// Returns whether `error` says that the key is exhausted, which it then must be.
    fn check_exhaustion(&mut self, error: &Fault) -> bool {
        let Fault::Retry(RetryError::Exhausted { attempts, .. }) = error else { return false };
        assert_eq!([*attempts, self.key().bodies], [self.options.limit; 2], "a key was exhausted at the wrong count");
        self.seen.note("exhausted");
        true
    }

    pub fn end_call(&mut self, ending: &Ending) {
        let (id, Call { opens, closes, has_recovery, recovered_round, bodies, .. }) = (self.current, *self.call());
        match ending {
            Ending::Returned(_) => assert_eq!((opens, closes), (1, 1), "a call must open and close once"),
            Ending::Cancelled => assert!(opens <= 1 && closes == opens, "a cancelled call must close if it opened"),
            Ending::Panicked => assert!(opens == 1 && closes <= 1, "a call closed twice"),
        }
        self.key().holders.remove(&id);
        self.call().has_ended = true;
        if !self.options.idempotent && matches!(ending, Ending::Returned(Err(Fault::Retry(RetryError::InProgress)))) {
            assert!(
                self.key().bodies == self.options.limit && !self.key().holders.is_empty(),
                "nothing was in progress"
            );
            self.seen.note("past the limit while an attempt's call is under way");
        }
        if matches!(ending, Ending::Returned(Err(Fault::Retry(RetryError::InDoubt)))) {
            assert!(self.key().unknown.is_some(), "a key was in doubt although its outcome is known");
            self.seen.note("refused as in doubt");
        }
        let ends_round = match ending {
            Ending::Returned(Ok(_)) if has_recovery => recovered_round == Some(self.key().round),
            Ending::Returned(Ok(value)) if bodies == 0 => {
                assert_eq!(Some(*value), self.key().saved, "a replay gave another result");
                self.seen.note("replay");
                false
            }
            Ending::Returned(Err(error)) => !has_recovery && self.check_exhaustion(error),
            Ending::Panicked | Ending::Cancelled if has_recovery => {
                self.seen.note("recovery cut short");
                false
            }
            _ => false,
        };
        if ends_round && self.key().holders.is_empty() {
            self.clear_key();
        }
    }
}

/// How often each hard case has come up, so that the test cannot pass by never reaching them.
#[derive(Debug, Default)]
pub struct Seen(BTreeMap<&'static str, u32>);

impl Seen {
    pub fn note(&mut self, case: &'static str) {
        *self.0.entry(case).or_default() += 1;
    }

    pub fn add(&mut self, other: &Self) {
        for (case, count) in &other.0 {
            *self.0.entry(case).or_default() += count;
        }
    }

    pub fn assert_common(&self, cases: usize) {
        assert!(self.0.len() == cases && self.0.values().all(|count| *count >= 50), "{self:?}");
    }
}
