//! What happens on entry: each option is read once, and becomes a layer of the call's plan.

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};

use super::{Expansion, values::borrowed_key};
use crate::{
    options::{Backoff, Jitter, Written, given},
    rules::{DEFAULT_ATTEMPTS, Given},
    tokens::local,
};

/// The plan so far, and the statements that must come before it.
pub(super) struct Plan {
    pub(super) setup: TokenStream,
    root: Root,
    /// Each one's type and value, the innermost first.
    layers: Vec<(Ident, TokenStream)>,
}

enum Root {
    Template(TokenStream),
    Literal { attempts: u32, backoff: TokenStream },
}

impl Plan {
    pub(super) fn add(&mut self, layer: &str, value: TokenStream) {
        self.layers.push((format_ident!("{layer}"), value));
    }
}

impl Expansion<'_> {
    /// Whether the call may need a context.
    pub(super) fn is_detailed(&self) -> bool {
        let options = self.options;
        options.backoff.as_ref().is_some_and(|backoff| backoff.value.reset_after.is_some())
            || options.timeout.is_some()
            || options.attempt_timeout.is_some()
            || options.context.is_some()
            || options.listeners.is_some()
            || options.template.is_some()
            || options.stop.is_some()
            || options.stateful.is_some()
            || options.idempotent.is_some()
            || (options.circuit_breaker.is_some() && (self.follows_waits() || !self.handlers.is_empty()))
    }

    fn follows_waits(&self) -> bool {
        let jitter = self.options.backoff.as_ref().and_then(|backoff| backoff.value.jitter.as_ref());
        matches!(given(jitter), Given::Expression | Given::Known(Jitter::Decorrelated))
    }

    fn new_call(&self, root: Root, layers: Vec<(Ident, TokenStream)>) -> TokenStream {
        let (rt, blocking) = (self.runtime, !self.is_async);
        let memory = match self.options.circuit_breaker {
            _ if self.is_detailed() => "Detailed",
            Some(_) => "Guarded",
            None if self.follows_waits() => "Paced",
            None => "Brief",
        };
        let root = match root {
            Root::Template(template) => quote!(#rt::Inherit::at(#template, || ())),
            Root::Literal { attempts, backoff } if layers.is_empty() && memory == "Brief" => {
                return quote!(#rt::literal_call::<#attempts, #blocking, _>(|| #backoff));
            }
            Root::Literal { attempts, backoff } => quote!(#rt::Literal::<#attempts, _>(|| #backoff)),
        };
        let plan = layers.into_iter().fold(root, |below, (layer, value)| quote!(#rt::#layer(#below, #value)));
        let memory = format_ident!("{memory}");
        quote!(#rt::Call::<_, #rt::#memory, #blocking>::new(#plan))
    }

    /// Declares `call`, and `request` for an idempotent function.
    pub(super) fn enter(&self) -> TokenStream {
        let (rt, options, call, values) = (self.runtime, self.options, local("call"), local("values"));
        let mut plan = self.root();
        self.add_limits(&mut plan);
        self.add_shared(&mut plan);
        let Plan { mut setup, root, layers } = plan;
        setup.extend(options.idempotent.as_ref().map(|option| self.request(&option.value)));
        let new_call = self.new_call(root, layers);
        setup.extend(quote!(let mut #call = #new_call;));
        if self.is_detailed() || options.budget.is_some() {
            setup.extend(quote!(#call.open();));
        }
        if let Some(Written { value: key, .. }) = options.stateful.as_ref().and_then(|option| option.value.key.as_ref())
        {
            let table = self.per_function(&quote!(#rt::StatefulTable), &quote!(#rt::Default::default));
            let key = borrowed_key(key);
            setup.extend(quote!(#call.stateful(#table.key(#key));));
        }
        let reader = self.reads_values.get().then(|| quote!(let #values = #rt::Values(|| ());));
        quote!(#reader #setup)
    }

    fn root(&self) -> Plan {
        let (public, options) = (self.runtime.public(), self.options);
        let attempts = given(options.max_attempts.as_ref()).or(DEFAULT_ATTEMPTS).filter(|_| options.template.is_none());
        let backoff = options.backoff.as_ref().map(|written| &written.value);
        let fixed_backoff = backoff
            .filter(|backoff| backoff.is_literal() && backoff.reset_after.is_none() && options.template.is_none());
        let mut setup = TokenStream::new();
        let root = match &options.template {
            Some(template) => Root::Template(self.handle(&mut setup, template, &quote!(#public::RetryTemplate<_>))),
            None => Root::Literal {
                attempts: attempts.unwrap_or(DEFAULT_ATTEMPTS),
                backoff: self.backoff(fixed_backoff.unwrap_or(&Backoff::default())),
            },
        };
        let mut plan = Plan { setup, root, layers: Vec::new() };
        if let (Some(written), None) = (&options.max_attempts, attempts) {
            plan.add("WithAttempts", self.count(written));
        }
        if let (Some(backoff), None) = (backoff, fixed_backoff) {
            plan.add("WithBackoff", self.backoff(backoff));
        }
        plan
    }

    fn add_limits(&self, plan: &mut Plan) {
        let options = self.options;
        let limits = [
            ("WithTimeout", &options.timeout, true),
            ("WithAttemptTimeout", &options.attempt_timeout, true),
            ("WithMaxRetryAfter", &options.max_retry_after, false),
        ];
        for (layer, setting, must_be_positive) in limits {
            if let Some(written) = setting {
                plan.add(layer, self.duration(written, must_be_positive));
            }
        }
        if options.context.is_some() {
            plan.add("WithContext", quote!(()));
        }
    }

    /// A value that all calls of the function share, made by the first.
    pub(super) fn per_function(&self, ty: &TokenStream, make: &TokenStream) -> TokenStream {
        let rt = self.runtime;
        quote!({ static __RETRY_SHARED: #rt::PerFunction<#ty> = #rt::PerFunction::empty(); &__RETRY_SHARED }.get(#make))
    }
}
