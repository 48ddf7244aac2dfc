//! Finding where a body borrows and moves variables, from its syntax alone.

use std::mem;

use proc_macro2::{Delimiter, Ident, TokenStream, TokenTree};
use quote::ToTokens;
use syn::{
    BinOp, Block, Expr, Item, Local, Macro, Pat, Token, UnOp,
    ext::IdentExt,
    punctuated::Punctuated,
    visit_mut::{self, VisitMut},
};

use super::{macros::MacroName, scope::bindings};
use crate::tokens::{spelling, ungroup, ungroup_mut};

/// The prefixes of the methods that take an `Option` by value.
const CONSUMING_AN_OPTION: &[&str] =
    &["unwrap", "expect", "map", "and", "or", "ok_or", "filter", "is_some_and", "is_none_or"];

/// Those of them that are written in full, and that other types do not have by reference.
#[rustfmt::skip]
const ONLY_OF_OPTION: &[&str] = &[
    "unwrap", "unwrap_or", "unwrap_or_else", "unwrap_or_default", "ok_or", "ok_or_else", "and_then", "or_else",
    "map_or", "map_or_else", "is_some_and", "is_none_or",
];

/// Hears of each use of a variable from outside the body. Names come without `r#`.
pub(crate) trait Observer {
    fn variable(&mut self, _name: &Ident, _used: Use) {}

    /// Gives the expression to put in the place of a move, or `None` to leave it.
    fn replace(&mut self, moved: &Move<'_>) -> Option<Expr>;
}

#[derive(Clone, Copy)]
pub(crate) enum Use {
    Borrowed,
    /// Borrowed by a format string, which no renaming can reach.
    InFormatString,
    MovedIfOption,
    Moved,
    /// Moved by a `move` closure or block, or inside a macro that we do not know.
    MovedOutOfReach,
}

/// A variable, or a field of one, that the body takes by value.
pub(crate) struct Move<'a> {
    pub(crate) place: &'a Expr,
    pub(crate) variable: Ident,
    pub(crate) taken: Taken,
    /// Whether a macro will put the source of this expression in a message.
    pub(crate) is_quoted: bool,
}

impl Move<'_> {
    pub(crate) fn is_field(&self) -> bool {
        matches!(self.place, Expr::Field(_))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Taken {
    /// It is moved unless it is `Copy` or a `&mut`.
    Whole,
    /// It may be moved, but the syntax does not show whether it is, as when a pattern binds a part that may be `Copy`.
    Perhaps,
    /// It is the receiver of a method, which moves it if it is an `Option` or a collection.
    AsReceiver {
        /// Whether other types are known to have a method of that name which takes a reference.
        is_common_name: bool,
    },
    /// It is the receiver of a method whose name only starts as one of `Option`'s does.
    PerhapsIfOption,
}

pub(crate) fn walk(block: &mut Block, observer: &mut dyn Observer) {
    Walker { observer, shadowed: Vec::new(), within: Within::default(), replacements: 0 }.visit_block_mut(block);
}

struct Walker<'a> {
    observer: &'a mut dyn Observer,
    shadowed: Vec<Ident>,
    within: Within,
    replacements: usize,
}

/// What surrounds the code that is being read.
#[derive(Clone, Copy, Default)]
struct Within {
    /// A `move` closure or block, where every mention is a move.
    moving: bool,
    /// Code that must stay as it is written.
    fixed: bool,
    quoted: bool,
}

