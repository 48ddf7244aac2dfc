//! The loop. It speaks the protocol of the runtime's `Call`, which makes every decision.
//!
//! Each receiver is borrowed in writing, as in `(&mut call).next()`. Otherwise a blanket trait in the user's scope with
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
    /// The loop of a `BareCall`. The outcome has a block of its own, so that a future has no room for it while it waits.
    pub(super) fn bare_attempts(&self, body: &Block) -> TokenStream {
        let [call, outcome, result, pause] = ["call", "outcome", "result", "pause"].map(local);
        let (rt, run, (assess, assessment)) = (self.runtime, self.run(body, true), self.assess(true));
        let report = self.cast("from_report", quote!((&mut #call).report_and_wait(#assessment, #outcome)));
        if self.is_async {
            quote!(loop {
                let #pause = {
                    #run
                    #assess
                    match #report {
                        #rt::BareReport::Wait(#pause) => #pause,
                        #rt::BareReport::Done(#result) => break #result,
                    }
                };
                #pause.await;
            })
        } else {
            quote!(loop { #run #assess if let #rt::BareReport::Done(#result) = #report { break #result; } })
        }
    }

    /// The loop of any other call. The attempt and its outcome have a block of their own, for the same reason.
    pub(super) fn attempts(&self, body: &Block) -> TokenStream {
        let [call, attempt, outcome, result, error, wait, retry, hook] =
            ["call", "attempt", "outcome", "result", "error", "wait", "retry", "hook"].map(local);
        let (rt, (assess, assessment)) = (self.runtime, self.assess(false));
        let (pause, sleeper) = (quote!((&mut #call).wait(#wait)), local("sleeper"));
        let pause = match (self.is_async, self.options.sleeper.is_some()) {
            (true, false) => quote!(#pause.await;),
            (true, true) => quote!((&#sleeper).wait(#pause).await;),
            (false, false) => quote!(let _ = #pause;),
            (false, true) => quote!((&#sleeper).block(#pause);),
        };

        let (call_label, attempt_label) =
            (Lifetime::new("'__retry_call", Span::mixed_site()), Lifetime::new("'__retry_attempt", Span::mixed_site()));
        let (mutability, converted) =
            ((self.is_wrapped() && self.options.hedge.is_none()).then(|| quote!(mut)), self.convert(&error));
        let admit = quote! {
            let #mutability #attempt = match (&mut #call).next() {
                #rt::Next::Attempt(#attempt) => #attempt,
                #rt::Next::Wait(#wait) => break #attempt_label #wait,
                #rt::Next::Done(#result) => break #call_label #result,
                #rt::Next::Refused(#error) => break #call_label #rt::Err(#converted),
            };
        };
        let (race, run) = if self.options.hedge.is_some() {
            (Some(self.declare_race(body)), self.run_race(&admit))
        } else {
            let run = self.run(body, false);
            (None, quote!(#admit #run))
        };
        let make_attempt = quote!(#run #assess);
        let done = quote!(Done(#result) => break #call_label #result);
        let report = if let Some(before_retry) = self.before_retry() {
            let has_own_hook = self.options.before_retry.is_some();
            quote! {
                let #retry = {
                    #make_attempt
                    match (&mut #call).report_before_hook(#attempt, #assessment, #outcome, #has_own_hook) {
                        #rt::HookedReport::Hook(#retry) => #retry,
                        #rt::HookedReport::Wait(#wait) => break #attempt_label #wait,
                        #rt::HookedReport::#done,
                    }
                };
                let #hook = #before_retry;
                match (&mut #call).resume(#retry, #hook)
            }
        } else {
            quote!(#make_attempt match (&mut #call).report(#attempt, #assessment, #outcome))
        };
        let attempts = quote! {
            #call_label: loop {
                let #wait = #attempt_label: {
                    #report {
                        #rt::Report::Wait(#wait) => #wait,
                        #rt::Report::#done,
                    }
                };
                #pause
            }
        };
        // The attempts that are still running are dropped before recovery.
        self.cast("from_result", if race.is_some() { quote!({ #race #attempts }) } else { attempts })
    }

    /// Passes `value` through a method of `IsResult`, whose error message explains an alias that is not a `Result`.
    ///
    /// A type that is named `Result` is taken at its word, which cuts the compile-time benchmark by 6%.
    fn cast(&self, method: &str, value: TokenStream) -> TokenStream {
        if types::last_segment(self.result).is_some_and(|name| name.ident == "Result") {
            return value;
        }
        let (span, result_type) = (error_span(self.result), self.result);
        let (rt, method) = (self.runtime.at(span), Ident::new(method, span));
        quote_spanned!(span=> <#result_type as #rt::IsResult>::#method({ #value }))
    }

    /// Whether an attempt can have a deadline or a frame. If this says no and the runtime's table says yes, the expansion
    /// does not compile.
    fn is_wrapped(&self) -> bool {
        self.options.attempt_timeout.is_some() || self.options.may_guard() || self.options.transaction().is_some()
    }

    /// The statements that run the body once, under the local `attempt` unless the call is bare, and declare the local `outcome`.
    fn run(&self, body: &Block, is_bare: bool) -> TokenStream {
        let [call, attempt, context, outcome] = ["call", "attempt", "context", "outcome"].map(local);
        let (rt, result_type) = (self.runtime, self.result);
        let AttemptCode { before, block, around } = self.attempt_code(body);
        let make_context = self.options.context.as_ref().map(|_| quote!(let #context = (&#call).context();));
        let bind_context = self.bind_context();
        let run = if !self.is_async {
            let output = matches!(self.retried, Retried::Function { .. }).then(|| quote!(-> #result_type));
            let run = match (is_bare, self.is_wrapped()) {
                (true, _) => quote!(#rt::run),
                (false, true) => quote!((&mut #attempt).run_guarded),
                (false, false) => quote!((&#attempt).run),
            };
            self.cast("into_result", quote!(#run(|| #output #block)))
        } else if let Some(name) = self.options.transaction() {
            let [prepare, future] = self.in_transaction(name, &self.cast("into_result", quote!(async #block.await)));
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
        } else if is_bare {
            self.cast("into_result", quote!(async #block.await))
        } else if self.is_wrapped() {
            self.unless_timed_out(&quote!((&mut #attempt).run_with_deadline(async #block).await))
        } else {
            let method =
                if self.options.circuit_breaker.is_some() { quote!(run_with_permit) } else { quote!(run_async) };
            self.cast("into_result", quote!((&#attempt).#method(async #block).await))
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
        quote!(#make_context let #outcome = #run;)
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
        let is_for_hook_alone = self.before_retry_uses(name) && !self.usage.mentions(name);
        (!is_for_hook_alone).then(|| quote!(let #name = &#context;))
    }

    /// Turns the `RetryError` in the local `error` into the function's own error.
    fn convert(&self, error: &Ident) -> TokenStream {
        let (rt, call, options) = (self.runtime, local("call"), self.options);
        match (&options.map_error, options.runtime_error_source()) {
            (Some(Written { value: map, .. }), _) => quote!(#rt::map_error(#error, #map)),
            (None, Some(option)) => {
                let (span, rt, unmapped) =
                    (error_span(option), rt.at(error_span(option)), local_at("unmapped", error_span(option)));
                quote_spanned!(span=> (&#call).map_error(#error).unwrap_or_else(|#unmapped| #rt::from_retry_error(#unmapped)))
            }
            (None, None) if options.template.is_some() => {
                quote!((&#call).map_error(#error).unwrap_or_else(#rt::missing_map_error))
            }
            (None, None) => quote!(#rt::no_runtime_error(&#call, #error)),
        }
    }
}
