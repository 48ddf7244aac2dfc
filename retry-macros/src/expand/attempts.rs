//! The loop. It speaks the protocol of the runtime's `Call`, which makes every decision.
//!
//! Each receiver is borrowed in writing, as in `(&mut call).begin()`. Otherwise a blanket trait in the user's scope with
//! a method of the same name could be found first.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{Block, Lifetime};

use super::{
    arguments::AttemptCode,
    expansion::{Expansion, Retried},
};
use crate::{
    function::types,
    options::Written,
    tokens::{error_span, local, local_at},
};

impl Expansion<'_> {
    /// The loop, with the claim of its key before it and the save after it if it has one.
    pub(super) fn attempts(&self, body: &Block) -> TokenStream {
        let [call, idempotent, answer, result, error] = ["call", "idempotent", "answer", "result", "error"].map(local);
        let (rt, mut attempts) = (self.runtime, self.retry_loop(body));
        if self.options.not_ready_source().is_some() {
            let converted = self.convert(&error);
            attempts = quote!({
                let #result = #attempts;
                match (&mut #call).not_ready() {
                    #rt::Some(#error) => #rt::Err(#converted),
                    #rt::None => #result,
                }
            });
        }
        if self.holds_claim() {
            let label = Lifetime::new("'__retry_claim", Span::mixed_site());
            let [claim, save] = [quote!(#rt::claim(&mut #call, #idempotent)), quote!(#rt::save(&mut #call))]
                .map(|step| if self.is_async { quote!(#step.await) } else { quote!(#rt::poll_once(#step)) });
            let converted = self.convert(&error);
            attempts = quote!(#label: {
                if let #rt::Some(#answer) = #claim {
                    break #label match #answer {
                        #rt::Ok(#answer) => #rt::Ok(#answer),
                        #rt::Err(#error) => #rt::Err(#converted),
                    };
                }
                let #result = #attempts;
                #save;
                #result
            });
        } else if self.options.transaction().is_some() {
            let transactional = local("transactional");
            attempts = quote!({ let #result = #attempts; (&#transactional).save_doubt().await; #result });
        }
        if self.options.durable.is_some() {
            let (turn, before, after) =
                (self.first_turn(), self.before_job_attempt(), Self::after_job_attempt(&attempts));
            attempts = quote!({ #turn #before #after });
        }
        self.cast("from_result", attempts)
    }

    fn holds_claim(&self) -> bool {
        self.options.idempotent.is_some() && self.options.transaction().is_none()
    }

    /// The attempt and its outcome have a block of their own, so that a future has no room for them while it waits.
    fn retry_loop(&self, body: &Block) -> TokenStream {
        let [call, attempt, idempotent, outcome, verdict, error, delay, kept, retry, hook, formatter] = [
            "call",
            "attempt",
            "idempotent",
            "outcome",
            "verdict",
            "error",
            "delay",
            "kept",
            "retry",
            "hook",
            "formatter",
        ]
        .map(local);
        let (rt, options, call_label) = (self.runtime, self.options, call_label());
        let (round, run) = if options.hedge.is_some() {
            (Some(self.declare_round(body)), self.run_round())
        } else {
            (None, self.run(body))
        };
        let keep_result = self.holds_claim().then(|| quote!((&mut #call).keep_result(#idempotent.codec, &#outcome);));
        let judge = self.verdict();
        let make_attempt = quote!(#run #keep_result let #verdict = #judge;);
        let finish = quote!((&mut #call).finish(#attempt, #verdict));

        // Only a call that can end after a wait keeps its outcome through that, which must then be `Send`.
        let keeps = options.stop.is_some()
            || options.throttle.is_some()
            || options.stateful.is_some()
            || options.template.is_some()
            || options.durable.is_some()
            || self.holds_claim();
        let go_on = |outcome: TokenStream| {
            if keeps { quote!((#delay, (&#call).keep(#delay, #outcome))) } else { quote!(#delay) }
        };
        let (waiting, with_outcome) =
            (if keeps { quote!((#delay, #kept)) } else { quote!(#delay) }, go_on(quote!(#outcome)));
        let decide = if let Some((has_hook, before_retry)) = self.before_retry() {
            let (label, format) = (Lifetime::new("'__retry_attempt", Span::mixed_site()), self.formatter());
            let (with_error, error_if_kept) =
                (go_on(quote!(#rt::Err(#error))), if keeps { quote!(#error) } else { quote!(_) });
            let outcome_if_kept = if keeps { quote!(#outcome) } else { quote!(_) };
            quote!(#label: {
                let #retry = {
                    #make_attempt
                    let #formatter = #format;
                    match (#finish, #outcome) {
                        (#rt::Decision::Stop, #outcome) => break #call_label #outcome,
                        (#rt::Decision::Retry(#delay), #rt::Err(#error)) if #has_hook #delay.leads_to_retry() => {
                            #rt::DecidedRetry::new(#delay, #error, #formatter)
                        }
                        (#rt::Decision::Retry(#delay), #outcome_if_kept) => break #label #with_outcome,
                    }
                };
                let #hook = #before_retry;
                match #rt::DecidedRetry::resume(#retry, &mut #call, #hook) {
                    #rt::Ok((#delay, #error_if_kept)) => #with_error,
                    #rt::Err(#error) => break #call_label #rt::Err(#error),
                }
            })
        } else {
            quote!({
                #make_attempt
                match #finish {
                    #rt::Decision::Retry(#delay) => #with_outcome,
                    #rt::Decision::Stop => break #call_label #outcome,
                }
            })
        };

        let pause = self.wait_out(&quote!((&mut #call).wait(#delay)));
        let first_turn = self.first_turn().filter(|_| options.durable.is_none());
        let may_end = keeps.then(
            || quote!(if let #rt::Some(#outcome) = (&mut #call).ends_with(#kept) { break #call_label #outcome; }),
        );
        let attempts = quote!(#call_label: loop { let #waiting = #decide; #pause #may_end });
        let attempts = if let Some(round) = round { self.in_round(&round, &attempts) } else { attempts };
        if first_turn.is_some() { quote!({ #first_turn #attempts }) } else { attempts }
    }

    /// The statement that waits at the throttle before the first attempt, if there may be one.
    fn first_turn(&self) -> Option<TokenStream> {
        let (call, options) = (local("call"), self.options);
        let may_have_throttle = options.throttle.is_some() || options.takes_from_template("throttle");
        may_have_throttle.then(|| self.wait_out(&quote!((&mut #call).wait_for_turn())))
    }

    /// The statement that waits until a `Pause` is over.
    fn wait_out(&self, pause: &TokenStream) -> TokenStream {
        let sleeper = local("sleeper");
        match (self.is_async, self.options.sleeper.is_some()) {
            (true, false) => quote!(#pause.await;),
            (true, true) => quote!((&#sleeper).wait(#pause).await;),
            (false, false) => quote!(let _ = #pause;),
            (false, true) => quote!((&#sleeper).block(#pause);),
        }
    }

    /// The value of `admitted`, which is an attempt or what came of it, unless that is the error which refuses the call.
    pub(super) fn unless_refused(&self, admitted: &TokenStream) -> TokenStream {
        let (rt, [attempt, error], call_label) = (self.runtime, ["attempt", "error"].map(local), call_label());
        let converted = self.convert(&error);
        quote! {
            match #admitted {
                #rt::Ok(#attempt) => #attempt,
                #rt::Err(#error) => break #call_label #rt::Err(#converted),
            }
        }
    }

    /// Passes `value` through a method of `IsResult`, whose error message explains an alias that is not a `Result`. A type
    /// that is named `Result` is taken at its word.
    pub(super) fn cast(&self, method: &str, value: TokenStream) -> TokenStream {
        if types::last_segment(self.result).is_some_and(|name| name.ident == "Result") {
            return value;
        }
        let (span, result_type) = (error_span(self.result), self.result);
        let (rt, method) = (self.runtime.at(span), Ident::new(method, span));
        quote_spanned!(span=> <#result_type as #rt::IsResult>::#method({ #value }))
    }

    /// The statements that begin an attempt and run the body under it. They declare the locals `attempt` and `outcome`.
    fn run(&self, body: &Block) -> TokenStream {
        let [call, attempt, context, outcome] = ["call", "attempt", "context", "outcome"].map(local);
        let (rt, options, result_type) = (self.runtime, self.options, self.result);
        let AttemptCode { before, block, around } = self.attempt_code(body);
        let begin = if options.runtime_error_source().is_some() || options.template.is_some() {
            self.unless_refused(&quote!((&mut #call).begin()))
        } else {
            quote!((&mut #call).begin_unrefused())
        };
        let make_context =
            options.context.as_ref().map(|_| quote!(let #context = (&mut #call).context_of(&mut #attempt);));
        let bind_context = self.bind_context();
        let run = if let Some(stream) = self.stream {
            let opening = self.opening(stream, &block);
            self.unless_timed_out(&quote!((&mut #attempt).run_with_deadline(#opening).await))
        } else if !self.is_async {
            let output = matches!(self.retried, Retried::Function { .. }).then(|| quote!(-> #result_type));
            self.cast("into_result", quote!((&mut #attempt).run(|| #output #block)))
        } else if let Some(name) = options.transaction().or(options.job_transaction()) {
            let [prepare, future] = match options.durable {
                Some(_) => {
                    let body = self.cast("into_result", quote!(async #block.await));
                    [TokenStream::new(), Self::in_job_transaction(name, &body)]
                }
                None => self.in_transaction(name, &block),
            };
            let error = local("error");
            let converted = self.convert(&error);
            quote!({
                #prepare
                let #outcome = (&mut #attempt).run_with_deadline(#future).await;
                match #outcome {
                    #rt::Ok(#rt::Ok(#outcome)) => #outcome,
                    #rt::Ok(#rt::Err(#error)) | #rt::Err(#error) => #rt::Err(#converted),
                }
            })
        } else if options.plain.attempt_timeout.is_some()
            || options.template.is_some()
            || options.repeatable().is_some()
            || options.stateful.is_some()
            || options.durable.is_some()
        {
            self.unless_timed_out(&quote!((&mut #attempt).run_with_deadline(async #block).await))
        } else {
            self.cast("into_result", quote!((&mut #attempt).run_async(async #block).await))
        };
        let run = if before.is_empty() && bind_context.is_none() {
            run
        } else {
            quote!({ #before #bind_context let #outcome = #run; #outcome })
        };
        let run = match around {
            Some([replace_self, restore_self]) => quote!({ #replace_self let #outcome = #run; #restore_self #outcome }),
            None => run,
        };
        let run = if self.stream.is_some() { self.read_items(&run) } else { run };
        quote!(let mut #attempt = #begin; #make_context let #outcome = #run;)
    }

    /// The outcome of an attempt, from what `run_with_deadline` has given.
    pub(super) fn unless_timed_out(&self, timed: &TokenStream) -> TokenStream {
        let (rt, [outcome, error]) = (self.runtime, ["outcome", "error"].map(local));
        let (finished, converted) = (self.cast("into_result", quote!(#outcome)), self.convert(&error));
        quote! {
            match #timed {
                #rt::Ok(#outcome) => #finished,
                #rt::Err(#error) => #rt::Err(#converted),
            }
        }
    }

    /// The statement that gives the body the local `context` under the user's name for it.
    pub(super) fn bind_context(&self) -> Option<TokenStream> {
        let (name, context) = (&self.options.context.as_ref()?.value, local("context"));
        let is_for_hook_alone = self.options.before_retry_uses(name) && !self.usage.mentions(name);
        (!is_for_hook_alone).then(|| quote!(let #name = &#context;))
    }

    /// Turns the `RetryError` in the local `error` into the function's own error.
    fn convert(&self, error: &Ident) -> TokenStream {
        let (rt, settings, options) = (self.runtime, local("settings"), self.options);
        let own = match (&options.map_error, options.runtime_error_source()) {
            (Some(Written { value: map, .. }), _) => return quote!(#rt::map_error(#error, #map)),
            (None, Some(option)) => {
                let (span, rt, unmapped) =
                    (error_span(option), rt.at(error_span(option)), local_at("unmapped", error_span(option)));
                quote_spanned!(span=> |#unmapped| #rt::from_retry_error(#unmapped))
            }
            (None, None) => quote!(#rt::missing_map_error),
        };
        if options.template.is_some() {
            quote!(#settings.map_error(#error).unwrap_or_else(#own))
        } else {
            quote!(#rt::map_error(#error, #own))
        }
    }
}

fn call_label() -> Lifetime {
    Lifetime::new("'__retry_call", Span::mixed_site())
}