impl Walker<'_> {
    fn note(&mut self, name: &Ident, taken: Option<Taken>) {
        let name = name.unraw();
        let used = match taken {
            _ if self.shadowed.contains(&name) => return,
            _ if self.within.moving => Use::MovedOutOfReach,
            None => Use::Borrowed,
            Some(Taken::PerhapsIfOption) => Use::MovedIfOption,
            Some(_) if self.within.fixed => Use::MovedOutOfReach,
            Some(_) => Use::Moved,
        };
        self.observer.variable(&name, used);
    }

    /// Reads an expression that is `taken` by value, or with `None` one that is borrowed.
    fn operand(&mut self, expr: &mut Expr, taken: Option<Taken>) {
        let place = ungroup_mut(expr);
        match place {
            Expr::Path(path) => path.path.get_ident().into_iter().for_each(|name| self.note(name, taken)),
            Expr::Field(field) => {
                self.operand(&mut field.base, None);
                // An attribute such as `cfg` could not stand on the parts of a replacement.
                if !field.attrs.is_empty() {
                    return;
                }
            }
            other => return self.visit_expr_mut(other),
        }
        let (Some(taken), Some(variable)) = (taken, root(place)) else { return };
        if self.within.moving || self.within.fixed || self.shadowed.contains(&variable) {
            return;
        }
        if let Some(new) = self.observer.replace(&Move { place, variable, taken, is_quoted: self.within.quoted }) {
            *place = new;
            self.replacements += 1;
        }
    }

    /// Reads an expression that is matched against `patterns`.
    fn scrutinee(&mut self, expr: &mut Expr, patterns: &[&Pat]) {
        let bound: Vec<_> = patterns.iter().flat_map(|pattern| bindings(pattern)).collect();
        let is_field = matches!(ungroup(expr), Expr::Field(_));
        let taken = match patterns {
            _ if bound.iter().all(|binding| binding.by_ref.is_some()) => None,
            // A `ref` binding must point into the field itself, and not into a clone.
            _ if is_field && bound.iter().any(|binding| binding.by_ref.is_some()) => None,
            _ if patterns.iter().any(|pattern| binds_whole(pattern)) => Some(Taken::Whole),
            _ => Some(Taken::Perhaps),
        };
        self.operand(expr, taken);
    }

    fn shadow(&mut self, pattern: &mut Pat) {
        self.shadowed.extend(bindings(pattern).into_iter().map(|binding| binding.ident.unraw()));
        // The pattern's guard can mention variables.
        self.visit_pat_mut(pattern);
    }

    fn scoped(&mut self, within: Within, inside: impl FnOnce(&mut Self)) {
        let (depth, outer) = (self.shadowed.len(), mem::replace(&mut self.within, within));
        inside(self);
        self.shadowed.truncate(depth);
        self.within = outer;
    }

    fn moving_if(&self, moves: bool) -> Within {
        Within { moving: self.within.moving || moves, ..self.within }
    }

    fn fixed_if(&self, is_fixed: bool) -> Within {
        Within { fixed: self.within.fixed || is_fixed, ..self.within }
    }

    /// Notes the names that a format string captures.
    fn format_string(&mut self, literal: &str) {
        for piece in literal.replace("{{", "").split('{').skip(1) {
            let name = piece.split(['}', ':']).next().unwrap_or_default();
            if let Ok(name) = syn::parse::Parser::parse_str(Ident::parse_any, name) {
                self.note(&name, None);
                self.observer.variable(&name, Use::InFormatString);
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
                        punct(before) == Some('!') && MacroName(word(index.checked_sub(2))).borrows();
                    self.scoped(self.moving_if(word(before) == "move"), |this| {
                        this.scan(group.stream(), (by_value || is_call) && !is_borrowing_macro);
                    });
                }
                TokenTree::Literal(literal) => self.format_string(&literal.to_string()),
                TokenTree::Ident(name) => match (punct(before), punct(Some(index + 1))) {
                    (Some('.'), _) => {}
                    (_, Some('.')) => self.note(name, whole_if(word(Some(index + 2)).starts_with("into"))),
                    (Some('&' | '%' | '?' | '*'), _) | (_, Some('=' | ':' | '!')) => self.note(name, None),
                    _ => self.note(name, whole_if(by_value && word(before) != "mut")),
                },
                TokenTree::Punct(_) => {}
            }
        }
    }

    fn method_call(&mut self, call: &mut syn::ExprMethodCall) {
        let method = call.method.to_string();
        let is_field = matches!(ungroup(&call.receiver), Expr::Field(_));
        let taken = match method.as_str() {
            "expect" | "map" | "filter" | "into_iter" if is_field => Some(Taken::AsReceiver { is_common_name: true }),
            name if is_field && ONLY_OF_OPTION.contains(&name) => Some(Taken::AsReceiver { is_common_name: false }),
            name if CONSUMING_AN_OPTION.iter().any(|start| name.starts_with(start)) => Some(Taken::PerhapsIfOption),
            name => whole_if(name.starts_with("into") || name == "try_into"),
        };
        self.operand(&mut call.receiver, taken);
        self.arguments(&mut call.args);
    }

    fn arguments(&mut self, arguments: &mut Punctuated<Expr, Token![,]>) {
        for index in 0..arguments.len() {
            // A field that another argument uses is not moved, and as a `&mut` it may be borrowed in two phases.
            let is_in = |later| contains_place(&spelling(later), &spelling(&arguments[index]));
            let is_used_again =
                matches!(ungroup(&arguments[index]), Expr::Field(_)) && arguments.iter().skip(index + 1).any(is_in);
            let argument = &mut arguments[index];
            if is_used_again { self.operand(argument, None) } else { self.visit_expr_mut(argument) }
        }
    }

    fn binary(&mut self, binary: &mut syn::ExprBinary) {
        let is_comparison = matches!(
            binary.op,
            BinOp::Eq(_) | BinOp::Ne(_) | BinOp::Lt(_) | BinOp::Le(_) | BinOp::Gt(_) | BinOp::Ge(_)
        );
        let is_assignment = !is_comparison && binary.op.to_token_stream().to_string().ends_with('=');
        self.operand(&mut binary.left, whole_if(!is_comparison && !is_assignment));
        self.operand(&mut binary.right, whole_if(!is_comparison));
    }
}

