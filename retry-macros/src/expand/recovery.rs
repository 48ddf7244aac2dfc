//! Offering the last error to each recover function, and calling the one that suits it best.
//!
//! The runtime's `recovery` module explains how the compiler is asked whether one fits.

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::{Attribute, ExprPath, Pat, Token, ext::IdentExt, parse::Parse, parse::ParseStream};

use super::{
    Expansion, Runtime,
    matching::{matches, safe_way},
};
use crate::{
    errors::Errors,
    function::{
        conditions,
        scope::{Argument, bindings},
        types,
    },
    options::Written,
    tokens::{blame, local, located, spelling},
};

/// A recover function that a retried one may call.
pub(crate) struct Handler {
    pub(crate) path: ExprPath,
    pub(crate) conditions: TokenStream,
    pub(crate) wiring: Wiring,
    /// How many arguments it is known to need of this function.
    pub(crate) takes: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Wiring {
    /// Named in `recover`, so it must fit, and may lack its attribute.
    Listed,
    /// It must fit, as when `#[enable_retry]` has found no other function for it.
    Required,
    /// It serves this function if it fits.
    Offered,
}

/// As `#[enable_retry]` hands it over: `#[cfg(..)] path takes`, with `?` after one that is only offered.
impl Parse for Handler {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let conditions = conditions(&Attribute::parse_outer(input)?);
        let (path, takes) = (input.parse()?, input.parse::<syn::LitInt>()?.base10_parse()?);
        let wiring = input.parse::<Option<Token![?]>>()?.map_or(Wiring::Required, |_| Wiring::Offered);
        Ok(Self { path, conditions, wiring, takes })
    }
}

/// The name of a method's sibling. A free function's siblings are `describe` and `run`.
pub(crate) fn sibling_name(role: &str, method: &Ident) -> Ident {
    Ident::new(&format!("__retry_{role}_{}", method.unraw()), blame(method))
}

impl Handler {
    fn method(&self) -> Option<&Ident> {
        let mut names = self.path.path.segments.iter().rev().map(|segment| &segment.ident);
        let name = names.next()?;
        (self.path.qself.is_some()
            || names.next().is_some_and(|owner| owner.to_string().starts_with(char::is_uppercase)))
        .then_some(name)
    }

