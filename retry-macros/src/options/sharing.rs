//! State that all calls of a function share, and that must not depend on which of them came first.

use proc_macro2::Ident;
use syn::{
    Expr, ExprCall, parse_quote,
    visit::{self, Visit},
};

use super::{
    entries::Written,
    nested::Breaker,
    retryable::Options,
    value::{Setting, Value},
};
use crate::{
    errors::Errors,
    function::usage::Usage,
    tokens::{idents, spelling},
};

impl Options {
    /// Refuses a breaker or a count that instances would share unasked, and numbers that only the first call would read.
    pub(crate) fn check_shared_state(&self, has_self: bool, errors: &mut Errors) {
        if let Some(Written { key, value: Breaker::Own(settings), .. }) = &self.circuit_breaker {
            if has_self && settings.per.is_none() && settings.unreadable.is_empty() {
                errors.at(key, "all instances would share this breaker; add `per = self.host` for one each, or `per = ()` to share it");
            }
        }
        if let Some(Written { key, value: stateful, .. }) = &self.stateful {
            if has_self && stateful.per.is_none() && stateful.unreadable.is_empty() {
                errors.at(key, "all instances would share these counts; add `per = self.queue` to keep them apart, or `per = ()` to share them");
            }
        }
        for (key, number) in self.numbers_read_once() {
            if uses_a_variable(number) {
                errors.at(number, format!("only the first call would read this `{key}`, for all the others; write a constant, or put a `CircuitBreaker` or a template with a `Hedge` in `self`"));
            }
        }
    }

    /// Each expression in `circuit_breaker(..)` and `hedge(..)`, with its key.
    fn numbers_read_once(&self) -> Vec<(&Ident, &Expr)> {
        let mut all = Vec::new();
        if let Some(Written { value: Breaker::Own(own), .. }) = &self.circuit_breaker {
            all.extend([&own.failures, &own.min_calls, &own.capacity].map(expression));
            all.extend([expression(&own.failure_rate), expression(&own.open_timeout), expression(&own.reset_timeout)]);
        }
        if let Some(Written { value: hedge, .. }) = &self.hedge {
            all.extend([expression(&hedge.after), expression(&hedge.max), expression(&hedge.extra_load)]);
        }
        all.into_iter().flatten().collect()
    }
}

/// A name from outside that starts in lower case is taken for `self`, an argument or a local, unless it is called.
fn uses_a_variable(number: &Expr) -> bool {
    struct Called(Vec<String>);
    impl Visit<'_> for Called {
        fn visit_expr_call(&mut self, call: &ExprCall) {
            self.0.push(spelling(&call.func));
            visit::visit_expr_call(self, call);
        }
    }
    let (usage, mut called) = (Usage::of(&mut parse_quote!({ #number })), Called(Vec::new()));
    called.visit_expr(number);
    idents(number).any(|name| {
        let text = name.to_string();
        usage.mentions(&name) && !text.starts_with(char::is_uppercase) && !called.0.contains(&text)
    })
}

fn expression<T>(setting: &Setting<T>) -> Option<(&Ident, &Expr)> {
    match setting {
        Some(Written { key, value: Value::Expression(number), .. }) => Some((key, number)),
        _ => None,
    }
}
