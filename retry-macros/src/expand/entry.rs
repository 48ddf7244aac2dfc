//! What happens on entry: each option is read once, and becomes a layer of the call's plan.
//!
//! The layers are declared in the runtime's `call/options.rs`, which also says what state each one needs.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};

use super::{
    expansion::{Expansion, Retried},
    plan::Plan,
    values::{Evaluated, borrowed_key},
};
use crate::{
    options::{Backoff, Options, Value, Written, given},
    rules::DEFAULT_ATTEMPTS,
    tokens::{error_span, local},
};

impl Expansion<'_> {
    /// Declares the local `call`. Also returns whether it is a `BareCall`: a literal base, with no layer or hook.
    pub(super) fn enter(&self) -> (TokenStream, bool) {
        let (rt, call, mut plan) = (self.runtime, local("call"), Plan::default());
        self.read_template(&mut plan);
        self.add_shared(&mut plan);
        self.add_idempotent(&mut plan);
        self.add_schedule(&mut plan);
        self.add_limits(&mut plan);
        self.add_stateful(&mut plan);
        self.add_hedge(&mut plan);
        self.add_recovery(&mut plan);
        self.add_unset(&mut plan);

        let (setup, (new_call, is_bare)) = (&plan.setup, self.new_call(&plan));
        let reader = self.reads_expressions.get().then(|| {
            let expressions = local("expressions");
            quote!(let #expressions = #rt::Expressions(|| ());)
        });
        let typing = self.options.template.as_ref().map(|_| {
            let result_type = self.result_type_token();
            let warning = self
                .options
                .hedge
                .is_none()
                .then(|| quote!((&#call).pass_hedge_by("it has no `hedge(..)` of its own");));
            quote!(#rt::gives(&#call, #result_type); #warning)
        });
        (quote!(#reader #setup let mut #call = #new_call; #typing), is_bare)
    }

    /// A value with no size whose type names the result's. A block's has what has been inferred of that too.
    fn result_type_token(&self) -> TokenStream {
        let (rt, result_type, expected) = (self.runtime, self.result, local("expected"));
        match self.retried {
            Retried::Function { .. } => quote!(#rt::token_of::<#result_type>()),
            Retried::Block { .. } => quote!(#expected),
        }
    }

    /// Declares the local `settings`, which are those of the template that `template = ..` names.
    fn read_template(&self, plan: &mut Plan) {
        let Some(template) = &self.options.template else { return };
        let (rt, public) = (self.runtime, self.runtime.public());
        let handle = self.handle(&mut plan.setup, template, &quote!(#public::RetryTemplate<_>));
        plan.bind("settings", &quote!(#rt::settings_of(#handle)));
    }

    /// The expression that makes the call, and whether that is a `BareCall`.
    fn new_call(&self, plan: &Plan) -> (TokenStream, bool) {
        let (rt, blocking) = (self.runtime, !self.is_async);
        let base = if self.options.template.is_some() {
            let settings = local("settings");
            quote!(#rt::template_plan(&#settings, || ()))
        } else {
            let (attempts, default) = (self.attempts_in_base().unwrap_or(DEFAULT_ATTEMPTS), Backoff::default());
            let backoff = self.backoff_in_base().unwrap_or(&default);
            let closure = || {
                let backoff = self.backoff(backoff);
                quote!(|| #backoff)
            };
            if !plan.has_layers() && self.options.before_retry.is_none() {
                let backoff = self.unlabelled_backoff(backoff).unwrap_or_else(closure);
                let new = if blocking { quote!(bare_sync_call) } else { quote!(bare_async_call) };
                return (quote!(#rt::#new::<#attempts, _>(#backoff)), true);
            }
            let backoff = closure();
            quote!(#rt::LiteralPlan::<#attempts, _>(#backoff))
        };
        let plan = plan.around(base, rt);
        (quote!(#rt::Call::<_, _, _, _, #blocking>::new(#plan)), false)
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
            let backoff = if let Some(policy) = &written.policy {
                self.backoff_policy(plan, policy)
            } else {
                let backoff = plan.bind("backoff", &self.backoff(written));
                quote!(&#backoff)
            };
            if written.reset_after.is_some() || written.policy.is_some() {
                let rt = self.runtime;
                plan.add("WithOptionalResetAfter", quote!(#rt::resets(#backoff)));
            }
            plan.add("WithBackoff", backoff);
        }
    }

    /// Adds the options that are a plain value.
    fn add_limits(&self, plan: &mut Plan) {
        // Every option is named here, so that a new one does not compile until it has a place in the expansion.
        #[rustfmt::skip]
        let Options {
            timeout, attempt_timeout, max_retry_after, context, guard_nested,
            // These are added by this file's other functions, by `shared.rs` and by `hedging.rs`.
            template: _, max_attempts: _, backoff: _, stateful: _, idempotent: _, hedge: _,
            label: _, circuit_breaker: _, budget: _, stop: _, listeners: _, sleeper: _,
            // These are evaluated for each attempt, in `assessment.rs`, `attempts.rs` and `arguments.rs`.
            include: _, exclude: _, when: _, until: _, retry_after: _, retry_after_ok: _, map_error: _, keep: _, clone: _,
            in_doubt: _, trip_on: _,
            // These are for `recovery.rs` and `hooks.rs`, or for the macro itself.
            recover: _, not_recoverable: _, before_retry: _, on_give_up: _,
            runtime: _, unreadable: _, keys: _, unset: _, inherited: _, is_in_block: _, is_refused_by_block: _,
        } = self.options;

        let durations = [
            ("Timeout", timeout, true),
            ("AttemptTimeout", attempt_timeout, true),
            ("MaxRetryAfter", max_retry_after, false),
        ];
        for (layer, written, is_positive) in durations {
            let Some(written) = written else { continue };
            match self.duration(written, is_positive) {
                Evaluated::Always(time) => plan.add_evaluated(&format!("With{layer}"), &written.key, &time),
                Evaluated::Optional(time) => plan.add_evaluated(&format!("WithOptional{layer}"), &written.key, &time),
            }
        }
        let rt = self.runtime;
        match guard_nested.as_ref().map(|written| &written.value) {
            Some(Value::Literal(true)) => plan.add("WithGuard", quote!(())),
            Some(Value::Literal(false)) if self.options.template.is_some() => {
                plan.add("WithOptionalGuard", quote!(#rt::None));
            }
            Some(Value::Expression(is_on)) => {
                let is_on = plan.bind("guard_nested", &quote!(<::core::primitive::bool>::then_some(#is_on, ())));
                plan.add("WithOptionalGuard", quote!(#is_on));
            }
            Some(Value::Literal(false)) | None => {}
        }
        // Recovery learns from the context that an error is in doubt.
        let recovers_from_doubt = self.options.in_doubt.is_some() && !self.handlers.is_empty();
        if context.is_some() || self.hooks_take_context() || recovers_from_doubt {
            plan.add("WithContext", quote!(()));
        }
    }

    /// Takes back each of the template's options that is `None` here.
    fn add_unset(&self, plan: &mut Plan) {
        let layers = [
            ("timeout", "WithOptionalTimeout"),
            ("attempt_timeout", "WithOptionalAttemptTimeout"),
            ("max_retry_after", "WithOptionalMaxRetryAfter"),
            ("circuit_breaker", "WithOptionalBreaker"),
            ("budget", "WithOptionalBudget"),
            ("stop", "WithOptionalStop"),
        ];
        let rt = self.runtime;
        for (_, layer) in layers.into_iter().filter(|(option, _)| self.options.unsets_in_template(option)) {
            plan.add(layer, quote!(#rt::None));
        }
    }

    fn add_idempotent(&self, plan: &mut Plan) {
        let Some(option) = &self.options.idempotent else { return };
        let request = plan.bind("request", &self.request(&option.value));
        let (span, rt, result_type) =
            (error_span(&option.key), self.runtime.at(error_span(&option.key)), self.result_type_token());
        let idempotent = quote_spanned!(span=> #rt::idempotent(&#request, #result_type));
        match option.value.store.as_ref().filter(|_| option.value.transaction.is_some()) {
            Some(store) => self.add_transaction(plan, &store.value, &idempotent),
            None => plan.add("WithIdempotent", idempotent),
        }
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
