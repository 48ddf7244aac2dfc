//! `#[retryable]`: read, check, and rewrite the body in its place.

use proc_macro2::{Ident, TokenStream};
use quote::quote;
use syn::{
    Block, FnArg, Pat, Signature, Stmt, Token, Type,
    parse::{ParseStream, Parser},
    parse_quote,
    punctuated::Punctuated,
};

use crate::{
    errors::{Errors, refuse},
    expand::{
        Expansion, Handler, Requirement, Retried, Runtime, check_names, doc_sentence, job_items, result_of_attempts,
    },
    function::{
        Function,
        body::{ends_in_future, locate},
        scope::Scope,
        stream::StreamOutput,
        types,
        usage::Usage,
    },
    options::{Defaults, Hook, Options},
    tokens::{idents, local, mentions, rename_self, spelling},
};

pub(crate) fn expand(arguments: TokenStream, item: &TokenStream) -> TokenStream {
    let mut errors = Errors::default();
    let Input { paired, is_refused, defaults, written } =
        errors.keep(split_input.parse2(arguments)).unwrap_or_default();
    let Some(mut function) = errors.keep(Function::read(item.clone(), "retryable")) else {
        return quote!(#errors #item);
    };
    let in_future = function.sig.asyncness.is_none()
        && (types::eventual_output(&function.sig).1 || ends_in_future(&function.block));

    let mut options = read_options(&function, in_future, written, defaults, &mut errors);
    options.is_refused_by_block |= is_refused;
    let can_await = in_future || function.sig.asyncness.is_some();
    let stream = errors.keep(stream_output(&function.sig, &options, can_await));
    // A stream's attempts run when it is polled, and no fallback serves it.
    let (is_async, paired) = if options.resume.is_some() { (true, Vec::new()) } else { (can_await, paired) };
    let connection = options.take_job_transaction(&mut function.sig);
    options.check_job(&function.sig, connection.is_some(), &mut errors);
    if !options.is_refused_by_block {
        options.check(is_async, &function.sig.ident, !paired.is_empty(), &mut errors);
        options.check_request(&function.sig, &mut errors);
        options.check_shared_state(function.sig.receiver().is_some(), &mut errors);
    }
    if function.sig.receiver().is_none() {
        options.refuse_defaults_using_self(&function.sig.ident, &mut errors);
    }
    let of_job = options.durable.as_ref().map(|_| parse_quote!(::retry_durable));
    let runtime = Runtime::new(options.runtime.as_ref().map(|written| &written.value).or(of_job.as_ref()));
    let result = stream.as_ref().and_then(|stream| match stream {
        Some(stream) => Some(result_of_attempts(stream, &runtime)),
        None => errors.keep(result_type(&function.sig, in_future)),
    });
    let stream = stream.flatten();
    let mut arguments = Scope::of(&function.sig);
    let listed = |path: &syn::ExprPath| {
        // Checking for a missing `#[recover]` takes a `use` of the path, which an argument of the same name would break.
        let is_shadowed = path.path.get_ident().is_some_and(|name| arguments.variable(name).is_some());
        let requirement = if is_shadowed { Requirement::Required } else { Requirement::Listed };
        Handler { requirement, ..Handler::listed(path) }
    };
    let handlers = options.recover.as_ref().map_or(paired, |list| list.value.iter().map(listed).collect());
    if !handlers.is_empty() {
        name_ignored_arguments(&mut function.sig);
        arguments = Scope::of(&function.sig);
    }
    arguments.find_lendable(&function.sig, &function.block);
    arguments.is_in_move_block = stream.is_some();

    let mut needs_mut_self = false;
    let Function { attrs, sig, block, .. } = &mut function;
    let is_retried_again = attrs.iter().any(|attr| mentions(attr.path(), "retryable"));
    let found = locate(block, in_future, &mut arguments, &mut |body, scope| {
        check_names(&options, scope, &mut errors);
        options.check_resume(scope, body, &mut errors);
        let Some(result) = result.as_ref().filter(|_| errors.is_empty() && !options.is_refused_by_block) else {
            return keep_body(body, &options, &runtime);
        };
        let ownership = types::error_ownership(stream.as_ref().map_or(result, |stream| &stream.item), &sig.generics);
        let result = &types::without_impl_trait(result);
        let expansion = Expansion {
            options: &options,
            runtime: &runtime,
            handlers: &handlers,
            scope,
            usage: Usage::of(body),
            result,
            stream: stream.as_ref(),
            ownership,
            is_async,
            retried: Retried::Function { is_retried_again },
            reads_expressions: false.into(),
            makes_clones: false.into(),
        };
        expansion.check_handlers(&mut errors);
        expansion.check_hedge(&mut errors);
        expansion.check_request_builders(body, &mut errors);
        if !errors.is_empty() {
            return keep_body(body, &options, &runtime);
        }
        needs_mut_self = expansion.needs_mut_self();
        body.stmts = vec![Stmt::Expr(syn::Expr::Verbatim(expansion.statements(body)), None)];
    });
    errors.keep(found);
    if let (true, Some(FnArg::Receiver(receiver))) = (needs_mut_self, function.sig.inputs.first_mut()) {
        receiver.mutability.get_or_insert_default();
    }
    if errors.is_empty() && !options.is_refused_by_block {
        function.added_doc = added_doc(&function, &options);
    }
    if options.durable.is_some() {
        let names_self = handlers.iter().any(|handler| mentions(&handler.path, "Self"));
        let items = job_items(function, &options, &runtime, connection.as_ref(), names_self, errors.is_empty());
        return quote!(#errors #items);
    }
    quote!(#errors #function)
}

/// The options that are `written`, with those of the blocks around the function.
fn read_options(
    function: &Function,
    in_future: bool,
    written: TokenStream,
    defaults: Vec<Defaults>,
    errors: &mut Errors,
) -> Options {
    let receiver = receiver_name(function, in_future);
    let mut options = Options::read(receiver.iter().fold(written, rename_self), errors);
    for mut defaults in defaults {
        defaults.tokens = receiver.iter().fold(defaults.tokens, rename_self);
        let uses = |name: &Ident, hook: Option<&Hook>| {
            [function.block.clone()]
                .into_iter()
                .chain(hook.map(Hook::as_block))
                .any(|mut code| Usage::of(&mut code).mentions(name))
        };
        options.inherit(&defaults, &uses);
    }
    options
}

/// The user's options, and what `#[enable_retry]` has put before them.
#[derive(Default)]
struct Input {
    paired: Vec<Handler>,
    /// Whether the block has reported a mistake in the wiring.
    is_refused: bool,
    /// Those of the innermost block come first.
    defaults: Vec<Defaults>,
    written: TokenStream,
}

/// Splits off `@[handlers]`, a `!` after a mistake, and each `@{defaults}`.
fn split_input(input: ParseStream<'_>) -> syn::Result<Input> {
    let (mut paired, mut defaults) = (Vec::new(), Vec::new());
    if input.parse::<Option<Token![@]>>()?.is_some() {
        let list: proc_macro2::Group = input.parse()?;
        paired.extend(Punctuated::<Handler, Token![,]>::parse_terminated.parse2(list.stream())?);
    }
    let is_refused = input.parse::<Option<Token![!]>>()?.is_some();
    while input.peek(Token![@]) {
        defaults.push(input.parse()?);
    }
    Ok(Input { paired, is_refused, defaults, written: input.parse()? })
}

/// The name that async-trait has given to `self` in the body, if it has.
fn receiver_name(function: &Function, in_future: bool) -> Option<Ident> {
    let mut name = None;
    if in_future && function.sig.receiver().is_some() {
        locate(&mut function.block.clone(), in_future, &mut Scope::of(&function.sig), &mut |_, scope| {
            name.clone_from(&scope.receiver);
        })
        .ok()?;
    }
    name.filter(|name| name != "self")
}

/// The stream that `resume` retries. Without that option, only the opening of one inside a `Result` is retried.
fn stream_output(sig: &Signature, options: &Options, can_await: bool) -> syn::Result<Option<StreamOutput>> {
    let output = types::eventual_output(sig).0;
    let is_unread = options.unreadable.iter().any(|key| key == "resume");
    match (&options.resume, StreamOutput::of(&output)) {
        (None, Some(stream)) if is_unread => Ok(Some(stream)),
        (None, Some(stream)) if !stream.can_fail_to_open => refuse(
            output,
            "a stream is retried from where it broke; add `resume = |event| after = event.id` for an argument `mut after`, or `resume = |_| ()` for a live feed",
        ),
        (None, _) => Ok(None),
        (Some(resume), None) => refuse(
            &resume.key,
            "`resume` gives the caller a stream of its own; return `impl Stream<Item = Result<T, E>>` or a `BoxStream`, alone or in a `Result`",
        ),
        (Some(_), Some(stream)) if stream.can_fail_to_open && !can_await => {
            refuse(&sig.ident, "the retries of a stream's opening must wait; make this an `async fn`")
        }
        (Some(_), Some(stream)) if types::is_clearly_not_result(&stream.item) => {
            refuse(&stream.item, "a stream says that it broke with an `Err` item; make its items `Result<T, E>`")
        }
        (Some(_), stream) => Ok(stream),
    }
}

fn result_type(sig: &Signature, in_future: bool) -> syn::Result<Type> {
    if let Some(constness) = sig.constness {
        return refuse(constness, "a `const fn` cannot wait between attempts; remove `const`");
    }
    let (output, is_awaited) = types::eventual_output(sig);
    if in_future && !is_awaited {
        return Ok(parse_quote!(<#output as ::core::future::Future>::Output));
    }
    let is_type_parameter = sig.generics.type_params().any(|parameter| parameter.ident == spelling(&output));
    if !is_type_parameter && !types::is_clearly_not_result(&output) {
        return Ok(output);
    }
    let message = "`#[retryable]` needs a function that can fail; return `Result<T, E>`";
    if matches!(sig.output, syn::ReturnType::Default) { refuse(&sig.ident, message) } else { refuse(output, message) }
}

/// Gives each `_` argument a name, since a recover function may take an argument that the body ignores.
fn name_ignored_arguments(sig: &mut Signature) {
    for (index, input) in sig.inputs.iter_mut().enumerate() {
        let FnArg::Typed(typed) = input else { continue };
        if matches!(*typed.pat, Pat::Wild(_)) {
            let name = local(&format!("argument_{index}"));
            *typed.pat = parse_quote!(#name);
        } else if idents(&typed.pat).any(|word| word != "_" && word.to_string().starts_with('_')) {
            typed.attrs.push(parse_quote!(#[allow(clippy::used_underscore_binding)]));
        }
    }
}

/// Leaves the body as it is after a mistake, so that the editor and the callers keep working.
fn keep_body(body: &mut Block, options: &Options, runtime: &Runtime) {
    if options.transaction().or(options.job_transaction()).is_some() {
        // The transaction's type is not known, so each use of it would be another error.
        *body = parse_quote!({ #runtime::consume(()) });
    } else if let Some(name) = options.context.as_ref().map(|written| &written.value) {
        body.stmts.insert(0, parse_quote!(let #name = #runtime::unexpanded_context();));
    }
}

fn added_doc(function: &Function, options: &Options) -> Option<String> {
    let sentence = doc_sentence(options)?;
    // Without a heading of its own, the sentence would read as part of the last section.
    let has_sections =
        function.attrs.iter().any(|attr| attr.path().is_ident("doc") && spelling(&attr.meta).contains("# "));
    Some(format!("{}\n {sentence}", if has_sections { "\n # Retries\n" } else { "" }))
}
