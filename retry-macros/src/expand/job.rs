//! `durable`: the function becomes one that makes a `Job`, one that makes its `Handler`, and a hidden one that is one run.

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::{AttrStyle, Attribute, FnArg, Pat, Type, ext::IdentExt, parse_quote};

use super::{expansion::Expansion, handler::sibling_name, runtime::Runtime, values::borrowed_key};
use crate::{
    function::{Function, cfgs, parameters},
    options::{Options, Written, given},
    tokens::{error_span, local, mentions},
};

impl Expansion<'_> {
    /// The statement that readies the job for its attempt, and declares the local `lent`, which has its transaction.
    pub(super) fn before_job_attempt(&self) -> Option<TokenStream> {
        let [run, lent, options] = ["run", "lent", "options"].map(local);
        let mutability = self.options.job_transaction().map(|_| quote!(mut));
        self.options
            .durable
            .as_ref()
            .map(|_| quote!(let #mutability #lent = #run.before_attempt(#options.attempt_timeout()).await;))
    }

    /// The attempt's future. That gives the result of `body`, which is an expression that awaits, or else a `RetryError`.
    pub(super) fn in_job_transaction(name: &Written<Ident>, body: &TokenStream) -> TokenStream {
        let ([run, lent, outcome], name) = (["run", "lent", "outcome"].map(local), &name.value);
        quote! {
            async {
                let #outcome = {
                    let #name = (&mut #lent).connection();
                    let #outcome = #body;
                    #outcome
                };
                #run.commit(&mut #lent, #outcome).await
            }
        }
    }

    /// Ends the run after `attempts` unless those are over.
    pub(super) fn after_job_attempt(attempts: &TokenStream) -> TokenStream {
        let [run, lent, result] = ["run", "lent", "result"].map(local);
        quote!({
            let #result = #attempts;
            if !#run.after_attempt(#lent).await {
                return #result;
            }
            #result
        })
    }

    /// The statement that takes back the local `chosen`, unless the end of the job's attempts has been stored.
    pub(super) fn before_job_fallback(&self) -> Option<TokenStream> {
        let (rt, [run, chosen]) = (self.runtime, ["run", "chosen"].map(local));
        let is_stored = self.options.durable.as_ref().map(|_| quote!(#run.before_fallback().await))?;
        Some(quote!(let #chosen = if #chosen.is_some() && #is_stored { #chosen } else { #rt::None };))
    }
}

/// `function` has its body expanded if it `is_valid`, and has lost the parameter whose type is `connection`.
pub(crate) fn job_items(
    mut function: Function,
    options: &Options,
    rt: &Runtime,
    connection: Option<&Type>,
    names_self: bool,
    is_valid: bool,
) -> TokenStream {
    let (public, [run, this, result]) = (rt.public(), ["run", "this", "result"].map(local));
    let (ident, vis, cfgs) = (function.sig.ident.clone(), function.vis.clone(), cfgs(&function.attrs));
    let is_of_api = |attr: &Attribute| {
        matches!(attr.style, AttrStyle::Outer) && ["doc", "deprecated"].iter().any(|name| attr.path().is_ident(name))
    };
    let of_api: Vec<_>;
    (of_api, function.attrs) = function.attrs.drain(..).partition(is_of_api);
    let allowed = function.attrs.iter().filter(|attr| attr.path().is_ident("allow"));
    let allowed: TokenStream =
        allowed.filter(|attr| matches!(attr.style, AttrStyle::Outer)).map(|attr| quote!(#attr)).collect();
    let added_doc = function.added_doc.take().map(|text| quote!(#[doc = #text]));
    let arguments = Argument::all(&function);
    let (handler, name) = (format_ident!("{}_handler", ident.unraw(), span = ident.span()), options.job_name());
    let (this_parameter, has_self) = (quote!(self: #rt::Arc<Self>), function.sig.receiver().is_some());
    let this_parameter = has_self.then_some(this_parameter);
    let inputs = arguments.iter().map(|Argument { cfgs, name, ty, .. }| quote!(#cfgs #name: #ty));
    let job = if is_valid { make_job(options, rt, &arguments) } else { quote!(#rt::consume(())) };
    let enqueuing = quote! {
        #(#of_api)* #added_doc #cfgs #allowed
        #[must_use = "a job runs only once it is enqueued: `jobs.enqueue(job).await`"]
        #[allow(unused_variables, clippy::needless_pass_by_value, clippy::used_underscore_binding)]
        #vis fn #ident(#(#inputs),*) -> #public::Job { #job }
    };
    let handler_doc = format!("Lets a worker run the jobs that `{ident}` makes.");
    let handler_head =
        quote!(#[doc = #handler_doc] #cfgs #allowed #vis fn #handler(#this_parameter) -> #public::Handler);
    if !is_valid {
        return quote!(#enqueuing #handler_head { #rt::consume(()) });
    }

    let (runner, connection) = (sibling_name("job", &ident), connection.map_or(quote!(()), |ty| quote!(#ty)));
    (function.sig.ident, function.vis) = (runner.clone(), syn::Visibility::Inherited);
    function.sig.inputs.push(FnArg::Typed(parse_quote!(#run: &#rt::Run<#connection>)));
    function.attrs.push(parse_quote!(#[allow(clippy::too_many_arguments)]));
    // The key is made at the enqueue, so an argument that only it uses would seem unused here.
    for Argument { cfgs, name, .. } in &arguments {
        if options.job_key().is_some_and(|key| mentions(key, &name.to_string())) {
            function.block.stmts.insert(0, parse_quote!(#cfgs let _ = &#name;));
        }
    }
    // Only a function that names `Self` is known to be in an `impl`. Any other can stand inside its handler.
    let (path, beside, inside) = if has_self || names_self || mentions(&function, "Self") {
        (quote!(Self::#runner), Some(&function), None)
    } else {
        (quote!(#runner), None, Some(&function))
    };
    let [share, borrow] =
        [quote!(let #this = #rt::Arc::clone(&self);), quote!(&*#this,)].map(|code| has_self.then_some(code));
    let values = arguments.iter().map(|Argument { cfgs, ty, stored_as, .. }| {
        let read = quote_spanned!(error_span(ty)=> argument::<#ty>);
        quote!(#cfgs #run.#read(#stored_as)?)
    });
    let stored_names = arguments.iter().map(|Argument { cfgs, stored_as, .. }| quote!(#cfgs #stored_as));
    quote! {
        #enqueuing
        #handler_head {
            #inside
            #rt::handler::<#connection, _>(#name, &[#(#stored_names),*], move |#run| {
                #share
                async move {
                    let #result = #path(#borrow #(#values,)* &#run).await;
                    #run.end(&#result, #rt::text_of(&#result).formatter())
                }
            })
        }
        #beside
    }
}

fn make_job(options: &Options, rt: &Runtime, arguments: &[Argument]) -> TokenStream {
    let (job, name) = (local("job"), options.job_name());
    let key = options.job_key().map(borrowed_key).map(|key| quote!(let #job = #job.key(#key);));
    let limit = given(options.plain.attempt_timeout.as_ref()).known().map(|limit| {
        let (seconds, nanos) = (limit.as_secs(), limit.subsec_nanos());
        quote!(let #job = #job.attempt_timeout(#rt::duration(#seconds, #nanos));)
    });
    let arguments = arguments.iter().map(|Argument { cfgs, name, ty, stored_as }| {
        let write = quote_spanned!(error_span(ty)=> argument::<#ty>);
        quote!(#cfgs let #job = #job.#write(#stored_as, &#name);)
    });
    quote!(let #job = #rt::JobBuilder::new(#name); #key #limit #(#arguments)* #job.build())
}

struct Argument {
    cfgs: TokenStream,
    name: Ident,
    ty: Type,
    /// Its name without a leading `_`, so that an argument which is no longer used can keep its place.
    stored_as: String,
}

impl Argument {
    fn all(function: &Function) -> Vec<Self> {
        let of = |(place, typed): (usize, &syn::PatType)| {
            let name =
                if let Pat::Ident(bound) = &*typed.pat { bound.ident.clone() } else { format_ident!("_{place}") };
            let written = name.unraw().to_string();
            let stored_as = written.strip_prefix('_').unwrap_or(&written).to_owned();
            Self { cfgs: cfgs(&typed.attrs), name, ty: (*typed.ty).clone(), stored_as }
        };
        parameters(&function.sig).enumerate().map(of).collect()
    }
}
