//! Refusing what the build's features or its target cannot do. The runtime's macros know those, and pick the refusal.

use proc_macro2::{Ident, TokenStream};
use quote::quote;
use retry_options::{Given, Requires, row_named};

use super::expansion::Expansion;
use crate::options::given;

const NO_TIMER_WITHOUT_STD: &str = "without the `std` feature of retry-runtime there is no timer for this function's waits; add `sleeper = ..`, or write `backoff(delay = 0)`";
const NO_TIMER_WITHOUT_TOKIO: &str = "an async function needs a timer for its waits; enable the `tokio` feature of retry-runtime, or add `sleeper = smol::Timer::after`";
const NO_BLOCKING_IN_A_BROWSER: &str = "on wasm32-unknown-unknown a sync function cannot wait; make it async, with the `wasm` feature of retry-runtime, or write `backoff(delay = 0)`";
const NO_TIMER_WITHOUT_WASM: &str = "on wasm32-unknown-unknown this function needs JavaScript's clock and timer; enable the `wasm` feature of retry-runtime in Cargo.toml";

impl Expansion<'_> {
    /// Gives `statements`, or a compile error in their place if an option needs a feature that is off.
    pub(super) fn require_features(&self, statements: &TokenStream) -> TokenStream {
        let (rt, timer) = (self.runtime, self.require_timer());
        let statements = quote!(#timer #statements);
        let refusal = |option: &Ident, feature| {
            let message = format!("`{option}` needs the `{feature}` feature of retry-runtime; add it in Cargo.toml");
            syn::Error::new(option.span(), message).into_compile_error()
        };
        if let Some((option, stream)) = self.options.resume.as_ref().zip(self.stream) {
            let (refusal, stream) = (refusal(&option.key, "stream"), self.as_stream(stream, &statements));
            return quote!(#rt::require_stream!({ #stream } else { #refusal }));
        }
        if let Some(option) = &self.options.idempotent {
            let refusal = refusal(&option.key, "idempotency");
            return quote!(#rt::require_idempotency!({ #statements } else { #refusal }));
        }
        let needing_std = self.options_needing_a_clock().chain(self.written(Requires::Std));
        let refusals: Vec<_> = needing_std.map(|option| refusal(option, "std")).collect();
        if refusals.is_empty() { statements } else { quote!(#rt::require_std!({ #statements } else { #(#refusals)* })) }
    }

    /// Code that does not compile if the function would have no timer to wait on.
    fn require_timer(&self) -> Option<TokenStream> {
        let (rt, options, may_wait) = (self.runtime, self.options, self.may_wait());
        let (has_sleeper, has_template) = (options.sleeper.is_some(), options.template.is_some());
        let has_own = has_sleeper || has_template;
        let refusal = |applies: bool, message: &str| applies.then(|| quote!(::core::compile_error! { #message }));
        let cannot_block = refusal(may_wait && !self.is_async, NO_BLOCKING_IN_A_BROWSER);
        let uses_time = may_wait || self.options_needing_a_clock().next().is_some();
        let refusals = [
            refusal(may_wait && !has_own, NO_TIMER_WITHOUT_STD),
            refusal(self.is_async && !has_own, NO_TIMER_WITHOUT_TOKIO),
            refusal(uses_time && !has_own && cannot_block.is_none(), NO_TIMER_WITHOUT_WASM),
            cannot_block,
        ];
        refusals.iter().any(Option::is_some).then(|| quote!(#rt::require_timer! { #({ #refusals })* }))
    }

    fn written(&self, requires: Requires) -> impl Iterator<Item = &Ident> {
        self.options
            .keys
            .iter()
            .filter(move |key| row_named(&key.to_string()).is_some_and(|row| row.requires == requires))
    }

    fn options_needing_a_clock(&self) -> impl Iterator<Item = &Ident> {
        let reset_after = self.options.backoff.as_ref().and_then(|backoff| backoff.value.reset_after.as_ref());
        let hook = self
            .options
            .before_retry
            .as_ref()
            .filter(|hook| hook.value.closure().is_some_and(|closure| closure.inputs.len() > 1));
        self.written(Requires::Clock)
            .chain(reset_after.map(|written| &written.key))
            .chain(hook.map(|written| &written.key))
    }

    /// Whether the function's own options can make it wait. What a template brings is not known here.
    fn may_wait(&self) -> bool {
        let options = self.options;
        let backoff_waits =
            options.backoff.as_ref().map_or(options.template.is_none(), |written| !written.value.is_zero());
        let has_hint = options.retry_after.is_some() || options.retry_after_ok.is_some();
        given(options.plain.max_attempts.as_ref()) != Given::Known(1) && (backoff_waits || has_hint)
    }
}
