//! Which variables a body moves, read from its syntax.

use proc_macro2::{Delimiter, Ident, TokenStream, TokenTree};
use syn::{
    BinOp, Block, Expr, Item, Local, Macro, Pat, Stmt, Token, UnOp,
    ext::IdentExt,
    punctuated::Punctuated,
    visit::{self, Visit},
};

use super::scope::{Variable, bindings};
use crate::tokens::ungroup;

/// Macros that take their operands by reference.
#[rustfmt::skip]
const BORROWING_MACROS: &[&str] = &[
    "format", "format_args", "print", "println", "eprint", "eprintln", "write", "writeln",
    "panic", "unreachable", "todo", "unimplemented", "matches", "json", "params", "named_params",
    "assert", "assert_eq", "assert_ne", "debug_assert", "debug_assert_eq", "debug_assert_ne",
    "trace", "debug", "info", "warn", "error", "log", "event",
    "span", "trace_span", "debug_span", "info_span", "warn_span", "error_span",
];

/// Macros that borrow what follows a format string, but take a lone error by value.
const ERROR_MACROS: &[&str] = &["anyhow", "bail", "ensure", "eyre", "format_err"];

/// The prefixes of the methods that take an `Option` by value.
const CONSUMING_AN_OPTION: &[&str] =
    &["unwrap", "expect", "map", "and", "or", "ok_or", "filter", "is_some_and", "is_none_or"];

/// What a block does with the variables from outside it.
#[derive(Default)]
pub(crate) struct Usage {
    mentioned: Vec<Ident>,
    moved: Vec<Ident>,
    moved_if_option: Vec<Ident>,
    shadowed: Vec<Ident>,
    /// Inside a `move` closure or block, every mention is a move.
    is_moving: bool,
}

impl Usage {
    pub(crate) fn of(block: &Block) -> Self {
        let mut usage = Self::default();
        usage.visit_block(block);
        usage
    }

    pub(crate) fn mentions(&self, name: &Ident) -> bool {
        self.mentioned.contains(&name.unraw())
    }

    pub(crate) fn moves(&self, variable: &Variable) -> bool {
        let name = variable.name.unraw();
        self.moved.contains(&name) || (variable.is_option && self.moved_if_option.contains(&name))
    }

    fn note(&mut self, name: &Ident, by_value: bool) {
        let name = name.unraw();
        if !self.shadowed.contains(&name) {
            if by_value || self.is_moving {
                self.moved.push(name.clone());
            }
            self.mentioned.push(name);
        }
    }

    fn operand(&mut self, expr: &Expr, by_value: bool) {
        match ungroup(expr) {
            Expr::Path(path) => path.path.get_ident().into_iter().for_each(|name| self.note(name, by_value)),
            other => self.visit_expr(other),
        }
    }

    fn shadow(&mut self, pattern: &Pat) {
        self.shadowed.extend(bindings(pattern).into_iter().map(|binding| binding.ident.unraw()));
        // The pattern's guard can mention variables.
        self.visit_pat(pattern);
    }

    fn scoped(&mut self, moves: bool, inside: impl FnOnce(&mut Self)) {
        let (depth, was_moving) = (self.shadowed.len(), self.is_moving);
        self.is_moving |= moves;
        inside(self);
        self.shadowed.truncate(depth);
        self.is_moving = was_moving;
    }

    /// Notes the names that a format string captures.
    fn format_string(&mut self, literal: &str) {
        for piece in literal.replace("{{", "").split('{').skip(1) {
            let name = piece.split(['}', ':']).next().unwrap_or_default();
            if let Ok(name) = syn::parse::Parser::parse_str(Ident::parse_any, name) {
                self.note(&name, false);
            }
        }
    }

    /// Reads a macro whose input is not a list of expressions. Each name is judged by the tokens next to it.
    fn scan(&mut self, tokens: TokenStream, by_value: bool) {
        let tokens: Vec<_> = tokens.into_iter().collect();
        let punct = |index: Option<usize>| match tokens.get(index?) {
            Some(TokenTree::Punct(punct)) => Some(punct.as_char()),
            _ => None,
        };
        let word = |index: Option<usize>| {
            index.and_then(|index| tokens.get(index)).map(ToString::to_string).unwrap_or_default()
        };
        for (index, token) in tokens.iter().enumerate() {
            let before = index.checked_sub(1);
            match token {
                TokenTree::Group(group) => {
                    let is_call = group.delimiter() == Delimiter::Parenthesis && punct(before).is_none();
                    let is_borrowing_macro =
                        punct(before) == Some('!') && BORROWING_MACROS.contains(&word(index.checked_sub(2)).as_str());
                    self.scoped(word(before) == "move", |this| {
                        this.scan(group.stream(), (by_value || is_call) && !is_borrowing_macro);
                    });
                }
                TokenTree::Literal(literal) => self.format_string(&literal.to_string()),
                TokenTree::Ident(name) => match (punct(before), punct(Some(index + 1))) {
                    (Some('.'), _) => {}
                    (_, Some('.')) => self.note(name, word(Some(index + 2)).starts_with("into")),
                    (Some('&' | '%' | '?' | '*'), _) | (_, Some('=' | ':' | '!')) => self.note(name, false),
                    _ => self.note(name, by_value && word(before) != "mut"),
                },
                TokenTree::Punct(_) => {}
            }
        }
    }
}

