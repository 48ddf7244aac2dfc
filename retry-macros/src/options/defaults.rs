//! The options of an `#[enable_retry(..)]`, and how a function inherits them.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote};
use retry_options::{Inheritance, row_named};
use syn::{
    LitStr, Token,
    parse::{Parse, ParseStream},
};

use super::{
    entries::Written,
    hook::Hook,
    list::List,
    nested::{BlockBreaker, Breaker},
    retryable::Options,
};
use crate::{errors::Errors, tokens::mentions};

/// One block's options, as it hands them to each `#[retryable]` inside: `@{STATIC "name" options}`.
#[derive(Clone)]
pub(crate) struct Defaults {
    pub(crate) breaker: BlockBreaker,
    pub(crate) tokens: TokenStream,
}

impl ToTokens for Defaults {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let (BlockBreaker { home, name }, options) = (&self.breaker, &self.tokens);
        tokens.extend(quote!(@{#home #name #options}));
    }
}

impl Parse for Defaults {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let inside;
        input.parse::<Token![@]>()?;
        syn::braced!(inside in input);
        let breaker = BlockBreaker { home: inside.parse()?, name: inside.parse::<LitStr>()?.value() };
        Ok(Self { breaker, tokens: inside.parse()? })
    }
}

/// Whether a function's body, or this hook, uses a name. A default `context` passes by a function that does not.
pub(crate) type Uses<'a> = &'a dyn Fn(&Ident, Option<&Hook>) -> bool;

impl Options {
    /// Checks the options of a block, as far as that can be done without a function.
    pub(crate) fn check_as_defaults(&self, errors: &mut Errors) {
        for key in &self.keys {
            if let Some(Inheritance::NotInherited(reason)) = row_named(&key.to_string()).map(|row| row.inheritance) {
                errors.at(
                    key,
                    format!(
                        "`{key}` cannot be a default, since {reason}; move it to that function's `#[retryable(..)]`"
                    ),
                );
            }
        }
        self.check_values(errors);
    }

    /// Takes each of the `defaults` that is not written here. Their mistakes have been reported by their block.
    pub(crate) fn inherit(&mut self, defaults: &Defaults, uses: Uses<'_>) {
        let mut errors = Errors::default();
        let mut block = Self::read(defaults.tokens.clone(), &mut errors);
        block.check_as_defaults(&mut errors);
        self.is_in_block = true;
        self.is_refused_by_block |= !errors.is_empty();
        if let Some(Written { value: Breaker::Own(settings), .. }) = &mut block.circuit_breaker {
            settings.block = Some(defaults.breaker.clone());
        }
        let hook = self
            .before_retry
            .as_ref()
            .or(block.before_retry.as_ref())
            .filter(|_| !self.unset.iter().any(|key| key == "before_retry"));
        block.context.take_if(|name| !uses(&name.value, hook.map(|hook| &hook.value)));
        self.take_from(block);
    }

    fn take_from(&mut self, block: Self) {
        /// Every field is named, so that a new option does not compile until it is inherited or left out.
        macro_rules! take {
            (single: $($single:ident)*, lists: $($list:ident)*) => {{
                let Self {
                    plain: defaults, $($single,)* $($list,)* unset,
                    idempotent: _, stateful: _, hedge: _, durable: _, resume: _, reconnect: _, keep: _, clone: _,
                    unreadable: _, keys: _, inherited: _, is_in_block: _, is_refused_by_block: _,
                } = block;
                $(let $list = extend(self.$list.as_mut(), $list);)*
                let mut plain = std::mem::take(&mut self.plain);
                plain.inherit(defaults, |key, tokens| self.note_inherited(key, tokens));
                self.plain = plain;
                $(if self.$single.is_none() { self.$single = self.admit($single); })*
                $(if self.$list.is_none() { self.$list = self.admit($list); })*
                unset
            }};
        }
        let unset = take!(
            single: when until accept_last backoff retry_after retry_after_ok recover context stop map_error label template
                circuit_breaker budget throttle sleeper runtime before_retry on_give_up,
            lists: include exclude not_recoverable in_doubt trip_on listeners
        );
        let unset: Vec<_> = unset.into_iter().filter(|key| !self.keys.contains(key)).collect();
        self.unset.extend(unset);
    }

    /// The default, unless the function has unset it.
    fn admit<T>(&mut self, default: Option<Written<T>>) -> Option<Written<T>> {
        default.filter(|default| self.note_inherited(&default.key, default.to_token_stream()))
    }

    /// Returns false, and notes nothing, if the function has unset this option.
    fn note_inherited(&mut self, key: &Ident, option: TokenStream) -> bool {
        let is_inherited = !self.unset.contains(key);
        if is_inherited {
            self.keys.push(key.clone());
            self.inherited.push((key.clone(), option));
        }
        is_inherited
    }

    /// Refuses each default that uses `self`, for a function that has none.
    pub(crate) fn refuse_defaults_using_self(&self, function: &Ident, errors: &mut Errors) {
        let uses_self = |option: &TokenStream| mentions(option, "self") && !option.to_string().contains("self ::");
        for (key, _) in self.inherited.iter().filter(|(_, option)| uses_self(option)) {
            let unsetting =
                if Self::can_unset(&key.to_string()) { format!(", or `{key} = None`") } else { String::new() };
            errors.at(function, format!("the default for `{key}` uses `self`, which `{function}` does not have; give this function a `{key}` of its own{unsetting}"));
        }
    }
}

/// Has the function's own list take in the default. Gives the default back if there is no such list.
fn extend<T>(own: Option<&mut Written<List<T>>>, default: Option<Written<List<T>>>) -> Option<Written<List<T>>> {
    match (own, default) {
        (Some(own), Some(default)) => {
            own.value.inherit(default.value);
            None
        }
        (_, default) => default,
    }
}
