//! Offering the last error to each recover function, and calling the one that suits it best.
//!
//! The runtime's `recovery` module explains how the compiler is asked whether one fits.

use proc_macro2::{Ident, TokenStream};
use quote::{quote, quote_spanned};
use syn::Pat;

use super::{expansion::Expansion, fields::Fields, handler::Requirement, matching::bound_free_lookup};
use crate::{
    errors::Errors,
    function::{
        scope::{Argument, ValueKind, bindings},
        types,
    },
    options::Written,
    tokens::{error_span, local, local_at, spelling},
};

impl Expansion<'_> {
    /// Asks each handler on entry whether it takes the context, since the call keeps one only then. Gives the local that
    /// says whether any does.
    pub(super) fn add_recovery(&self, fields: &mut Fields) -> Option<Ident> {
        if self.handlers.is_empty() {
            return None;
        }
        let rt = self.runtime;
        fields.set("has_recovery", quote!(true));
        let any = fields.bind("any_wants", &quote!(false));
        for (index, handler) in self.handlers.iter().enumerate() {
            let [signature, wants] = ["signature", "wants"].map(|name| local(&format!("{name}_{index}")));
            let (cfgs, stand_in, introduction) = (&handler.cfgs, handler.stand_in(rt, index), handler.introduction(rt));
            fields.setup.extend(quote! {
                #cfgs let (#signature, #wants) = { #stand_in #introduction };
                #cfgs let #any = #any | #rt::WantsContext::is_wanted(#wants);
            });
        }
        Some(any)
    }

    /// The expression that passes an error in the local `result` to its handler, and gives the function's result.
    pub(super) fn recovery(&self) -> TokenStream {
        let [call, result, failed, subject, result_type, arguments, retried_fn, causes, chosen, receiver] = [
            "call",
            "result",
            "failed",
            "subject",
            "result_type",
            "arguments",
            "retried_fn",
            "causes",
            "chosen",
            "receiver",
        ]
        .map(local);
        let rt = self.runtime;
        let (name_type, not_recoverable) = match &self.options.not_recoverable {
            Some(Written { value: list, .. }) => {
                let matches = self.visible_list_answer(list);
                (
                    Some(quote!(let (#result_type, #result) = #rt::with_type(#result);)),
                    quote!(#rt::not_recoverable(#result_type, |#subject| #matches)),
                )
            }
            None => (None, quote!(#rt::not_recoverable_of_template)),
        };
        let settings = local("settings");
        let template = if self.options.template.is_some() {
            quote!(#rt::Some(#settings.rules()))
        } else {
            quote!(#rt::NO_TEMPLATE)
        };
        let stand_ins = self.handlers.iter().enumerate().filter_map(|(index, handler)| handler.stand_in(rt, index));
        let gather = self.scope.arguments.iter().rev().map(|argument| {
            let (cfgs, value) =
                (&argument.cfgs, self.passed_on(argument).unwrap_or_else(|| quote!(#rt::DestructuredOrUsedUp)));
            quote!(#cfgs let #arguments = (#value, #arguments);)
        });
        let bound_free_lookup = bound_free_lookup(self.ownership);
        let offers = (0..self.handlers.len()).map(|index| self.offer(index));
        let arms = (0..self.handlers.len()).map(|index| self.delivery(index));
        let before_fallback = self.before_job_fallback();
        let this = self
            .scope
            .receiver
            .as_ref()
            .filter(|name| self.is_available(name))
            .map_or(quote!(#rt::NoSelf), |name| self.handed_over(name));
        quote! {
            '__retry_recovery: {
                #(#stand_ins)*
                #name_type
                let #failed = match #rt::recoverable(&#call, #template, #result, #not_recoverable) {
                    #rt::Ok(#failed) => #failed,
                    #rt::Err(#result) => break '__retry_recovery #result,
                };
                let #arguments = ();
                #(#gather)*
                let (#retried_fn, #failed) = #failed.retried_fn(&#arguments);
                let #causes = #retried_fn.causes().lookup();
                let #failed = #failed.follow_sources(#retried_fn.causes().#bound_free_lookup());
                #(#offers)*
                let (#chosen, #failed) = #failed.chosen();
                #before_fallback
                let mut #receiver = #rt::Some(#this);
                match #chosen {
                    #(#arms)*
                    _ => #failed.unhandled(),
                }
            }
        }
    }

    /// Offers the error to one handler, and checks that no earlier one is written for the same errors.
    fn offer(&self, index: usize) -> TokenStream {
        let handler = &self.handlers[index];
        let (cfgs, span) = (&handler.cfgs, error_span(&handler.path));
        let [failed, description, param_match, wiring] =
            ["failed", "handler", "param_match", &format!("wiring_{index}")].map(|name| local_at(name, span));
        let (ask, answer) = handler.question(self.runtime, Some(&local(&format!("signature_{index}"))));
        let method = Ident::new(if handler.requirement == Requirement::Offered { "offer" } else { "require" }, span);
        let rt = self.runtime.at(span);
        let comparisons = self.handlers[..index].iter().enumerate().map(|(earlier, other)| {
            let (other_cfgs, earlier) = (&other.cfgs, local_at(&format!("wiring_{earlier}"), span));
            quote_spanned!(span=> #cfgs #other_cfgs #rt::compare(#earlier.handled_errors(), #wiring.handled_errors()).require_distinct();)
        });
        quote_spanned! {span=>
            #cfgs let (#failed, #wiring) = { #ask #answer.#method(#failed, #index, #description, #param_match) };
            #(#comparisons)*
        }
    }

    /// The match arm that calls one handler.
    fn delivery(&self, index: usize) -> TokenStream {
        let handler = &self.handlers[index];
        let (cfgs, span) = (&handler.cfgs, error_span(&handler.path));
        let [call, failed, arguments, receiver, error, taken, rest, returned, output, running, wiring] = [
            "call",
            "failed",
            "arguments",
            "receiver",
            "error",
            "taken",
            "rest",
            "returned",
            "output",
            "running",
            &format!("wiring_{index}"),
        ]
        .map(|name| local_at(name, span));
        let rt = self.runtime.at(span);
        let wants = local(&format!("wants_{index}"));
        let run = handler.call(
            self.runtime,
            "run",
            &quote_spanned!(span=> #rt::provide_receiver(&mut #receiver), #error, #taken, #rt::WantsContext::context(#wants, &mut #call)),
        );
        let finish = quote_spanned!(span=> (&mut #call).recovered(#wiring.finish(#output)));
        // A sync handler's output leaves before the await, so it need not be `Send`.
        let wait = if self.is_async {
            quote_spanned! {span=>
                let #running = match #wiring.async_output(#returned) {
                    #rt::Ok(#output) => break '__retry_delivery #finish,
                    #rt::Err(#running) => #running,
                };
                let #output = #running.await;
            }
        } else {
            quote_spanned!(span=> let #output = #wiring.sync_output(#returned);)
        };
        let label = self.is_async.then(|| quote_spanned!(span=> '__retry_delivery:));
        quote_spanned! {span=>
            #cfgs #rt::Some(#index) => #label {
                let (#error, #taken, #rest) = #wiring.deliver(#failed, #arguments);
                (&mut #call).start_recovery();
                let #returned = #run;
                #wait
                #finish
            }
        }
    }

    /// Refuses an argument that a handler takes but cannot be given. The handler would otherwise be silently skipped.
    pub(crate) fn check_handlers(&self, errors: &mut Errors) {
        for (index, argument) in self.scope.arguments.iter().enumerate() {
            let taker = self.handlers.iter().find(|handler| index < handler.argument_count);
            if let Some(handler) = taker.filter(|_| self.passed_on(argument).is_none()) {
                let message = format!(
                    "`{}` recovers with this argument as the caller passed it, but part of it is dropped or it is used before the async block; bind it whole, and use it only inside",
                    spelling(&handler.path)
                );
                errors.at(&argument.pattern, message);
            }
        }
    }

    /// Whether recovery can use `name`. Code before an async block may have moved it, or kept it out of the future.
    fn is_available(&self, name: &Ident) -> bool {
        !self.scope.used_before.contains(name) || self.usage.mentions(name)
    }

    /// A variable for recovery to take. One that `on_give_up` uses afterwards is reborrowed or cloned.
    fn handed_over(&self, name: &Ident) -> TokenStream {
        match self.scope.variable(name).filter(|_| self.options.on_give_up_uses(name)).map(|variable| variable.kind) {
            Some(ValueKind::MutRef) => quote!(&mut *#name),
            Some(ValueKind::Owned) => self.clone_of(name),
            Some(ValueKind::Copy | ValueKind::PinnedMutRef) | None => quote!(#name),
        }
    }

    /// The expression that gives a handler this argument as the caller passed it, if that is still possible.
    fn passed_on(&self, argument: &Argument) -> Option<TokenStream> {
        let is_destructured_borrow = matches!(types::ungroup(&argument.ty), syn::Type::Reference(_))
            && !matches!(argument.pattern, Pat::Ident(_) | Pat::Reference(_));
        let is_as_passed = |binding: &&syn::PatIdent| {
            let name = &binding.ident;
            let may_have_changed = binding.mutability.is_some() && self.scope.used_before.contains(name);
            !may_have_changed
                && !self.scope.replaced.contains(name)
                && (types::is_primitive(&argument.ty) || self.is_available(name))
        };
        rebuilt(&argument.pattern, &|name| self.handed_over(name))
            .filter(|_| !is_destructured_borrow && bindings(&argument.pattern).iter().all(is_as_passed))
    }
}

/// The expression that puts a destructured argument together again, unless a part has been dropped.
fn rebuilt(pattern: &Pat, variable: &dyn Fn(&Ident) -> TokenStream) -> Option<TokenStream> {
    let all =
        |parts: &mut dyn Iterator<Item = &Pat>| parts.map(|part| rebuilt(part, variable)).collect::<Option<Vec<_>>>();
    match pattern {
        Pat::Ident(syn::PatIdent { by_ref: None, subpat: None, ident, .. }) => Some(variable(ident)),
        Pat::Paren(paren) => rebuilt(&paren.pat, variable),
        Pat::Reference(syn::PatReference { mutability: None, pat, .. }) => {
            rebuilt(pat, variable).map(|value| quote!(&#value))
        }
        Pat::Tuple(tuple) => all(&mut tuple.elems.iter()).map(|parts| quote!((#(#parts,)*))),
        Pat::Slice(array) => all(&mut array.elems.iter()).map(|parts| quote!([#(#parts),*])),
        Pat::TupleStruct(syn::PatTupleStruct { path, elems, .. }) => {
            all(&mut elems.iter()).map(|parts| quote!(#path(#(#parts),*)))
        }
        Pat::Struct(syn::PatStruct { path, fields, rest: None, .. }) => {
            let members = fields.iter().map(|field| &field.member);
            all(&mut fields.iter().map(|field| &*field.pat)).map(|parts| quote!(#path { #(#members: #parts),* }))
        }
        _ => None,
    }
}
