//! Options that are wrong together, or wrong for the function that they are written on.

use proc_macro2::TokenStream;
use quote::ToTokens;
use retry_options::{
    BackoffValues, BreakerValues, Conflict, EFFECT_NOT_STATED, Given, JOB_EFFECT_NOT_STATED, JitterKind, Problems,
    conflicts,
};

use super::{
    entries::Written,
    matcher::Matcher,
    nested::{Backoff, Breaker, BreakerSettings, Hedge, Idempotent, Stateful},
    retryable::{Options, key},
    value::{Jitter, Setting, Value, given},
};
use crate::{errors::Errors, tokens::spelling};

/// Runs `check`, and reports each problem at the option that it names. If that was left out, the whole list is marked.
fn report(
    errors: &mut Errors,
    list: &dyn ToTokens,
    options: &[(&str, &dyn ToTokens)],
    check: impl FnOnce(&mut Problems),
) {
    let mut problems = Problems::default();
    check(&mut problems);
    for (blamed, message) in problems.0 {
        let written = options.iter().find(|(name, _)| *name == blamed).map(|(_, option)| option.to_token_stream());
        errors.at(written.filter(|tokens| !tokens.is_empty()).unwrap_or_else(|| list.to_token_stream()), message);
    }
}

/// As `given`, but an option that could not be read counts as an expression, so that it causes no second error.
fn value<T: Clone>(setting: &Setting<T>, name: &str, unreadable: &[String]) -> Given<T> {
    if setting.is_none() && unreadable.iter().any(|key| key == name) {
        Given::Expression
    } else {
        given(setting.as_ref())
    }
}

impl Options {
    /// `function` is what an error about one of its defaults points at.
    pub(crate) fn check(
        &self,
        is_async: bool,
        function: &dyn ToTokens,
        has_paired_recovery: bool,
        errors: &mut Errors,
    ) {
        self.check_values(errors);
        if !is_async {
            self.check_sync(function, errors);
        }
        self.check_delays_are_used(errors);
        if let Some(hedge) = &self.hedge {
            self.check_hedge(hedge, is_async, errors);
        }
        self.check_transaction(is_async, errors);
        self.check_lists(errors);
        self.check_conflicts(errors);
        // An option that could not be read may be the very one that another needs.
        if self.unreadable.is_empty() {
            self.check_useless_options(has_paired_recovery, errors);
            self.check_inheriting_lists(errors);
            self.check_effect_is_stated(errors);
        }
    }

    fn check_sync(&self, function: &dyn ToTokens, errors: &mut Errors) {
        match &self.plain.attempt_timeout {
            Some(limit) if self.is_inherited(&limit.key) => errors.at(function, "the default `attempt_timeout` cannot cut off sync code; make the function async, or add `attempt_timeout = None`"),
            Some(limit) => errors.at(limit, "`attempt_timeout` cannot cut off sync code; make the function async, or set a timeout on the blocking call itself"),
            None => {}
        }
        match self.before_retry.as_ref().filter(|hook| hook.value.awaits()) {
            Some(hook) if self.is_inherited(&hook.key) => errors.at(function, "the default `before_retry` awaits, which sync code cannot; give this function a hook of its own, or add `before_retry = None`"),
            Some(hook) => errors.at(hook, "this `before_retry` awaits, which sync code cannot; make the retried code async, or the hook sync"),
            None => {}
        }
    }

    /// A function may set tighter limits than its block's list needs, which is then its own choice.
    fn check_delays_are_used(&self, errors: &mut Errors) {
        let Some(backoff) = &self.backoff else { return };
        let Some(delays) = backoff.value.literal_delays() else { return };
        let counts = |key: &proc_macro2::Ident| self.is_inherited(key) || !self.is_inherited(&backoff.key);
        let (max_attempts, timeout) = (&self.plain.max_attempts, &self.plain.timeout);
        let attempts = given(max_attempts.as_ref().filter(|written| counts(&written.key))).known();
        // Jitter can shorten the delays.
        let limit =
            given(timeout.as_ref().filter(|written| counts(&written.key) && backoff.value.jitter.is_none())).known();
        report(errors, backoff, &[("max_attempts", max_attempts), ("timeout", timeout)], |problems| {
            problems.unused_delays(&delays, attempts, limit);
        });
    }

