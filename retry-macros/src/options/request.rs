//! Whether an idempotency key can stand for all that a function is asked to do.

use proc_macro2::Ident;
use syn::{Expr, Signature};

use super::{entries::Written, retryable::Options};
use crate::{errors::Errors, function::scope::Scope, tokens::ungroup};

impl Options {
    /// Refuses an `idempotent` under which two different requests could share a result.
    pub(crate) fn check_request(&self, sig: &Signature, errors: &mut Errors) {
        let Some(Written { key: word, value: option, .. }) = &self.idempotent else { return };
        let Some(key) = option.key.as_ref().filter(|_| option.unreadable.is_empty() && self.unreadable.is_empty())
        else {
            return;
        };
        if sig.receiver().is_some() && option.store.is_none() && option.transaction.is_none() {
            errors.at(word, "all instances would share this method's keys, so it must name its store; add `store = self.store, name = \"payment\"`");
        }
        if option.fingerprint.is_some() || option.has_no_fingerprint {
            return;
        }
        let mut covered = Vec::new();
        for written in [Some(key), option.store.as_ref(), self.template.as_ref()].into_iter().flatten() {
            add_whole_names(&written.value, &mut covered);
        }
        let arguments = Scope::of(sig).variables.into_iter().map(|variable| variable.name);
        let others: Vec<_> =
            arguments.filter(|name| name != "self" && !covered.contains(name)).map(|name| name.to_string()).collect();
        let (which, example) = match &others[..] {
            [] => return,
            [one] => (format!("`{one}`"), one.clone()),
            several => (format!("`{}`", several.join("` or `")), format!("(&{})", several.join(", &"))),
        };
        errors.at(word, format!("a call with the same key and another {which} would get the first call's result; add `fingerprint = {example}`, or `fingerprint = None` if only the key matters"));
    }

    /// A block has no list of arguments, and can reach any variable through a closure or a macro. So it is always asked.
    pub(crate) fn check_request_of_block(&self, errors: &mut Errors) {
        let Some(Written { key: word, value: option, .. }) = &self.idempotent else { return };
        let is_readable = option.unreadable.is_empty() && self.unreadable.is_empty();
        if is_readable && option.fingerprint.is_none() && !option.has_no_fingerprint {
            errors.at(word, "a call with the same key and other values would get the first call's result; add what the block is asked to do, as in `fingerprint = cents`, or `fingerprint = None` if only the key matters");
        }
    }
}

/// Adds each variable that `expr` is, or has as a part of a tuple.
fn add_whole_names(expr: &Expr, names: &mut Vec<Ident>) {
    match ungroup(expr) {
        Expr::Path(path) => names.extend(path.path.get_ident().cloned()),
        Expr::Tuple(tuple) => tuple.elems.iter().for_each(|part| add_whole_names(part, names)),
        Expr::Reference(reference) => add_whole_names(&reference.expr, names),
        Expr::Unary(unary) if matches!(unary.op, syn::UnOp::Deref(_)) => add_whole_names(&unary.expr, names),
        Expr::MethodCall(call) if call.method == "clone" => add_whole_names(&call.receiver, names),
        _ => {}
    }
}