fn whole_if(by_value: bool) -> Option<Taken> {
    by_value.then_some(Taken::Whole)
}

/// The code that another `#[retryable]` on this function has written, if this is the check of features around it.
fn wrapped_expansion(invocation: &Macro) -> Option<Block> {
    let first = invocation.tokens.clone().into_iter().next()?;
    spelling(&invocation.path).ends_with("::__private::require_std").then(|| syn::parse2(first.into()).ok())?
}

/// The variable that `place` is, or is a field of.
fn root(place: &Expr) -> Option<Ident> {
    match ungroup(place) {
        Expr::Path(path) => path.path.get_ident().map(Ident::unraw),
        Expr::Field(field) => root(&field.base),
        _ => None,
    }
}

/// Whether the source text `code` has `place` in it, and not just a longer name.
fn contains_place(code: &str, place: &str) -> bool {
    let is_in_name = |next: char| next.is_alphanumeric() || next == '_';
    code.match_indices(place)
        .any(|(at, _)| !code[..at].ends_with(is_in_name) && !code[at + place.len()..].starts_with(is_in_name))
}

/// Whether `pattern` moves its value unless that is `Copy`: it is `name`, or `Some(name)`.
fn binds_whole(pattern: &Pat) -> bool {
    match pattern {
        Pat::Type(typed) => binds_whole(&typed.pat),
        Pat::Guard(guarded) => binds_whole(&guarded.pat),
        Pat::TupleStruct(some) if some.path.is_ident("Some") => some.elems.iter().all(binds_whole),
        Pat::Ident(binding) => binding.subpat.is_none() && !bindings(pattern).is_empty(),
        _ => false,
    }
}

