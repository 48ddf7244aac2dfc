//! `retrying!`: the attribute's loop, around a block that stays where it is.

use proc_macro2::{TokenStream, TokenTree};
use quote::quote;
use syn::{
    Block, Expr, ExprClosure, Generics, Pat, ReturnType, Token, Type,
    parse::{ParseStream, Parser},
    parse_quote,
};

use crate::{
    errors::{Errors, refuse},
    expand::{Expansion, Handler, Retried, Runtime},
    function::{scope::Scope, types, usage::Usage},
    options::{Name, Options, Written},
    tokens::{mentions, nest_inner_attributes, ungroup},
};

const NO_BLOCK: &str = "`retrying!` ends with the block to retry; write `retrying!(max_attempts = 3, || { .. })`, or `retrying!(async || { .. }).await`";

/// What the closure's notation says.
struct Notation {
    is_async: bool,
    capture: Option<Token![move]>,
    context: Option<syn::Ident>,
    result: Option<Type>,
    body: Block,
}

pub(crate) fn expand(input: TokenStream) -> TokenStream {
    let mut errors = Errors::default();
    let Some((written, notation)) = errors.keep(split(nest_inner_attributes(input))) else {
        return quote!({ #errors });
    };
    let Notation { is_async, capture, context, result, mut body } = notation;
    let context = context.map(|name| quote!(context = #name,));
    let options = Options::read(quote!(#context #written), &mut errors);
    options.check(is_async, &quote!(), false, &mut errors);
    options.check_shared_state(mentions(&body, "self"), &mut errors);
    check_for_block(&options, &body, &mut errors);
    options.check_request_of_block(&mut errors);
    let runtime = Runtime::new(options.runtime.as_ref().map(|written| &written.value));
    let asyncness = is_async.then(|| quote!(async #capture));
    let named = result.as_ref().map(types::without_impl_trait);
    let result_type = named.clone().unwrap_or_else(|| parse_quote!(::core::result::Result<_, _>));
    if !errors.is_empty() {
        // A value of no particular type keeps the code around from adding errors of its own.
        return quote!(#asyncness { #errors });
    }

    let handlers: Vec<_> = options.recover.iter().flat_map(|list| &list.value).map(Handler::listed).collect();
    let scope = Scope::of_locals(options.clone.iter().flat_map(|list| &list.value).map(|Name(name)| name));
    let expansion = Expansion {
        options: &options,
        runtime: &runtime,
        handlers: &handlers,
        scope: &scope,
        usage: Usage::of(&mut body),
        result: &result_type,
        stream: None,
        ownership: types::error_ownership(&result_type, &Generics::default()),
        is_async,
        retried: Retried::Block { hides_error_type: is_async && named.is_none() && only_returns_ok(&body) },
        reads_expressions: false.into(),
        makes_clones: false.into(),
    };
    let statements = expansion.statements(&body);
    quote!(#asyncness { #statements })
}

/// Splits the options from the closure, which starts at the first comma from which the rest is one.
fn split(input: TokenStream) -> syn::Result<(TokenStream, Notation)> {
    let tokens: Vec<_> = input.into_iter().collect();
    let is_comma = |token: &TokenTree| matches!(token, TokenTree::Punct(comma) if comma.as_char() == ',');
    let starts =
        (0..tokens.len()).filter(|&at| (at == 0 || is_comma(&tokens[at - 1])) && may_start_closure(&tokens[at]));
    let mut mistake = None;
    for start in starts {
        let closure = |input: ParseStream<'_>| {
            let closure: Expr = input.parse()?;
            input.parse::<Option<Token![,]>>()?;
            if input.is_empty() {
                Ok(closure)
            } else {
                Err(input.error("the options of `retrying!` come before the block"))
            }
        };
        match closure.parse2(tokens[start..].iter().cloned().collect()).as_ref().map(ungroup) {
            Ok(Expr::Closure(closure)) => {
                return Ok((tokens[..start].iter().cloned().collect(), read(closure.clone())?));
            }
            Ok(other) => mistake = Some(syn::Error::new_spanned(other, NO_BLOCK)),
            Err(error) => mistake = Some(error.clone()),
        }
    }
    Err(mistake.unwrap_or_else(|| syn::Error::new_spanned(tokens.last(), NO_BLOCK)))
}

fn may_start_closure(token: &TokenTree) -> bool {
    match token {
        TokenTree::Punct(bar) => bar.as_char() == '|',
        TokenTree::Ident(word) => word == "async" || word == "move",
        TokenTree::Group(_) => true,
        TokenTree::Literal(_) => false,
    }
}

fn read(closure: ExprClosure) -> syn::Result<Notation> {
    let context = match closure.inputs.iter().map(without_type).collect::<Vec<_>>()[..] {
        [] | [Pat::Wild(_)] => None,
        [Pat::Ident(name)] => Some(name.ident.clone()),
        _ => return refuse(&closure.inputs, "the block can take only the context; write `||` or `|ctx|`"),
    };
    let (is_async, body) = match ungroup(&closure.body) {
        // The attempts share the locals, so the `move` of an `|| async move { .. }` has nothing to do.
        Expr::Async(future) if closure.asyncness.is_none() => (true, future.block.clone()),
        Expr::Block(block) if block.label.is_none() && block.attrs.is_empty() => {
            (closure.asyncness.is_some(), block.block.clone())
        }
        _ => {
            let body = &closure.body;
            (closure.asyncness.is_some(), parse_quote!({ #body }))
        }
    };
    if let (Some(capture), false) = (closure.capture, is_async) {
        return refuse(capture, "the block runs in place and borrows what it uses; remove `move`");
    }
    let result = match closure.output {
        ReturnType::Default => None,
        ReturnType::Type(_, ty) if types::is_clearly_not_result(&ty) && !matches!(*ty, Type::Infer(_)) => {
            return refuse(ty, "`retrying!` needs a block that can fail; return `Result<T, E>`");
        }
        ReturnType::Type(_, ty) => Some(*ty).filter(|ty| !matches!(ty, Type::Infer(_))),
    };
    Ok(Notation { is_async, capture: closure.capture, context, result, body })
}

fn without_type(pattern: &Pat) -> &Pat {
    if let Pat::Type(typed) = pattern { &typed.pat } else { pattern }
}

/// Whether the block makes no error of its own, so that nothing in it says what its error type is.
fn only_returns_ok(body: &Block) -> bool {
    body.stmts.last().is_some_and(|last| mentions(last, "Ok")) && !mentions(body, "Err")
}

fn check_for_block(options: &Options, body: &Block, errors: &mut Errors) {
    if let Some(durable) = &options.durable {
        errors.at(
            durable,
            "a block cannot be found again after a restart; move it to a function with `#[retryable(durable(..))]`",
        );
    }
    if let Some(resume) = &options.resume {
        errors.at(resume, "a stream outlives the block; move it to a function with `#[retryable(resume = ..)]`, or call a template's `stream`");
    }
    if let Some(keep) = &options.keep {
        errors.at(keep, "all attempts of a block share its locals already; remove `keep`");
    }
    for Name(name) in options.clone.iter().flat_map(|list| &list.value).filter(|Name(name)| name == "self") {
        errors.at(name, "a block cannot have a `self` of its own; write `self.clone()` inside it");
    }
    if let Some(Written { key, value, .. }) = &options.idempotent {
        if value.name.is_none() && value.store.is_none() && options.unreadable.is_empty() {
            errors.at(key, "two blocks in one function would share their keys, so `idempotent` needs a `name` here; add `name = \"payment\"`");
        } else if value.store.is_none() && options.unreadable.is_empty() && mentions(body, "self") {
            errors.at(
                key,
                "all instances would share this block's keys, so it must name its store; add `store = self.store`",
            );
        }
    }
}
