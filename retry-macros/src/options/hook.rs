//! `before_retry`, `on_give_up` and `resume`: the user's code, written in an option.

use proc_macro2::Ident;
use syn::{
    Block, Expr, ExprClosure, Item, Macro, parse_quote,
    visit::{self, Visit},
};

use crate::{
    errors::refuse,
    function::usage::Usage,
    tokens::{mentions, ungroup},
};

/// The macros that await without saying so.
const AWAITING_MACROS: [&str; 4] = ["select", "select_biased", "join", "try_join"];

pub(crate) struct Hook(pub(crate) Expr);

impl Hook {
    pub(super) fn before_retry(_: &str, expr: Expr) -> syn::Result<Self> {
        let hook = Self(expr);
        match hook.closure() {
            Some(closure) if !(1..=2).contains(&closure.inputs.len()) => {
                refuse(&hook.0, "`before_retry` is given the error; write `|error| ..`, or `|_| ..` to ignore it")
            }
            _ => Ok(hook),
        }
    }

    pub(super) fn on_give_up(_: &str, expr: Expr) -> syn::Result<Self> {
        let hook = Self(expr);
        match hook.closure() {
            Some(closure) if closure.inputs.len() != 2 => {
                refuse(&hook.0, "`on_give_up` is given the error and the context; write `|error, ctx| ..`")
            }
            _ if hook.awaits() => refuse(
                &hook.0,
                "`on_give_up` only rewrites the error, and cannot wait; do async work in a `#[recover]` function",
            ),
            _ => Ok(hook),
        }
    }

    pub(super) fn resume(_: &str, expr: Expr) -> syn::Result<Self> {
        let hook = Self(expr);
        match hook.closure() {
            Some(closure) if closure.capture.is_some() => {
                refuse(closure.capture, "with `move`, `resume` would change only its own copy of the cursor; remove it")
            }
            Some(closure) if closure.inputs.len() != 1 || hook.awaits() => refuse(
                &hook.0,
                "`resume` is given each item, and cannot wait; write `|event| after = event.id`, or `|_| ()` for a live feed",
            ),
            _ => Ok(hook),
        }
    }

    /// The closure, unless the hook is a function's name or the like.
    pub(crate) fn closure(&self) -> Option<&ExprClosure> {
        if let Expr::Closure(closure) = ungroup(&self.0) { Some(closure) } else { None }
    }

    /// The hook as a block, to be asked which variables it uses.
    pub(crate) fn as_block(&self) -> Block {
        let hook = &self.0;
        parse_quote!({ #hook })
    }

    /// Whether it uses the variable `name` from outside it.
    pub(super) fn uses(&self, name: &Ident) -> bool {
        Usage::of(&mut self.as_block()).mentions(name)
    }

    /// Whether only async code can run it.
    pub(crate) fn awaits(&self) -> bool {
        self.closure().is_some_and(|closure| {
            let mut search =
                AwaitSearch(closure.asyncness.is_some() || matches!(ungroup(&closure.body), Expr::Async(_)));
            search.visit_expr(&closure.body);
            search.0
        })
    }
}

struct AwaitSearch(bool);

impl Visit<'_> for AwaitSearch {
    fn visit_expr(&mut self, expr: &Expr) {
        match expr {
            Expr::Await(_) => self.0 = true,
            Expr::Async(_) | Expr::Closure(_) => {}
            _ => visit::visit_expr(self, expr),
        }
    }

    fn visit_macro(&mut self, invocation: &Macro) {
        let is_named = |name: &&str| invocation.path.segments.last().is_some_and(|last| last.ident == name);
        let tokens = &invocation.tokens;
        self.0 |= AWAITING_MACROS.iter().any(is_named) || (mentions(tokens, "await") && !mentions(tokens, "async"));
    }

    fn visit_item(&mut self, _: &Item) {}
}
