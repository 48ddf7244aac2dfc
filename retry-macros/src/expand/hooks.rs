//! Running `before_retry` between two attempts, and `on_give_up` after the last.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{Expr, ReturnType};

use super::expansion::Expansion;
use crate::{
    options::{Hook, Written},
    tokens::{error_span, local, local_at, ungroup},
};

impl Expansion<'_> {
    /// Whether a hook may read the context.
    pub(super) fn hooks_take_context(&self) -> bool {
        let closure = self.options.before_retry.as_ref().and_then(|hook| hook.value.closure());
        self.options.on_give_up.is_some() || closure.is_some_and(|closure| closure.inputs.len() > 1)
    }

    /// The start of the condition under which there is a `before_retry`, and the expression that runs it for the local
    /// `retry` and gives its `HookOutcome`.
    pub(super) fn before_retry(&self) -> Option<(TokenStream, TokenStream)> {
        let [settings, retry] = ["settings", "retry"].map(local);
        let Some(Written { value: hook, .. }) = &self.options.before_retry else {
            let end = if self.is_async { quote!(finish().await) } else { quote!(finish_now()) };
            let hook = local("hook");
            let run = quote!({ let #hook = #settings.start_before_retry((&#retry).error()); #hook.#end });
            return self
                .options
                .takes_from_template("before_retry")
                .then(|| (quote!(#settings.has_before_retry() &&), run));
        };
        let (span, run) = (error_span(&hook.0), self.run_hook(hook));
        let given = local_at("given", span);
        Some((TokenStream::new(), quote_spanned!(span=> { let #given = #run; (&#retry).outcome_of(#given) })))
    }

    /// The closure is only notation, so that its body can await with the error and the arguments borrowed.
    fn run_hook(&self, hook: &Hook) -> TokenStream {
        let (rt, [call, retry, context, given]) = (self.runtime, ["call", "retry", "context", "given"].map(local));
        let Some(closure) = hook.closure() else {
            let function = &hook.0;
            return quote!(#rt::apply((&#retry).error(), #function));
        };
        let (error, body) = (&closure.inputs[0], &closure.body);
        let context_name = match (closure.inputs.iter().nth(1), &self.options.context) {
            (Some(pattern), _) => Some(quote!(#pattern)),
            (None, Some(Written { value: name, .. })) if self.options.before_retry_uses(name) => Some(quote!(#name)),
            (None, _) => None,
        };
        let bind_context =
            context_name.map(|name| quote!(let #context = (&mut #call).context(); let #name = &#context;));
        // Either wrapper makes a `?` or a `return` end the hook alone.
        let run = match ungroup(body) {
            Expr::Async(future) => {
                let block = &future.block;
                quote!(async #block.await)
            }
            _ if hook.awaits() => quote!(async { #body }.await),
            _ => quote!(#rt::run(|| #body)),
        };
        let ty = if let ReturnType::Type(_, ty) = &closure.output { Some(quote!(: #ty)) } else { None };
        quote!({ let #error = (&#retry).error(); #bind_context let #given #ty = #run; #given })
    }

    /// The expression that passes the local `result` through `on_give_up`, if there may be one.
    pub(super) fn on_give_up(&self) -> Option<TokenStream> {
        let (rt, [call, settings, result]) = (self.runtime, ["call", "settings", "result"].map(local));
        match &self.options.on_give_up {
            Some(Written { value: Hook(hook), .. }) => Some(quote!(#rt::give_up_with(&mut #call, #result, #hook))),
            None => {
                self.options.takes_from_template("on_give_up").then(|| quote!(#settings.give_up(&mut #call, #result)))
            }
        }
    }
}