impl VisitMut for Walker<'_> {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        match expr {
            Expr::Path(_) | Expr::Field(_) => self.operand(expr, Some(Taken::Whole)),
            Expr::Reference(reference) => self.operand(&mut reference.expr, None),
            Expr::RawAddr(address) => self.operand(&mut address.expr, None),
            Expr::Unary(unary) => self.operand(&mut unary.expr, whole_if(!matches!(unary.op, UnOp::Deref(_)))),
            Expr::Index(index) => {
                self.operand(&mut index.expr, None);
                self.visit_expr_mut(&mut index.index);
            }
            Expr::Assign(assign) => {
                // The left side can be a tuple or a struct of places, none of which is read.
                self.scoped(self.fixed_if(true), |this| this.operand(&mut assign.left, None));
                self.visit_expr_mut(&mut assign.right);
            }
            Expr::Binary(binary) => self.binary(binary),
            Expr::Call(call) => {
                self.operand(&mut call.func, None);
                self.arguments(&mut call.args);
            }
            Expr::MethodCall(call) => self.method_call(call),
            Expr::Struct(literal) => {
                for field in &mut literal.fields {
                    let before = self.replacements;
                    self.visit_expr_mut(&mut field.expr);
                    if self.replacements > before {
                        field.colon_token.get_or_insert_default();
                    }
                }
                literal.rest.iter_mut().for_each(|rest| self.operand(rest, Some(Taken::Perhaps)));
            }
            Expr::Match(matched) => {
                self.scrutinee(&mut matched.expr, &matched.arms.iter().map(|arm| &arm.pat).collect::<Vec<_>>());
                for arm in &mut matched.arms {
                    self.scoped(self.within, |this| {
                        this.shadow(&mut arm.pat);
                        this.visit_expr_mut(&mut arm.body);
                    });
                }
            }
            Expr::Let(test) => {
                self.scrutinee(&mut test.expr, &[&test.pat]);
                self.shadow(&mut test.pat);
            }
            Expr::If(branch) => {
                self.scoped(self.within, |this| {
                    this.visit_expr_mut(&mut branch.cond);
                    this.visit_block_mut(&mut branch.then_branch);
                });
                branch.else_branch.iter_mut().for_each(|(_, otherwise)| self.visit_expr_mut(otherwise));
            }
            Expr::While(repeat) => self.scoped(self.within, |this| visit_mut::visit_expr_while_mut(this, repeat)),
            Expr::ForLoop(each) => {
                self.visit_expr_mut(&mut each.expr);
                self.scoped(self.within, |this| {
                    this.shadow(&mut each.pat);
                    this.visit_block_mut(&mut each.body);
                });
            }
            Expr::Closure(closure) => self.scoped(self.moving_if(closure.capture.is_some()), |this| {
                closure.inputs.iter_mut().for_each(|input| this.shadow(input));
                this.visit_expr_mut(&mut closure.body);
            }),
            Expr::Async(future) => {
                self.scoped(self.moving_if(future.capture.is_some()), |this| this.visit_block_mut(&mut future.block));
            }
            _ => visit_mut::visit_expr_mut(self, expr),
        }
    }

    fn visit_block_mut(&mut self, block: &mut Block) {
        self.scoped(self.within, |this| visit_mut::visit_block_mut(this, block));
    }

    fn visit_local_mut(&mut self, local: &mut Local) {
        if let Some(init) = &mut local.init {
            self.scrutinee(&mut init.expr, &[&local.pat]);
            init.diverge.iter_mut().for_each(|(_, otherwise)| self.visit_expr_mut(otherwise));
        }
        self.shadow(&mut local.pat);
    }

    fn visit_macro_mut(&mut self, invocation: &mut Macro) {
        if let Some(mut block) = wrapped_expansion(invocation) {
            return self.scoped(self.fixed_if(true), |this| this.visit_block_mut(&mut block));
        }
        let name = MacroName::of(invocation);
        if name.captures() {
            return self.scoped(self.moving_if(true), |this| this.scan(invocation.tokens.clone(), true));
        }
        let mut borrows = name.borrows();
        let Ok(mut operands) = invocation.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated) else {
            return self.scoped(self.fixed_if(true), |this| this.scan(invocation.tokens.clone(), !borrows));
        };
        let before = self.replacements;
        for (index, operand) in operands.iter_mut().enumerate() {
            let quoted = self.within.quoted || (index == 0 && name.quotes_first_operand());
            self.scoped(Within { quoted, ..self.fixed_if(!name.takes_expressions()) }, |this| match operand {
                Expr::Lit(syn::ExprLit { lit: syn::Lit::Str(text), .. }) => {
                    this.format_string(&text.value());
                    borrows |= name.makes_an_error();
                }
                Expr::Assign(named) => this.operand(&mut named.right, whole_if(!borrows)),
                _ => this.operand(operand, whole_if(!borrows)),
            });
        }
        if self.replacements > before {
            invocation.tokens = operands.into_token_stream();
        }
    }

    fn visit_item_mut(&mut self, item: &mut Item) {
        // Only a local macro can see the function's variables.
        if let Item::Macro(definition) = item {
            self.scoped(self.fixed_if(true), |this| this.scan(definition.mac.tokens.clone(), true));
        }
    }
}
