//! What happens on entry: each option is read once, into the call's `Options`.

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote, quote_spanned};

use super::{
    expansion::{Expansion, Retried},
    fields::Fields,
    values::borrowed_key,
};
use crate::{
    options::{Backoff, Plain, Value, Written},
    tokens::{error_span, local},
};

impl Expansion<'_> {
    /// Declares the local `call`.
    pub(super) fn enter(&self) -> TokenStream {
        let (rt, [call, options], mut fields) = (self.runtime, ["call", "options"].map(local), Fields::default());
        let inherited = self.read_template(&mut fields);
        self.add_shared(&mut fields);
        self.add_idempotent(&mut fields);
        self.add_limits_and_backoff(&mut fields);
        self.add_stateful(&mut fields);
        self.add_hedge(&mut fields);
        self.add_job(&mut fields);
        self.add_flags(&mut fields);
        self.add_unset(&mut fields);
        let new_call = if let Some(wants_context) = self.add_recovery(&mut fields) {
            quote!(#rt::Call::showing_context(#options, #wants_context))
        } else {
            quote!(#rt::Call::new(#options))
        };
        let reader = self.reads_expressions.get().then(|| {
            let expressions = local("expressions");
            quote!(let #expressions = #rt::Expressions(|| ());)
        });
        let (setup, value) = (&fields.setup, fields.options(&quote!(#rt::Options), inherited.as_ref()));
        quote!(#reader #setup let #options = #value; let mut #call = #new_call;)
    }

    /// A value with no size whose type names the result's. A block's has what has been inferred of that too.
    pub(super) fn result_type_token(&self) -> TokenStream {
        let (rt, result_type, expected) = (self.runtime, self.result, local("expected"));
        match self.retried {
            Retried::Function { .. } => quote!(#rt::token_of::<#result_type>()),
            Retried::Block { .. } => quote!(#expected),
        }
    }

    /// Declares the local `settings`, which are those of the template that `template = ..` names. Gives its options.
    fn read_template(&self, fields: &mut Fields) -> Option<Ident> {
        let (rt, public, template) = (self.runtime, self.runtime.public(), self.options.template.as_ref()?);
        let handle = self.handle(&mut fields.setup, template, &quote!(#public::RetryTemplate<_>));
        let current = fields.bind("current", &quote!(#rt::settings_of(#handle)));
        let result = self.result_type_token();
        let settings = fields.bind("settings", &quote!(#rt::covering(&*#current, #result).covered(&*#current)));
        let listeners = fields.bind("inherited_listeners", &quote!(#settings.listeners(&[])));
        Some(fields.bind("inherited", &quote!(#settings.options(&#listeners))))
    }

    fn add_backoff(&self, fields: &mut Fields) {
        let default = Backoff::default();
        let written = match &self.options.backoff {
            Some(written) => &written.value,
            None if self.options.template.is_none() => &default,
            None => return,
        };
        if let Some(policy) = &written.policy {
            let policy = self.backoff_policy(fields, policy);
            fields.set_to_local("backoff", policy);
        } else if written.is_literal() {
            fields.set_to_constant("backoff", &self.backoff(written));
        } else {
            let backoff = fields.bind("backoff", &self.backoff(written));
            fields.set_to_local("backoff", quote!(&#backoff));
        }
    }

    /// Adds the plain options and the backoff, whose expressions are read in the order that they are written.
    fn add_limits_and_backoff(&self, fields: &mut Fields) {
        let (rt, options) = (self.runtime, self.options);
        let capacity = options.stateful.as_ref().and_then(|stateful| stateful.value.capacity.as_ref());
        let capacity = capacity.map(|written| ("stateful_capacity", Plain::Count(written)));
        let (mut limits, mut is_literal) = (Vec::new(), true);
        let mut in_order: Vec<_> =
            options.plain.written().chain(capacity).map(|(name, plain)| (name, Some(plain))).collect();
        in_order.push(("backoff", None));
        in_order.sort_by_key(|(name, _)| options.keys.iter().position(|key| key == name));
        for (name, written) in in_order {
            let Some(written) = written else {
                self.add_backoff(fields);
                continue;
            };
            let (field, mut value) = (format_ident!("{name}"), self.plain_value(written));
            if !written.is_literal() {
                let evaluated = fields.bind(name, &value);
                (value, is_literal) = (quote!(#evaluated), false);
            }
            limits.push(quote!(#field: #value));
        }
        if options.template.is_some() {
            let inherited = local("inherited");
            let unset = options.unset.iter().filter(|key| options.plain.has_field(key));
            limits.extend(unset.map(|field| quote!(#field: #rt::None)));
            if !limits.is_empty() {
                fields.set_to_local("limits", quote!(&#rt::Limits { #(#limits,)* ..*#inherited.limits }));
            }
        } else if !limits.is_empty() {
            let limits = quote!(#rt::Limits { #(#limits,)* ..#rt::Limits::UNSET });
            if is_literal {
                fields.set_to_constant("limits", &limits);
            } else {
                fields.set_to_local("limits", quote!(&#limits));
            }
        }
    }

    /// The `Option` that a plain option's field is set to.
    fn plain_value(&self, written: Plain<'_>) -> TokenStream {
        let rt = self.runtime;
        let value = match written {
            Plain::Duration(time, is_positive) => return self.duration(time, is_positive).into_option(rt),
            Plain::Count(count) => self.count(count),
            Plain::Number(number) => self.number(number),
            Plain::Flag(Written { value: Value::Literal(flag), .. }) => quote!(#flag),
            Plain::Flag(Written { value: Value::Expression(flag), .. }) => {
                quote!(#rt::identity::<::core::primitive::bool>(#flag))
            }
        };
        quote!(#rt::Some(#value))
    }

    /// Adds what the engine must know of the function itself.
    fn add_flags(&self, fields: &mut Fields) {
        let (rt, options) = (self.runtime, self.options);
        fields.set("caller", quote!(#rt::caller(|| ())));
        let flags = [
            ("is_blocking", !self.is_async),
            ("has_until", options.until.is_some()),
            ("is_stream", self.stream.is_some()),
            ("runs_rounds", options.hedge.is_some()),
            ("shows_context", options.context.is_some() || self.hooks_take_context() || self.stream.is_some()),
        ];
        for (flag, _) in flags.into_iter().filter(|(_, is_set)| *is_set) {
            fields.set(flag, quote!(true));
        }
        if options.template.is_some() && (options.before_retry.is_some() || options.unsets_in_template("before_retry"))
        {
            fields.set("has_async_hook", quote!(false));
        }
        if options.in_doubt.is_some() || options.unsets_in_template("in_doubt") {
            let has_in_doubt = options.in_doubt.is_some();
            fields.set("has_in_doubt", quote!(#has_in_doubt));
        }
    }

    /// Takes back each of the template's handles that is `None` here.
    fn add_unset(&self, fields: &mut Fields) {
        let rt = self.runtime;
        for field in ["circuit_breaker", "budget", "throttle", "stop"]
            .into_iter()
            .filter(|key| self.options.unsets_in_template(key))
        {
            fields.set(field, quote!(#rt::None));
        }
    }

    /// Declares the local `idempotent`, which has the call's key and how to store its result.
    fn add_idempotent(&self, fields: &mut Fields) {
        let Some(option) = &self.options.idempotent else { return };
        let request = fields.bind("request", &self.request(&option.value));
        let (span, rt, result_type) =
            (error_span(&option.key), self.runtime.at(error_span(&option.key)), self.result_type_token());
        let idempotent = fields.bind("idempotent", &quote_spanned!(span=> #rt::idempotent(&#request, #result_type)));
        match option.value.store.as_ref().filter(|_| option.value.transaction.is_some()) {
            Some(store) => self.add_transaction(fields, &store.value, &idempotent),
            None => fields.set_to_local("idempotent", quote!(#rt::Some(&#request))),
        }
    }

    /// Joins the call to the parameter `run`. The job's name is its default label.
    fn add_job(&self, fields: &mut Fields) {
        let (Some(name), rt, run) = (self.options.job_name(), self.runtime, local("run")) else { return };
        fields.set_to_local("job", quote!(#rt::Some(#run.for_engine())));
        let label = quote!(#rt::Some(&#rt::Label::Static(#name)));
        match (&self.options.label, self.options.template.as_ref().map(|_| local("inherited"))) {
            (Some(_), _) => {}
            (None, Some(inherited)) => fields.set_to_local("label", quote!(#inherited.label.or(#label))),
            (None, None) => fields.set("label", label),
        }
    }

    fn add_stateful(&self, fields: &mut Fields) {
        let Some(Written { value: stateful, .. }) = &self.options.stateful else { return };
        let parts = [&stateful.per, &stateful.key].into_iter().flatten().map(|part| borrowed_key(&part.value));
        let (rt, key) = (self.runtime, quote!(&(#(#parts,)*)));
        let table = self.per_function(&quote!(#rt::StatefulTable), &quote!(#rt::Default::default));
        let key = fields.bind("key", &quote!(#table.key(#key)));
        fields.set_to_local("stateful", quote!(#rt::Some(&#key)));
    }
}