    /// Checks each option by itself.
    pub(super) fn check_values(&self, errors: &mut Errors) {
        report(errors, &TokenStream::new(), &self.plain.sources(), |problems| self.plain.check(problems));
        if let Some(backoff) = &self.backoff {
            check_backoff(backoff, errors);
        }
        if let Some(written @ Written { value: Breaker::Own(settings), .. }) = &self.circuit_breaker {
            check_breaker(written, settings, errors);
        }
        if let Some(idempotent) = &self.idempotent {
            check_idempotent(idempotent, errors);
        }
        if let Some(stateful) = &self.stateful {
            check_stateful(stateful, errors);
        }
    }

    fn check_hedge(&self, written: &Written<Hedge>, is_async: bool, errors: &mut Errors) {
        let Hedge { max, extra_load, after: _ } = &written.value;
        if !is_async {
            errors.at(
                written,
                "`hedge` runs attempts side by side, which sync code cannot; make it async, or remove `hedge`",
            );
        }
        if given(self.plain.max_attempts.as_ref()) == Given::Known(1) {
            errors.at(&self.plain.max_attempts, "each hedge counts toward `max_attempts`, so 1 leaves room for none; write 2 or more, or remove `hedge`");
        }
        report(errors, written, &[("max", max), ("extra_load", extra_load)], |problems| {
            problems.hedge(given(max.as_ref()), given(extra_load.as_ref()));
        });
    }

    fn check_transaction(&self, is_async: bool, errors: &mut Errors) {
        let Some((idempotent, transaction)) = self.idempotent.as_ref().zip(self.transaction()) else { return };
        let Idempotent { store, lease, unreadable, .. } = &idempotent.value;
        if !is_async {
            errors.at(
                transaction,
                "`transaction` awaits its store, which sync code cannot; make it async, or remove `transaction`",
            );
        }
        if store.is_none() && unreadable.is_empty() {
            errors.at(transaction, "the default store is in memory, and has no transactions; add `store = self.store`, such as a `SqlStore`");
        }
        if let Some(lease) = lease {
            errors.at(lease, "under `transaction` a key is free as soon as its transaction ends, so there is no lease; remove `lease`");
        }
    }

    /// A template may say it, which is checked when the call begins.
    fn check_effect_is_stated(&self, errors: &mut Errors) {
        let transaction = self.transaction().or(self.job_transaction());
        let is_stated = self.in_doubt.is_some() || transaction.is_some() || self.repeatable().is_some();
        let durable = self.durable.as_ref().filter(|option| option.value.unreadable.is_empty());
        if let Some(durable) = durable.filter(|_| !is_stated && self.template.is_none()) {
            errors.at(&durable.key, JOB_EFFECT_NOT_STATED);
        }
        let unstated = |option: &&Written<Idempotent>| option.value.unreadable.is_empty() && self.template.is_none();
        if let Some(idempotent) = self.idempotent.as_ref().filter(unstated).filter(|_| !is_stated) {
            errors.at(&idempotent.key, EFFECT_NOT_STATED);
        }
    }

    /// Refuses `[]` and `[.., M]` where there is no list to take back or to add to.
    fn check_inheriting_lists(&self, errors: &mut Errors) {
        if self.is_in_block || self.template.is_some() {
            return;
        }
        let matchers = [&self.include, &self.exclude, &self.not_recoverable, &self.in_doubt, &self.trip_on];
        // An empty `in_doubt` still covers the attempts that are cut off.
        for list in matchers.into_iter().flatten().filter(|list| list.value.is_empty() && list.key != "in_doubt") {
            errors.at(list, format!("an empty list matches nothing; list some errors, or remove `{}`", list.key));
        }
        let dots = matchers.into_iter().flatten().map(|list| list.value.dots);
        for dots in dots.chain(self.listeners.iter().map(|list| list.value.dots)).flatten() {
            errors.at(
                dots,
                "`..` stands for the list of a `template` or of `#[enable_retry(..)]`, and there is neither; remove it",
            );
        }
    }

