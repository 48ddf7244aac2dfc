//! What `resume` may change.

use proc_macro2::{Delimiter, Ident, TokenStream, TokenTree};
use quote::ToTokens;
use syn::{
    BinOp, Block, Expr, Item, PatIdent,
    visit::{self, Visit},
};

use super::retryable::Options;
use crate::{
    errors::Errors,
    function::{
        scope::{Scope, ValueKind},
        usage::Usage,
    },
    tokens::{flatten, idents, is_one_of, spelling, ungroup},
};

impl Options {
    /// Whether `name` is an owned `mut` argument that `resume` uses, and so may move.
    pub(crate) fn is_cursor(&self, name: &Ident, scope: &Scope) -> bool {
        is_owned_and_mut(name, scope) && self.resume.as_ref().is_some_and(|resume| resume.value.uses(name))
    }

    pub(crate) fn check_resume(&self, scope: &Scope, body: &Block, errors: &mut Errors) {
        if self.resume.is_some() {
            self.check_assignments(scope, errors);
            self.check_for_replays(scope, body, errors);
        }
    }

    /// Refuses each way to a cursor that the next attempt would not see moved.
    fn check_for_replays(&self, scope: &Scope, body: &Block, errors: &mut Errors) {
        let names = || scope.variables.iter().map(|variable| &variable.name);
        let has_cursor = names().any(|name| self.is_cursor(name, scope));
        for name in names().filter(|name| is_owned_and_mut(name, scope)) {
            let (is_cursor, is_kept) = (self.is_cursor(name, scope), self.keeps(name));
            // With a cursor, another argument that changes is mostly a client, whose methods take `&mut self`.
            let may_be_the_cursor =
                || !has_cursor && !self.before_retry_uses(name) && is_used_for_each_item(name, body.to_token_stream());
            if is_cursor && is_kept {
                errors.at(name, "only `resume` moves the cursor, and each attempt gets a copy; remove it from `keep`");
            } else if is_cursor && scope.used_before.contains(name) {
                errors.at(name, format!("the code before the async block runs once, so it would not see `{name}` move; use that only inside the block"));
            } else if is_cursor && !self.is_read_for_an_attempt(name, body) {
                errors.at(name, format!("the body never reads `{name}`, so each attempt would start over; open the stream from it, or write `resume = |_| ()` for a live feed"));
            } else if !is_cursor
                && !is_kept
                && !self.clones(name)
                && (seems_assigned(name, body) || may_be_the_cursor())
            {
                errors.at(name, format!("each attempt changes its own copy of `{name}`, so the next would start over; have `resume` move a cursor, as in `resume = |event| after = event.id`, or say that this is meant with `clone = [{name}]`"));
            }
        }
    }

    /// `before_retry` may hand the cursor on to the body in some other form. But it does not run after a clean end.
    fn is_read_for_an_attempt(&self, name: &Ident, body: &Block) -> bool {
        Usage::of(&mut body.clone()).mentions(name) || (self.reconnects().is_none() && self.before_retry_uses(name))
    }

    fn check_assignments(&self, scope: &Scope, errors: &mut Errors) {
        let Some(closure) = self.resume.as_ref().and_then(|resume| resume.value.closure()) else { return };
        let mut search = Assignments::default();
        search.visit_expr_closure(closure);
        for place in search.places {
            match root(place) {
                Some(name) if search.locals.contains(&name) || is_owned_and_mut(name, scope) => {}
                Some(name) if name != "self" && scope.variable(name).is_some_and(|it| is_owned(it.kind)) => {
                    errors.at(place, format!("`resume` changes the argument `{name}`; declare it as `mut {name}`, of a type that owns its value"));
                }
                _ => errors.at(place, format!("`resume` moves a cursor that the stream owns, and `{}` is not one; take it as an argument, such as `mut after: u64`", spelling(place).replace("* ", "*").replace(" . ", "."))),
            }
        }
    }
}

