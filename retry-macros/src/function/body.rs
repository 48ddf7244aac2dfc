//! Finding the block that the user wrote, inside whatever has been wrapped around it.

use syn::{
    Block, Expr, ExprAsync, Item, Local, Pat, Stmt,
    visit::Visit,
    visit_mut::{self, VisitMut},
};

use super::scope::Scope;
use crate::tokens::{idents, is_one_of, mentions};

/// Calls `found` with the user's block, once `scope` has learned of the `let`s on the way to it.
///
/// `in_future` is for a function that is not async but returns a future. The user's block is then that future's.
pub(crate) fn locate(
    block: &mut Block,
    in_future: bool,
    scope: &mut Scope,
    found: &mut dyn FnMut(&mut Block, &Scope),
) -> syn::Result<()> {
    if declares(block, "__tracing_attr_span") {
        let mut search = InsideInstrument { in_future, scope, found, result: None };
        search.visit_block_mut(block);
        if let Some(result) = search.result {
            return result;
        }
    }
    if in_future {
        return locate_in_future(block, scope, found);
    }
    let is_async_trait = block
        .stmts
        .first()
        .is_some_and(|first| matches!(first, Stmt::Expr(Expr::If(test), _) if mentions(&test.cond, "__ret")));
    if is_async_trait {
        for statement in &mut block.stmts {
            let Stmt::Local(local) = statement else { continue };
            if !is_named(local, "__ret") {
                scope.redeclare(local);
            } else if let Some(Expr::Block(user)) = local.init.as_mut().map(|init| &mut *init.expr) {
                found(&mut user.block, scope);
                return Ok(());
            }
        }
    }
    found(block, scope);
    Ok(())
}

fn locate_in_future(
    block: &mut Block,
    scope: &mut Scope,
    found: &mut dyn FnMut(&mut Block, &Scope),
) -> syn::Result<()> {
    const ADVICE: &str = "make it an `async fn`, or end it with `async move { .. }` or `Box::pin(async move { .. })`";
    let whole = block.brace_token.span.join();
    let unretried = || {
        syn::Error::new(
            whole,
            format!("`#[retryable]` can only repeat a future that this function writes out; {ADVICE}"),
        )
    };
    let Some((Stmt::Expr(tail, None), before)) = block.stmts.split_last_mut() else { return Err(unretried()) };
    let future = async_block(tail).ok_or_else(unretried)?;
    for statement in &*before {
        if let Some(early) = first_return(statement) {
            return Err(syn::Error::new_spanned(
                early,
                "the future that this returns would not be retried; move the `return` inside the async block",
            ));
        }
        scope.used_before.extend(idents(statement));
        if let Stmt::Local(local) = statement {
            scope.declare(local);
        }
    }
    // The block must be `move`, since options and recovery use arguments that the user's code may not.
    future.capture.get_or_insert_default();
    scope.is_in_move_block = true;
    locate(&mut future.block, false, scope, found)
}

/// Whether the block ends in an async block, whatever its type is called.
pub(crate) fn ends_in_future(block: &Block) -> bool {
    matches!(block.stmts.last(), Some(Stmt::Expr(tail, None)) if async_block(&mut tail.clone()).is_some())
}

fn async_block(expr: &mut Expr) -> Option<&mut ExprAsync> {
    match expr {
        Expr::Async(future) => Some(future),
        Expr::Group(group) => async_block(&mut group.expr),
        Expr::Paren(paren) => async_block(&mut paren.expr),
        Expr::Call(call) if idents(&call.func).last().is_some_and(|name| name == "pin") => {
            async_block(call.args.first_mut()?)
        }
        Expr::MethodCall(call)
            if is_one_of(&call.method, &["boxed", "boxed_local", "instrument", "in_current_span"]) =>
        {
            async_block(&mut call.receiver)
        }
        _ => None,
    }
}

fn is_named(local: &Local, name: &str) -> bool {
    let pattern = if let Pat::Type(typed) = &local.pat { &*typed.pat } else { &local.pat };
    matches!(pattern, Pat::Ident(binding) if binding.ident == name)
}

fn declares(block: &Block, name: &str) -> bool {
    block.stmts.iter().any(|statement| matches!(statement, Stmt::Local(local) if is_named(local, name)))
}

/// `#[instrument]` puts the user's block after a `return` that is never taken or, where the function
/// returns a future, in a future of its own.
struct InsideInstrument<'a> {
    in_future: bool,
    scope: &'a mut Scope,
    found: &'a mut dyn FnMut(&mut Block, &Scope),
    result: Option<syn::Result<()>>,
}

impl InsideInstrument<'_> {
    fn enter(&mut self, block: &mut Block) {
        self.result = Some(locate(block, self.in_future, self.scope, self.found));
    }
}

impl VisitMut for InsideInstrument<'_> {
    fn visit_block_mut(&mut self, block: &mut Block) {
        match &mut block.stmts[..] {
            _ if self.result.is_some() => {}
            [Stmt::Expr(Expr::If(never), _), Stmt::Expr(Expr::Block(user), None)]
                if declares(&never.then_branch, "__tracing_attr_fake_return") =>
            {
                self.enter(&mut user.block);
            }
            [Stmt::Expr(Expr::If(test), _), ..] if mentions(&test.cond, "__ret") => self.enter(block),
            _ => visit_mut::visit_block_mut(self, block),
        }
    }

    fn visit_local_mut(&mut self, local: &mut Local) {
        visit_mut::visit_local_mut(self, local);
        if self.result.is_some() || !is_named(local, "__tracing_instrument_future") {
            return;
        }
        if let Some(future) = local.init.as_mut().and_then(|init| async_block(&mut init.expr)) {
            self.enter(&mut future.block);
        }
    }

    fn visit_item_mut(&mut self, _: &mut Item) {}
}

fn first_return(statement: &Stmt) -> Option<&Expr> {
    struct Search<'a>(Option<&'a Expr>);

    impl<'a> Visit<'a> for Search<'a> {
        fn visit_expr(&mut self, expr: &'a Expr) {
            match expr {
                Expr::Return(_) => self.0 = self.0.or(Some(expr)),
                Expr::Closure(_) | Expr::Async(_) => {}
                _ => syn::visit::visit_expr(self, expr),
            }
        }

        fn visit_item(&mut self, _: &'a Item) {}
    }

    let mut search = Search(None);
    search.visit_stmt(statement);
    search.0
}