    fn check_lists(&self, errors: &mut Errors) {
        for list in [&self.include, &self.exclude, &self.not_recoverable, &self.trip_on].into_iter().flatten() {
            for negated in list.value.items.iter().filter(|matcher| matches!(matcher, Matcher::Not { .. })) {
                errors.at(
                    negated,
                    format!("`not(..)` is only for `in_doubt`; list the errors that `{}` is for", list.key),
                );
            }
        }
        if let (Some(include), Some(exclude)) = (&self.include, &self.exclude) {
            // A function can exclude one of the errors that its block includes. The tie goes to `exclude`.
            let narrows_default = self.is_inherited(&include.key) && !self.is_inherited(&exclude.key);
            let is_included =
                |matcher: &&_| include.value.items.iter().any(|other| spelling(other) == spelling(matcher));
            for twice in exclude.value.items.iter().filter(is_included).filter(|_| !narrows_default) {
                errors.at(
                    twice,
                    format!("`{}` is in both `{}` and `exclude`; remove it from one", spelling(twice), include.key),
                );
            }
        }
        if let (Some(keep), Some(clone)) = (&self.keep, &self.clone) {
            for twice in clone.value.iter().filter(|name| keep.value.iter().any(|other| other.0 == name.0)) {
                errors.at(&twice.0, format!("`{}` is in both `keep` and `clone`; remove it from one", twice.0));
            }
        }
    }

    fn check_conflicts(&self, errors: &mut Errors) {
        let key_named = |name: &str| match name {
            "transaction" => key(self.transaction().or(self.job_transaction())),
            "repeatable" => key(self.repeatable()),
            "recover" => key(self.recover.as_ref().filter(|list| !list.value.is_empty())),
            _ => self.keys.iter().find(|key| *key == name),
        };
        for conflict @ Conflict { option, beside, .. } in conflicts(|name| key_named(name).is_some()) {
            let is_default = |name| key_named(name).is_some_and(|key| self.is_inherited(key)) && Self::can_unset(name);
            if let Some((default, own)) =
                [(option, beside), (beside, option)].into_iter().find(|(name, _)| is_default(name))
            {
                let message =
                    format!("{}; add `{default} = None` to take back the block's default", conflict.problem());
                errors.at(key_named(own), message);
            } else {
                errors.at(key_named(option), conflict.message());
            }
        }
    }

    /// Refuses each option that can have no effect without another.
    fn check_useless_options(&self, has_paired_recovery: bool, errors: &mut Errors) {
        let inherits = self.template.is_some();
        let has_hint = self.retry_after.is_some() || self.retry_after_ok.is_some();
        let has_recovery = has_paired_recovery || self.recover.as_ref().is_some_and(|list| !list.value.is_empty());
        let needs = [
            (
                key(self.retry_after_ok.as_ref()),
                self.until.is_some(),
                "reads a value that `until` has rejected; add `until = |value| ..`",
            ),
            (
                key(self.accept_last.as_ref()),
                self.until.is_some(),
                "is about a value that `until` has rejected; add `until = |value| ..`",
            ),
            (
                key(self.reconnect.as_ref()),
                self.resume.is_some(),
                "opens a stream again when it ends; add `resume = |event| after = event.id`",
            ),
            (
                key(self.plain.max_retry_after.as_ref()),
                has_hint || inherits,
                "limits the hints of `retry_after`; add `retry_after = |error| ..`",
            ),
            (
                key(self.not_recoverable.as_ref()),
                has_recovery,
                "keeps errors from recovery, and this function has none; add `recover = ..`",
            ),
            (
                key(self.map_error.as_ref()),
                self.runtime_error_source().is_some() || inherits,
                "converts a `RetryError`, which no option here can make; add `circuit_breaker`, `throttle`, `attempt_timeout`, `until`, `stateful` or `idempotent`",
            ),
            (
                key(self.trip_on.as_ref()),
                self.circuit_breaker.is_some() || inherits,
                "says which errors count against a breaker; add `circuit_breaker(..)`",
            ),
        ];
        for (option, is_met, advice) in needs {
            // A default need not serve every function.
            if let Some(option) = option.filter(|option| !is_met && !self.is_inherited(option)) {
                errors.at(option, format!("`{option}` {advice}, or remove it"));
            }
        }
    }
}