/// Whether the body has `name = ..` or `name += ..`. It reads tokens, since a stream is often written inside a macro.
fn seems_assigned(name: &Ident, body: &Block) -> bool {
    let words: Vec<_> = flatten(body).iter().map(ToString::to_string).collect();
    words.windows(4).any(|words| match [0, 1, 2, 3].map(|place| words[place].as_str()) {
        ["let" | "mut" | ".", ..] | [_, _, "=", "=" | ">"] => false,
        [_, word, "=", _] | [_, word, "+", "="] => name == word,
        _ => false,
    })
}

/// Whether `name` is in a loop or a `move` closure. What is done to it elsewhere is done again by each attempt.
fn is_used_for_each_item(name: &Ident, code: TokenStream) -> bool {
    let tokens: Vec<_> = code.into_iter().collect();
    let is_mark = |token: &TokenTree, mark| matches!(token, TokenTree::Punct(found) if found.as_char() == mark);
    let is_braces =
        |token: &TokenTree| matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace);
    // A loop's head goes on after the braces of a pattern, a `match` or an `if`.
    let goes_on = |next: &TokenTree| match next {
        TokenTree::Ident(word) => is_one_of(word, &["in", "else"]),
        _ => is_braces(next) || "=|.?".chars().any(|mark| is_mark(next, mark)),
    };
    let is_body = |at: &usize| is_braces(&tokens[*at]) && !tokens.get(at + 1).is_some_and(goes_on);
    let has_it =
        |part: Option<&[TokenTree]>| part.unwrap_or_default().iter().flat_map(idents).any(|word| word == *name);
    tokens.iter().enumerate().any(|(at, token)| match token {
        TokenTree::Group(group) => is_used_for_each_item(name, group.stream()),
        TokenTree::Ident(word) if is_one_of(word, &["loop", "while", "for"]) => {
            has_it((at..tokens.len()).find(is_body).and_then(|end| tokens.get(at..=end)))
        }
        TokenTree::Ident(word) if word == "move" && tokens.get(at + 1).is_some_and(|next| is_mark(next, '|')) => {
            has_it(tokens[at..].split(|token| is_mark(token, ';')).next())
        }
        _ => false,
    })
}

fn is_owned(kind: ValueKind) -> bool {
    matches!(kind, ValueKind::Owned | ValueKind::Copy)
}

fn is_owned_and_mut(name: &Ident, scope: &Scope) -> bool {
    scope.variable(name).is_some_and(|variable| variable.mutability.is_some() && is_owned(variable.kind))
}

/// The variable that a place is a part of, unless it is behind a `*` or a call.
fn root(place: &Expr) -> Option<&Ident> {
    match ungroup(place) {
        Expr::Path(path) => path.path.get_ident(),
        Expr::Field(field) => root(&field.base),
        Expr::Index(index) => root(&index.expr),
        _ => None,
    }
}

/// The places that a closure assigns to, and the variables that it declares itself.
#[derive(Default)]
struct Assignments<'a> {
    places: Vec<&'a Expr>,
    locals: Vec<&'a Ident>,
}

impl<'a> Assignments<'a> {
    fn add(&mut self, place: &'a Expr) {
        match ungroup(place) {
            Expr::Tuple(parts) => parts.elems.iter().for_each(|part| self.add(part)),
            Expr::Infer(_) => {}
            _ => self.places.push(place),
        }
    }
}

impl<'a> Visit<'a> for Assignments<'a> {
    fn visit_expr(&mut self, expr: &'a Expr) {
        match expr {
            Expr::Assign(assignment) => self.add(&assignment.left),
            Expr::Binary(binary) if matches!(binary.op, BinOp::AddAssign(_) | BinOp::SubAssign(_)) => {
                self.add(&binary.left);
            }
            Expr::MethodCall(call) if call.method == "clone_from" && root(&call.receiver).is_some() => {
                self.add(&call.receiver);
            }
            _ => {}
        }
        visit::visit_expr(self, expr);
    }

    fn visit_pat_ident(&mut self, binding: &'a PatIdent) {
        self.locals.push(&binding.ident);
    }

    fn visit_item(&mut self, _: &'a Item) {}
}
