use std::{fmt::Display, time::Duration};

use retry_runtime::{RetryContext, RetryListener, RetryTemplate, StopReason, matcher, recover, retryable};

use super::{
    Row, rows,
    thrown::{Base, Script, Thrown, outcome, throw},
};
use crate::support::Journal;

/// Writes what it hears as the table does. An unnamed one hears nothing.
#[derive(Clone)]
struct Named(Option<&'static str>, Journal);

impl Named {
    fn note(&self, event: impl Display) {
        if let Some(name) = self.0 {
            self.1.note(format_args!("{name}.{event}"));
        }
    }
}

impl RetryListener for Named {
    fn on_open(&self, _: &RetryContext) {
        self.note("open(0)");
    }

    fn on_error(&self, context: &RetryContext, _: &dyn Display) {
        // A template shows an error by `Debug`, which starts with the variant's name.
        let name = context.last_error().unwrap().split(' ').next().unwrap();
        self.note(format_args!("onError({},{name})", context.attempt()));
    }

    fn on_wait(&self, _: &RetryContext, _: Duration) {
        if self.0 == Some("A") {
            self.1.note("sleep");
        }
    }

    fn on_success(&self, context: &RetryContext) {
        self.note(format_args!("onSuccess({})", context.attempt() - 1));
    }

    fn on_close(&self, context: &RetryContext, reason: StopReason) {
        let last = context.last_error().and_then(|text| text.split(' ').next());
        match (reason, last) {
            (StopReason::Succeeded, _) | (_, None) => self.note(format_args!("close({},null)", context.attempt() - 1)),
            (_, Some(error)) => self.note(format_args!("close({},{error})", context.attempt())),
        }
        if context.is_recovered() && self.0 == Some("A") {
            self.1.note("+recovered");
        }
    }
}

struct Case {
    row: Row,
    script: Script,
    journal: Journal,
    listeners: [Named; 3],
}

impl Case {
    fn new(row: &Row) -> Self {
        let journal = Journal::default();
        let mut names = if row["case"] == "named_listeners_C_A" { "C,A" } else { row["listeners"] }.split(',');
        Self {
            row: row.clone(),
            script: Script::new(row["script"]),
            listeners: [(); 3].map(|()| Named(names.next(), journal.clone())),
            journal,
        }
    }

    fn attempt(&self) -> Result<String, Thrown> {
        self.journal.note(format_args!("call({})", self.script.attempts()));
        self.script.attempt()
    }

    #[retryable(exclude = Base::Sibling, listeners = [self.listeners[0], self.listeners[1], self.listeners[2]], recover = Self::fallback)]
    fn annotated(&self) -> Result<String, Thrown> {
        self.attempt()
    }

    #[recover]
    fn fallback(&self, error: Thrown) -> Result<String, Thrown> {
        if self.row["recover"] == "no" {
            return Err(error);
        }
        self.journal.note(format_args!("recover({error})"));
        if self.row["recover"] == "throws" { Err(throw("Other")) } else { Ok("recovered".to_owned()) }
    }

    fn through_template(&self) -> Result<String, Thrown> {
        let builder = RetryTemplate::builder_for().exclude(matcher!(Thrown => Base::Sibling));
        let template = self
            .listeners
            .iter()
            .cloned()
            .fold(builder, retry_runtime::RetryTemplateBuilder::listener)
            .build()
            .unwrap();
        template.call().execute_or_recover(|_| self.attempt(), |error, _| self.fallback(error))
    }
}

#[test]
fn every_row() {
    for row in rows(include_str!("listeners.tsv")) {
        for call in [Case::annotated, Case::through_template] {
            let case = Case::new(&row);
            assert_eq!(outcome(&case.script.clock.run(|| call(&case))), row["outcome"], "{row:?}");
            let mut events = case.journal.entries();
            let was_recovered = events.last().is_some_and(|last| last == "+recovered");
            events.truncate(events.len() - usize::from(was_recovered));
            assert_eq!(was_recovered, row["flags_at_close"].contains("recovered"), "{row:?}");
            assert_eq!(events.join(" "), row["events"], "{row:?}");
        }
    }
}
