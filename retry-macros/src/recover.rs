//! `#[recover]`: the function stays as written, and gains two hidden siblings.
//!
//! ```text
//! fn park(error: E, order: Order) -> T
//!
//! fn describe(&mut Handler<NoReceiver, ByValue<E>, (Order, ()), T, ..>) -> No  // It does not take the context.
//! fn run(NoReceiver, E, (Order, ()), ()) -> T
//! ```

use std::hash::{DefaultHasher, Hash, Hasher};

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote};
use syn::{GenericParam, Receiver, ReceiverKind, Safety, Signature, Type, parse_quote};

use crate::{
    errors::{Errors, refuse},
    expand::{Runtime, matches, sibling_name},
    function::{
        Function,
        body::ends_in_future,
        cfgs, parameters,
        scope::ValueKind,
        types::{self, Ownership},
    },
    options::{Matcher, RecoverOptions},
    tokens::{idents, local, mentions, nested_pairs, spelling},
};

pub(crate) fn expand(arguments: TokenStream, item: &TokenStream) -> TokenStream {
    let mut errors = Errors::default();
    let arguments = errors.keep(syn::parse2::<RecoverOptions>(arguments)).unwrap_or_default();
    let Some(mut function) = errors.keep(Function::read(item.clone(), "recover")) else { return quote!(#errors #item) };
    if errors.keep(check(&function.sig)).is_none() {
        return quote!(#errors #item);
    }
    let is_associated = arguments.is_associated || function.sig.receiver().is_some() || mentions(&function, "Self");
    let runtime = Runtime::new(arguments.runtime.as_ref());
    let written_context = arguments.take_context_parameter(&mut function.sig);
    let context = arguments.context.as_ref().map(|_| {
        let is_borrowed =
            written_context.as_ref().is_some_and(|parameter| ValueKind::of(&parameter.ty) == ValueKind::Copy);
        if is_borrowed { TakesContext::Reference } else { TakesContext::Value }
    });
    let siblings = Siblings {
        function: &function,
        runtime: &runtime,
        matchers: &arguments.matchers,
        on_stop: arguments.on_stop,
        is_paired: arguments.is_paired,
        is_associated,
        context,
    }
    .items();
    match (written_context, &arguments.context) {
        (Some(parameter), _) => function.sig.inputs.push(syn::FnArg::Typed(parameter)),
        (None, Some(name)) => add_context_parameter(&mut function, name, &runtime),
        (None, None) => {}
    }
    let path = format!("{}{}", if is_associated { "Self::" } else { "" }, function.sig.ident);
    let reason = format!(
        "nothing wires this recover function: add `recover = {path}` to a `#[retryable]`, or put `#[enable_retry]` on the `impl` or `mod` around both"
    );
    function.attrs.insert(0, parse_quote!(#[warn(dead_code, reason = #reason)]));
    if parameters(&function.sig).any(|parameter| ValueKind::of(&parameter.ty) == ValueKind::Owned) {
        // These types must be the retried function's, so the user cannot follow the lint's advice.
        function.attrs.push(parse_quote!(#[allow(clippy::needless_pass_by_value)]));
    }
    if let Some(name) = &arguments.context {
        let refusal =
            syn::Error::new(name.span(), "`context` needs the `std` feature of retry-runtime; add it in Cargo.toml");
        let refusal = refusal.into_compile_error();
        return quote!(#errors #function #siblings #runtime::if_std! { {} else { #refusal } });
    }
    quote!(#errors #function #siblings)
}

/// The context is passed by value, since a reference would change what an elided lifetime in the output means.
fn add_context_parameter(function: &mut Function, name: &Ident, rt: &Runtime) {
    let public = rt.public();
    function.sig.inputs.push(parse_quote!(#name: #public::RetryContext));
    // A future that the function returns must own it.
    if !ends_in_future(&function.block) {
        function.block.stmts.insert(0, parse_quote!(#[allow(clippy::shadow_same)] let #name = &#name;));
    }
}

fn check(sig: &Signature) -> syn::Result<()> {
    if let Safety::Unsafe(keyword) = &sig.safety {
        return refuse(keyword, "a recover function is called from safe code; remove `unsafe`");
    }
    match parameters(sig).map(|parameter| cfgs(&parameter.attrs)).find(|cfgs| !cfgs.is_empty()) {
        Some(cfgs) => {
            refuse(cfgs, "a recover function's parameters cannot have `#[cfg]`; put it on two versions of the function")
        }
        None => Ok(()),
    }
}

/// How the first parameter takes the error.
enum Takes<'a> {
    Nothing,
    Value(&'a Type),
    Reference(&'a Type),
}

/// How the last parameter takes the context.
#[derive(Clone, Copy)]
enum TakesContext {
    Value,
    Reference,
}

struct Siblings<'a> {
    /// The function, without a parameter for the context.
    function: &'a Function,
    runtime: &'a Runtime,
    context: Option<TakesContext>,
    matchers: &'a [Matcher],
    on_stop: bool,
    is_paired: bool,
    is_associated: bool,
}

impl Siblings<'_> {
    fn items(&self) -> TokenStream {
        let Function { vis, sig, attrs, .. } = self.function;
        let cfgs = cfgs(attrs);
        let [describe, run] = ["describe", "run"]
            .map(|role| if self.is_associated { sibling_name(role, &sig.ident) } else { format_ident!("{role}") });
        let (describe, run) = (self.describe(&describe), self.run(&run));
        let functions = quote!(#cfgs #[doc(hidden)] #vis #describe #cfgs #[doc(hidden)] #vis #run);
        if self.is_associated {
            return functions;
        }
        // The siblings go on a type with the function's name, so that one `use` imports all three.
        // Its span tells the naming lints that it is generated.
        let mut owner = sig.ident.clone();
        owner.set_span(Span::call_site());
        quote!(#cfgs #[doc(hidden)] #vis enum #owner {} #cfgs impl #owner { #functions })
    }

    fn takes(&self) -> Takes<'_> {
        match parameters(&self.function.sig).next().map(|error| types::ungroup(&error.ty)) {
            None => Takes::Nothing,
            Some(Type::Reference(reference))
                if reference.mutability.is_none()
                    && reference.lifetime.as_ref().is_none_or(|name| name.ident != "static") =>
            {
                Takes::Reference(types::ungroup(&reference.elem))
            }
            Some(error) => Takes::Value(error),
        }
    }

    fn argument_types(&self) -> Vec<&Type> {
        parameters(&self.function.sig).skip(1).map(|parameter| &*parameter.ty).collect()
    }

    fn receiver_type(&self) -> Type {
        let rt = self.runtime;
        match self.function.sig.receiver().map(|receiver: &Receiver| &receiver.kind) {
            None => parse_quote!(#rt::NoReceiver),
            Some(ReceiverKind::Reference(_, lifetime, mutability)) => parse_quote!(&#lifetime #mutability Self),
            Some(ReceiverKind::Typed(_, ty)) => (**ty).clone(),
            Some(_) => parse_quote!(Self),
        }
    }

    fn describe(&self, name: &Ident) -> TokenStream {
        let (rt, sig, handler) = (self.runtime, &self.function.sig, local("handler"));
        let (output, is_async) = types::eventual_output(sig);
        let asyncness = if is_async { quote!(#rt::IsAsync) } else { quote!(#rt::IsSync) };
        let param = match self.takes() {
            Takes::Nothing => quote!(#rt::NoError),
            Takes::Value(error) => quote!(#rt::ByValue<#error>),
            Takes::Reference(error) => quote!(#rt::ByRef<#error>),
        };
        let (receiver, taken, (filter, fill)) =
            (self.receiver_type(), nested_pairs(&self.argument_types()), self.filter(&output));
        let mut spellings: Vec<_> = self.matchers.iter().map(spelling).collect();
        spellings.sort();
        let mut hasher = DefaultHasher::new();
        (spellings, self.on_stop).hash(&mut hasher);
        let on_stop = self.on_stop.then(|| quote!(#handler.on_stop = true;));
        let (hash, generics, bounds) = (hasher.finish(), &sig.generics, &sig.generics.where_clause);
        let wants_context = if self.context.is_some() { quote!(#rt::Yes) } else { quote!(#rt::No) };
        let (described, value) = if self.is_paired {
            (quote!(#rt::Paired<#wants_context>), quote!(#rt::Paired(#wants_context)))
        } else {
            (wants_context.clone(), wants_context)
        };
        quote! {
            fn #name #generics(#handler: &mut #rt::Handler<#receiver, #param, #taken, #output, #asyncness, #filter, #hash>) -> #described #bounds {
                #fill
                #on_stop
                #value
            }
        }
    }

    /// The type of the matchers, and the statements that put them into the local `handler`.
    fn filter(&self, output: &Type) -> (TokenStream, TokenStream) {
        let (rt, generics, handler, subject) =
            (self.runtime, &self.function.sig.generics, local("handler"), local("subject"));
        if self.matchers.is_empty() {
            return (quote!(#rt::Unfiltered), TokenStream::new());
        }
        let error = match (self.takes(), types::result_parts(output)) {
            (Takes::Value(error), _) | (_, Some((_, error))) => Some(error),
            (Takes::Reference(error), None) if types::ownership(error, generics) != Ownership::Owning => Some(error),
            _ => None,
        };
        let matches =
            matches(rt, self.matchers, error.map_or(Ownership::Owning, |error| types::ownership(error, generics)));
        let (filter, ty) = error.map_or((quote!(UntypedFilter), quote!(UntypedFilter)), |error| {
            (quote!(TypedFilter), quote!(TypedFilter<#error>))
        });
        let idents = self.matchers.iter().flat_map(idents).map(|word| word.to_string());
        (
            quote!(#rt::#ty),
            quote!(#handler.filter = #rt::Some(#rt::#filter(|#subject| #matches)); #handler.names = &[#(#idents),*];),
        )
    }

    fn run(&self, name: &Ident) -> TokenStream {
        let (rt, sig, receiver, error) = (self.runtime, &self.function.sig, local("receiver"), local("error"));
        let (mut output, is_async) = types::eventual_output(sig);
        let (mut generics, mut receiver_type) = (sig.generics.clone(), self.receiver_type());
        // The sibling has no `self`, so the lifetime that the output takes from the receiver must be written out.
        if let Type::Reference(reference) = &mut receiver_type {
            let lifetime = reference.lifetime.get_or_insert_with(|| {
                generics.params.insert(0, parse_quote!('__retry));
                parse_quote!('__retry)
            });
            output = types::with_lifetimes(&output, |written| written.ident == "_", lifetime);
        }
        let (error_type, error_argument) = match self.takes() {
            Takes::Nothing => (quote!(()), None),
            Takes::Value(ty) => (quote!(#ty), Some(quote!(#error))),
            Takes::Reference(ty) => {
                generics.params.push(GenericParam::Type(parse_quote!(__RetryError)));
                (quote!(#rt::BorrowedCause<__RetryError, #ty>), Some(quote!(#error.get())))
            }
        };
        let argument_types = self.argument_types();
        let names: Vec<_> = (0..argument_types.len()).map(|index| local(&format!("argument_{index}"))).collect();
        let (pattern, taken) = (nested_pairs(&names), nested_pairs(&argument_types));
        let (public, context) = (rt.public(), local("context"));
        let (context_type, context_argument) = match self.context {
            None => (quote!(()), None),
            Some(TakesContext::Value) => (quote!(#public::RetryContext), Some(quote!(#context))),
            Some(TakesContext::Reference) => (quote!(#public::RetryContext), Some(quote!(&#context))),
        };
        let passed = sig
            .receiver()
            .map(|_| quote!(#receiver))
            .into_iter()
            .chain(error_argument)
            .chain(names.iter().map(|name| quote!(#name)))
            .chain(context_argument);
        let (function, owner) = (&sig.ident, self.is_associated.then(|| quote!(Self::)));
        let (asyncness, wait) = if is_async { (quote!(async), quote!(.await)) } else { Default::default() };
        let bounds = &generics.where_clause;
        quote! {
            #asyncness fn #name #generics(#receiver: #receiver_type, #error: #error_type, #pattern: #taken, #context: #context_type) -> #output #bounds {
                #owner #function(#(#passed),*) #wait
            }
        }
    }
}
