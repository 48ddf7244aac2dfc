//! The loop. Every decision in it is the runtime's.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::Block;

use super::{Expansion, matching::matches};
use crate::{
    options::Written,
    tokens::{blame, local, located},
};

impl Expansion<'_> {
    /// The outcome has a block of its own, so that it is dropped before the wait.
    pub(super) fn attempts(&self, body: &Block) -> TokenStream {
        let [call, outcome, wait, held, error] = ["call", "outcome", "wait", "held", "error"].map(local);
        let (rt, options) = (self.runtime, self.options);
        let start = if options.circuit_breaker.is_some() || options.stateful.is_some() || options.template.is_some() {
            let converted = self.convert(&error);
            Some(quote!(if let #rt::Err(#error) = #call.admit() { break #rt::Err(#converted); }))
        } else {
            self.is_detailed().then(|| quote!(#call.begin();))
        };
        let attempt = self.attempt(body);
        let judgement = self.judgement();
        let pause = if self.is_async { quote!(#call.wait(#wait).await;) } else { quote!(let _ = #call.wait(#wait);) };
        let may_end_after_wait = options.stop.is_some()
            || options.stateful.is_some()
            || options.idempotent.is_some()
            || options.template.is_some();
        let (kept, keep, resume) = if may_end_after_wait {
            let resume = quote!(if let #rt::Some(#outcome) = #call.resume(#held) { break #outcome; });
            (quote!((#wait, #held)), quote!((#wait, #call.hold(#outcome))), Some(resume))
        } else {
            (quote!(#wait), quote!(#wait), None)
        };
        quote! {
            loop {
                #start
                let #kept = {
                    let #outcome = #attempt;
                    match #judgement {
                        #rt::Some(#wait) => #keep,
                        #rt::None => break #outcome,
                    }
                };
                #pause
                #resume
            }
        }
    }

    fn attempt(&self, body: &Block) -> TokenStream {
        let [call, context, outcome, error] = ["call", "context", "outcome", "error"].map(local);
        let (rt, result_type) = (self.runtime, self.result);
        let (supplies, block) = self.supplied(body);
        let bind_context = self
            .options
            .context
            .as_ref()
            .map(|Written { value: name, .. }| quote!(let #context = #call.context(); let #name = &#context;));
        let run = if !self.is_async {
            quote!(#rt::once(|| -> #result_type #block))
        } else if self.options.attempt_timeout.is_some() || self.options.template.is_some() {
            let converted = self.convert(&error);
            quote! {
                match #call.limit(async #block).await {
                    #rt::Some(#outcome) => #outcome,
                    #rt::None => {
                        let #error = #call.cut_off();
                        #rt::Err(#converted)
                    }
                }
            }
        } else if self.options.circuit_breaker.is_some() {
            quote!(#call.probing(async #block).await)
        } else {
            quote!(async #block.await)
        };
        if supplies.is_empty() && bind_context.is_none() {
            run
        } else {
            quote!({ #supplies #bind_context let #outcome = #run; #outcome })
        }
    }

    /// Tells the call how the attempt went, and gives the wait if there is to be another.
    fn judgement(&self) -> TokenStream {
        let [call, value, error, subject] = ["call", "value", "error", "subject"].map(local);
        let (rt, options) = (self.runtime, self.options);
        let rejection = options.until.as_ref().map(|Written { value: until, .. }| {
            let hint = options
                .retry_after_ok
                .as_ref()
                .map_or(quote!(#rt::None), |Written { value: hint, .. }| quote!(#rt::apply(#value, #hint)));
            quote!(#rt::Ok(#value) if !#rt::apply::<_, bool>(#value, #until) => #call.rejected(#hint),)
        });
        let in_doubt = options.idempotent.as_ref().and_then(|option| option.value.in_doubt.as_ref());
        let lists = [
            (quote!(include), options.include.as_ref()),
            (quote!(exclude), options.exclude.as_ref()),
            (quote!(in_doubt), in_doubt),
        ];
        let lists = lists.into_iter().filter_map(|(method, list)| {
            let matches = matches(rt, &list?.value, self.ownership);
            Some(quote!(.#method(#matches)))
        });
        let tests =
            [&options.when, &options.retry_after].into_iter().flatten().map(|Written { key, value, .. }| {
                let method = syn::Ident::new(&key.to_string(), blame(key));
                quote!(.#method(#value))
            });
        let assessment: TokenStream = lists.chain(tests).collect();
        let (span, blamed) = (blame(self.result), rt.at(blame(self.result)));
        let outcome = located("outcome", span);
        if assessment.is_empty() && rejection.is_none() && !self.is_detailed() {
            // The common case in few tokens, since each costs compile time.
            let failure = quote_spanned!(span=> #blamed::logged_failure_of(&#outcome).failure(&#outcome));
            return quote!(#call.judge_plainly(#failure));
        }
        let failed =
            options.template.as_ref().map_or(quote!(failed), |template| quote_spanned!(blame(template)=> failed));
        let text_of = if self.is_detailed() { quote!(text_of) } else { quote!(logged_text_of) };
        let failure = quote!(#rt::Failure::new(#subject, #rt::#text_of(#error).text(#error)) #assessment);
        let as_result = quote_spanned!(span=> #blamed::as_result(&#outcome));
        quote! {
            match #as_result {
                #rejection
                #rt::Ok(_) => #call.succeeded(),
                #rt::Err(#error) => {
                    let #subject = #call.subject(#error);
                    #call.#failed(#failure)
                }
            }
        }
    }
}
