//! What happens on entry: each option is read once, and becomes a layer of the call's plan.
//!
//! The layers are declared in the runtime's `call/options.rs`, which also says what state each one needs.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};

use super::{
    expansion::Expansion,
    plan::{Base, Plan},
    values::borrowed_key,
};
use crate::{
    options::{Backoff, Options, Written, given},
    rules::DEFAULT_ATTEMPTS,
    tokens::{error_span, local},
};

impl Expansion<'_> {
    /// Declares the local `call`. Also returns whether it is a `BareCall`: a literal base, with no layer or recovery.
    pub(super) fn enter(&self) -> (TokenStream, bool) {
        let (rt, call, expressions) = (self.runtime, local("call"), local("expressions"));
        let mut plan = self.base();
        self.add_shared(&mut plan);
        self.add_idempotent(&mut plan);
        self.add_schedule(&mut plan);
        self.add_limits(&mut plan);
        self.add_stateful(&mut plan);

        let (setup, blocking) = (&plan.setup, !self.is_async);
        let (new_call, is_bare) = match &plan.base {
            Base::Literal { attempts, backoff } if !plan.has_layers() && self.handlers.is_empty() => {
                (quote!(#rt::BareCall::<#attempts, #blocking, _>::new(|| #backoff)), true)
            }
            Base::Literal { .. } | Base::Template(_) => {
                let plan = plan.expression(rt);
                (quote!(#rt::Call::<_, _, _, _, #blocking>::new(#plan)), false)
            }
        };
        let reader = self.reads_expressions.get().then(|| quote!(let #expressions = #rt::Expressions(|| ());));
        (quote!(#reader #setup let mut #call = #new_call;), is_bare)
    }

    fn base(&self) -> Plan {
        let (public, mut setup) = (self.runtime.public(), TokenStream::new());
        let base = match &self.options.template {
            Some(template) => Base::Template(self.handle(&mut setup, template, &quote!(#public::RetryTemplate<_>))),
            None => Base::Literal {
                attempts: self.attempts_in_base().unwrap_or(DEFAULT_ATTEMPTS),
                backoff: self.backoff(self.backoff_in_base().unwrap_or(&Backoff::default())),
            },
        };
        Plan::new(setup, base)
    }

    /// `max_attempts`, if a literal base can hold it.
    fn attempts_in_base(&self) -> Option<u32> {
        given(self.options.max_attempts.as_ref()).or(DEFAULT_ATTEMPTS).filter(|_| self.options.template.is_none())
    }

    /// The backoff, if a literal base can hold it.
    fn backoff_in_base(&self) -> Option<&Backoff> {
        let backoff = &self.options.backoff.as_ref()?.value;
        (backoff.depends_only_on_attempt() && self.options.template.is_none()).then_some(backoff)
    }

    /// Adds the `max_attempts` and the backoff that the base cannot hold.
    fn add_schedule(&self, plan: &mut Plan) {
        if let (Some(written), None) = (&self.options.max_attempts, self.attempts_in_base()) {
            plan.add_evaluated("WithMaxAttempts", &written.key, &self.count(written));
        }
        if let (Some(Written { value: written, .. }), None) = (&self.options.backoff, self.backoff_in_base()) {
            let backoff = plan.bind("backoff", &self.backoff(written));
            plan.add("WithBackoff", quote!(&#backoff));
            if written.reset_after.is_some() {
                plan.add("WithResetAfter", quote!(()));
            }
        }
    }

    /// Adds the options that are a plain value.
    fn add_limits(&self, plan: &mut Plan) {
        // Every option is named here, so that a new one does not compile until it has a place in the expansion.
        #[rustfmt::skip]
        let Options {
            timeout, attempt_timeout, max_retry_after, context,
            // These are added by this file's other functions, and by `shared.rs`.
            template: _, max_attempts: _, backoff: _, stateful: _, idempotent: _,
            label: _, circuit_breaker: _, budget: _, stop: _, listeners: _, sleeper: _,
            // These are evaluated for each attempt, in `attempts.rs` and `arguments.rs`.
            include: _, exclude: _, when: _, until: _, retry_after: _, retry_after_ok: _, map_error: _, keep: _, clone: _,
            // These are for `recovery.rs`, or for the macro itself.
            recover: _, not_recoverable: _, runtime: _, unreadable: _, keys: _,
        } = self.options;

        if let Some(written) = timeout {
            plan.add_evaluated("WithTimeout", &written.key, &self.positive_duration(written));
        }
        if let Some(written) = attempt_timeout {
            plan.add_evaluated("WithAttemptTimeout", &written.key, &self.positive_duration(written));
        }
        if let Some(written) = max_retry_after {
            plan.add_evaluated("WithMaxRetryAfter", &written.key, &self.duration(written));
        }
        if context.is_some() {
            plan.add("WithContext", quote!(()));
        }
    }

    fn add_idempotent(&self, plan: &mut Plan) {
        let Some(option) = &self.options.idempotent else { return };
        let request = plan.bind("request", &self.request(&option.value));
        let (span, rt, result_type) = (error_span(&option.key), self.runtime.at(error_span(&option.key)), self.result);
        plan.add("WithIdempotent", quote_spanned!(span=> #rt::idempotent(&#request, #rt::PhantomData::<#result_type>)));
    }

    fn add_stateful(&self, plan: &mut Plan) {
        let Some(Written { value: option, .. }) = &self.options.stateful else { return };
        let Some(key) = &option.key else { return };
        if let Some(written) = &option.capacity {
            plan.add_evaluated("WithStatefulCapacity", &written.key, &self.count(written));
        }
        let (rt, key) = (self.runtime, borrowed_key(&key.value));
        let table = self.per_function(&quote!(#rt::StatefulTable), &quote!(#rt::Default::default));
        let key = plan.bind("key", &quote!(#table.key(#key)));
        plan.add("WithStateful", quote!(&#key));
    }
}