fn check_backoff(written: &Written<Backoff>, errors: &mut Errors) {
    let Backoff { delay, max_delay, multiplier, random, jitter, reset_after, growth, delays, policy: _, unreadable } =
        &written.value;
    let values = BackoffValues {
        delay: value(delay, "delay", unreadable),
        max_delay: value(max_delay, "max_delay", unreadable),
        multiplier: value(multiplier, "multiplier", unreadable),
        random: value(random, "random", unreadable),
        jitter: match value(jitter, "jitter", unreadable) {
            Given::Unset => Given::Unset,
            Given::Expression => Given::Expression,
            Given::Known(Jitter::Full | Jitter::Equal) => Given::Known(JitterKind::FullOrEqual),
            Given::Known(Jitter::Fraction(share)) => Given::Known(JitterKind::Fraction(share)),
            Given::Known(Jitter::Decorrelated) => Given::Known(JitterKind::Decorrelated),
        },
        reset_after: value(reset_after, "reset_after", unreadable),
        growth: if value(growth, "growth", unreadable).is_set() { Given::Known(()) } else { Given::Unset },
        delays: match delays.as_ref().map(|written| &written.value) {
            None => Given::Unset,
            Some(Value::Literal(waits)) => Given::Known(waits.len()),
            Some(Value::Expression(_)) => Given::Expression,
        },
    };
    let options: &[(_, &dyn ToTokens)] = &[
        ("delay", delay),
        ("max_delay", max_delay),
        ("multiplier", multiplier),
        ("random", random),
        ("jitter", jitter),
        ("reset_after", reset_after),
        ("growth", growth),
        ("delays", delays),
    ];
    report(errors, written, options, |problems| problems.backoff(values));
}

fn check_breaker(written: &Written<Breaker>, settings: &BreakerSettings, errors: &mut Errors) {
    let BreakerSettings {
        failures,
        failure_rate,
        min_calls,
        open_timeout,
        reset_timeout,
        per,
        capacity,
        block: _,
        unreadable,
    } = settings;
    if capacity.is_some() && per.is_none() && unreadable.is_empty() {
        errors.at(capacity, "`capacity` limits the breakers of `per`; add `per = host`, or remove it");
    }
    let values = BreakerValues {
        failures: value(failures, "failures", unreadable),
        failure_rate: value(failure_rate, "failure_rate", unreadable),
        min_calls: value(min_calls, "min_calls", unreadable),
        open_timeout: value(open_timeout, "open_timeout", unreadable),
        reset_timeout: value(reset_timeout, "reset_timeout", unreadable),
        capacity: value(capacity, "capacity", unreadable),
    };
    let options: &[(_, &dyn ToTokens)] = &[
        ("failures", failures),
        ("failure_rate", failure_rate),
        ("min_calls", min_calls),
        ("open_timeout", open_timeout),
        ("reset_timeout", reset_timeout),
        ("capacity", capacity),
    ];
    report(errors, written, options, |problems| problems.breaker(values));
}

fn check_stateful(written: &Written<Stateful>, errors: &mut Errors) {
    let Stateful { key, capacity, unreadable, per: _ } = &written.value;
    if key.is_none() && unreadable.is_empty() {
        errors.at(written, "`stateful` counts attempts by key; write `stateful(key = message.id)`");
    }
    report(errors, written, &[("capacity", capacity)], |problems| {
        problems.stateful_capacity("capacity", given(capacity.as_ref()));
    });
}

fn check_idempotent(written: &Written<Idempotent>, errors: &mut Errors) {
    let Idempotent { key, store, name, ttl, lease, unreadable, .. } = &written.value;
    if key.is_none() && unreadable.is_empty() {
        errors.at(written, "`idempotent` needs a key; write `idempotent(key = order.id)`");
    }
    let name_value = value(name, "name", unreadable);
    if let (Some(store), Given::Unset) = (store, &name_value) {
        errors.at(
            store,
            "`store` needs a `name`, so that renaming the function forgets no key; add `name = \"payment\"`",
        );
    }
    let known_name = if let Given::Known(name) = &name_value { Some(name.as_str()) } else { None };
    report(errors, written, &[("name", name), ("ttl", ttl), ("lease", lease)], |problems| {
        problems.idempotency(known_name, given(ttl.as_ref()), given(lease.as_ref()));
    });
}