fn binds_by_value(pattern: &Pat) -> bool {
    bindings(pattern).iter().any(|binding| binding.by_ref.is_none())
}

fn is_comparison(operator: BinOp) -> bool {
    matches!(operator, BinOp::Eq(_) | BinOp::Ne(_) | BinOp::Lt(_) | BinOp::Le(_) | BinOp::Gt(_) | BinOp::Ge(_))
}

impl Visit<'_> for Usage {
    fn visit_expr(&mut self, expr: &Expr) {
        match expr {
            Expr::Path(_) => self.operand(expr, true),
            Expr::Reference(reference) => self.operand(&reference.expr, false),
            Expr::RawAddr(address) => self.operand(&address.expr, false),
            Expr::Field(field) => self.operand(&field.base, false),
            Expr::Unary(unary) => self.operand(&unary.expr, !matches!(unary.op, UnOp::Deref(_))),
            Expr::Index(index) => {
                self.operand(&index.expr, false);
                self.visit_expr(&index.index);
            }
            Expr::Assign(assign) => {
                self.operand(&assign.left, false);
                self.visit_expr(&assign.right);
            }
            Expr::Binary(binary) if is_comparison(binary.op) => {
                self.operand(&binary.left, false);
                self.operand(&binary.right, false);
            }
            Expr::Call(call) => {
                self.operand(&call.func, false);
                call.args.iter().for_each(|argument| self.visit_expr(argument));
            }
            Expr::MethodCall(call) => {
                let method = call.method.to_string();
                if let Expr::Path(path) = ungroup(&call.receiver)
                    && CONSUMING_AN_OPTION.iter().any(|start| method.starts_with(start))
                {
                    self.moved_if_option
                        .extend(path.path.get_ident().map(Ident::unraw).filter(|name| !self.shadowed.contains(name)));
                }
                self.operand(&call.receiver, method.starts_with("into") || method == "try_into");
                call.args.iter().for_each(|argument| self.visit_expr(argument));
            }
            Expr::Match(matched) => {
                self.operand(&matched.expr, matched.arms.iter().any(|arm| binds_by_value(&arm.pat)));
                for arm in &matched.arms {
                    self.scoped(false, |this| {
                        this.shadow(&arm.pat);
                        this.visit_expr(&arm.body);
                    });
                }
            }
            Expr::Let(test) => {
                self.operand(&test.expr, binds_by_value(&test.pat));
                self.shadow(&test.pat);
            }
            Expr::If(branch) => {
                self.scoped(false, |this| {
                    this.visit_expr(&branch.cond);
                    this.visit_block(&branch.then_branch);
                });
                branch.else_branch.iter().for_each(|(_, otherwise)| self.visit_expr(otherwise));
            }
            Expr::While(repeat) => self.scoped(false, |this| visit::visit_expr_while(this, repeat)),
            Expr::ForLoop(each) => {
                self.visit_expr(&each.expr);
                self.scoped(false, |this| {
                    this.shadow(&each.pat);
                    this.visit_block(&each.body);
                });
            }
            Expr::Closure(closure) => self.scoped(closure.capture.is_some(), |this| {
                closure.inputs.iter().for_each(|input| this.shadow(input));
                this.visit_expr(&closure.body);
            }),
            Expr::Async(future) => self.scoped(future.capture.is_some(), |this| this.visit_block(&future.block)),
            _ => visit::visit_expr(self, expr),
        }
    }

    fn visit_block(&mut self, block: &Block) {
        self.scoped(false, |this| block.stmts.iter().for_each(|statement: &Stmt| this.visit_stmt(statement)));
    }

    fn visit_local(&mut self, local: &Local) {
        if let Some(init) = &local.init {
            self.operand(&init.expr, binds_by_value(&local.pat));
            init.diverge.iter().for_each(|(_, otherwise)| self.visit_expr(otherwise));
        }
        self.shadow(&local.pat);
    }

    fn visit_macro(&mut self, invocation: &Macro) {
        let name = invocation.path.segments.last().map(|segment| segment.ident.to_string()).unwrap_or_default();
        let mut borrows = BORROWING_MACROS.contains(&name.as_str());
        let Ok(operands) = invocation.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated) else {
            return self.scan(invocation.tokens.clone(), !borrows);
        };
        for operand in &operands {
            match operand {
                Expr::Lit(syn::ExprLit { lit: syn::Lit::Str(text), .. }) => {
                    self.format_string(&text.value());
                    borrows |= ERROR_MACROS.contains(&name.as_str());
                }
                Expr::Assign(named) => self.operand(&named.right, !borrows),
                _ => self.operand(operand, !borrows),
            }
        }
    }

    fn visit_item(&mut self, item: &Item) {
        // Only a local macro can see the function's variables.
        if let Item::Macro(definition) = item {
            self.scan(definition.mac.tokens.clone(), true);
        }
    }
}