    /// Calls a sibling. Where the function has none, a stand-in is found, which words the error.
    pub(crate) fn call(&self, rt: &Runtime, role: &str, arguments: &TokenStream) -> TokenStream {
        let span = blame(&self.path);
        let mut path = self.path.clone();
        if let Some(last) = path.path.segments.last_mut() {
            last.arguments = syn::PathArguments::None;
            last.ident = self.method().map_or_else(|| last.ident.clone(), |method| sibling_name(role, method));
        }
        let (role, owner) = (Ident::new(role, span), Ident::new("__RetryHandler", span));
        match (self.method(), self.wiring) {
            (Some(_), _) => quote_spanned!(span=> #path(#arguments)),
            (None, Wiring::Listed) => {
                quote_spanned!(span=> { use #rt::Unmarked as #owner; { use #path as #owner; #owner::#role(#arguments) } })
            }
            (None, _) => quote_spanned!(span=> #path::#role(#arguments)),
        }
    }

    /// An inherent sibling hides this trait's.
    fn stand_in(&self, rt: &Runtime, index: usize) -> Option<TokenStream> {
        let method = self.method().filter(|_| self.wiring == Wiring::Listed)?;
        let (name, describe, run) =
            (format_ident!("__RetryUnmarked{index}"), sibling_name("describe", method), sibling_name("run", method));
        Some(quote! {
            trait #name {
                fn #describe(_: &mut #rt::UnmarkedHandler) -> #rt::Unmarked { #rt::Unmarked }
                fn #run(_: #rt::NoReceiver, (): (), (): ()) -> #rt::Unmarked { #rt::Unmarked }
            }
            impl<__RetryOwner: ?#rt::Sized> #name for __RetryOwner {}
        })
    }

    /// Statements that ask whether the handler fits the local `site`, and an expression for the answer.
    pub(crate) fn question(&self, rt: &Runtime) -> (TokenStream, TokenStream) {
        let span = blame(&self.path);
        let [site, causes, handler, reception] =
            ["site", "causes", "handler", "reception"].map(|name| located(name, span));
        let (describe, rt) = (self.call(rt, "describe", &quote!(&mut #handler)), rt.at(span));
        let statements = quote_spanned! {span=>
            let mut #handler = #rt::Handler::unknown();
            #rt::require_marked(#describe);
            let #reception = #site.param(#causes, #handler.signature).receive();
        };
        (statements, quote_spanned!(span=> #site.pair(#causes, #handler.signature, &#reception)))
    }
}

impl Expansion<'_> {
    /// Turns the local `result` into the function's.
    pub(super) fn recovery(&self) -> TokenStream {
        let [call, result, failed, subject, typed, arguments, site, causes, chosen, receiver] =
            ["call", "result", "failed", "subject", "typed", "arguments", "site", "causes", "chosen", "receiver"]
                .map(local);
        let rt = self.runtime;
        let (name_type, barred) = match &self.options.not_recoverable {
            Some(Written { value: list, .. }) => {
                let matches = matches(rt, list, self.ownership);
                (
                    Some(quote!(let (#typed, #result) = #rt::typed(#result);)),
                    quote!(#rt::written(#typed, |#subject| #matches)),
                )
            }
            None => (None, quote!(#rt::inherited())),
        };
        let stand_ins = self.handlers.iter().enumerate().filter_map(|(index, handler)| handler.stand_in(rt, index));
        let gather = self.scope.arguments.iter().rev().map(|argument| {
            let (conditions, value) =
                (&argument.conditions, self.passed_on(argument).unwrap_or_else(|| quote!(#rt::DestructuredOrUsedUp)));
            quote!(#conditions let #arguments = (#value, #arguments);)
        });
        let safe_way = safe_way(self.ownership);
        let offers = (0..self.handlers.len()).map(|index| self.offer(index));
        let arms = (0..self.handlers.len()).map(|index| self.delivery(index));
        let this = self
            .scope
            .receiver
            .as_ref()
            .filter(|name| self.is_at_hand(name))
            .map_or(quote!(#rt::NoSelf), |name| quote!(#name));
        quote! {
            '__retry_recovery: {
                #(#stand_ins)*
                #name_type
                let #failed = match #rt::conclude(&#call, #result, #barred) {
                    #rt::Ok(#failed) => #failed,
                    #rt::Err(#result) => break '__retry_recovery #result,
                };
                let #arguments = ();
                #(#gather)*
                let (#site, #failed) = #failed.site(&#arguments);
                let #causes = #site.causes().way();
                let #failed = #failed.heed_causes(#site.causes().#safe_way());
                #(#offers)*
                let (#chosen, #failed) = #failed.chosen();
                let mut #receiver = #rt::Some(#this);
                match #chosen {
                    #(#arms)*
                    _ => #failed.unhandled(),
                }
            }
        }
    }

    fn offer(&self, index: usize) -> TokenStream {
        let handler = &self.handlers[index];
        let (conditions, span) = (&handler.conditions, blame(&handler.path));
        let [failed, description, reception, wiring] =
            ["failed", "handler", "reception", &format!("wiring_{index}")].map(|name| located(name, span));
        let (ask, answer) = handler.question(self.runtime);
        let method = Ident::new(if handler.wiring == Wiring::Offered { "offer" } else { "require" }, span);
        let rt = self.runtime.at(span);
        let comparisons = self.handlers[..index].iter().enumerate().map(|(earlier, other)| {
            let (other_conditions, earlier) = (&other.conditions, located(&format!("wiring_{earlier}"), span));
            quote_spanned!(span=> #conditions #other_conditions #rt::compare(#earlier.claim(), #wiring.claim()).require_distinct();)
        });
        quote_spanned! {span=>
            #conditions let (#failed, #wiring) = { #ask #answer.#method(#failed, #index, #description, #reception) };
            #(#comparisons)*
        }
    }

    fn delivery(&self, index: usize) -> TokenStream {
        let handler = &self.handlers[index];
        let (conditions, span) = (&handler.conditions, blame(&handler.path));
        let [call, failed, arguments, receiver, held, taken, rest, returned, output, running, wiring] = [
            "call",
            "failed",
            "arguments",
            "receiver",
            "held",
            "taken",
            "rest",
            "returned",
            "output",
            "running",
            &format!("wiring_{index}"),
        ]
        .map(|name| located(name, span));
        let rt = self.runtime.at(span);
        let run = handler.call(self.runtime, "run", &quote_spanned!(span=> #rt::serve(&mut #receiver), #held, #taken));
        let finish = quote_spanned!(span=> #call.recovered(#wiring.finish(#output)));
        // A sync handler's output leaves before the await, so it need not be `Send`.
        let wait = if self.is_async {
            quote_spanned! {span=>
                let #running = match #wiring.start(#returned) {
                    #rt::Ok(#output) => break '__retry_delivery #finish,
                    #rt::Err(#running) => #running,
                };
                let #output = #running.await;
            }
        } else {
            quote_spanned!(span=> let #output = #wiring.now(#returned);)
        };
        let label = self.is_async.then(|| quote_spanned!(span=> '__retry_delivery:));
        quote_spanned! {span=>
            #conditions #rt::Some(#index) => #label {
                let (#held, #taken, #rest) = #wiring.deliver(#failed, #arguments);
                let #returned = #run;
                #wait
                #finish
            }
        }
    }

    /// A handler that lacks an argument would only be passed over, as one of other types is.
    pub(crate) fn check_handlers(&self, errors: &mut Errors) {
        for (index, argument) in self.scope.arguments.iter().enumerate() {
            if let Some(handler) = self.handlers.iter().find(|handler| index < handler.takes)
                && self.passed_on(argument).is_none()
            {
                let message = format!(
                    "`{}` recovers with this argument as the caller passed it, but part of it is dropped or it is used before the async block; bind it whole, and use it only inside",
                    spelling(&handler.path)
                );
                errors.at(&argument.pattern, message);
            }
        }
    }

    /// Code before an async block may have used a variable up, or kept it out of the future on purpose.
    fn is_at_hand(&self, name: &Ident) -> bool {
        !self.scope.used_before.contains(name) || self.usage.mentions(name)
    }

    fn passed_on(&self, argument: &Argument) -> Option<TokenStream> {
        let is_borrowed_apart = matches!(types::bare(&argument.ty), syn::Type::Reference(_))
            && !matches!(argument.pattern, Pat::Ident(_) | Pat::Reference(_));
        let is_as_passed = |binding: &&syn::PatIdent| {
            let name = &binding.ident;
            let may_have_changed = binding.mutability.is_some() && self.scope.used_before.contains(name);
            !may_have_changed
                && !self.scope.replaced.contains(name)
                && (types::is_primitive(&argument.ty) || self.is_at_hand(name))
        };
        rebuilt(&argument.pattern)
            .filter(|_| !is_borrowed_apart && bindings(&argument.pattern).iter().all(is_as_passed))
    }
}

/// The expression that puts a destructured argument together again, unless a part has been dropped.
fn rebuilt(pattern: &Pat) -> Option<TokenStream> {
    let all = |parts: &mut dyn Iterator<Item = &Pat>| parts.map(rebuilt).collect::<Option<Vec<_>>>();
    match pattern {
        Pat::Ident(syn::PatIdent { by_ref: None, subpat: None, ident, .. }) => Some(quote!(#ident)),
        Pat::Paren(paren) => rebuilt(&paren.pat),
        Pat::Reference(syn::PatReference { mutability: None, pat, .. }) => rebuilt(pat).map(|value| quote!(&#value)),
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
