//! Whether an idempotency key can stand for all that a function is asked to do.

use proc_macro2::Ident;
use syn::{Expr, Signature};

use super::{entries::Written, nested::Idempotent, retryable::Options};
use crate::{errors::Errors, function::scope::Scope, tokens::ungroup};

impl Options {
    /// Refuses an `idempotent` under which two different calls of a function could share a result.
    pub(crate) fn check_request(&self, sig: &Signature, errors: &mut Errors) {
        let Some(Written { key: word, value: option, .. }) = self.readable_idempotent() else { return };
        if sig.receiver().is_some() && option.store.is_none() && option.transaction.is_none() {
            errors.at(word, "all instances would share this method's keys, so it must name its store; add `store = self.store, name = \"payment\"`");
        }
        self.check_fingerprint(Scope::of(sig).variables.into_iter().map(|variable| variable.name), errors);
    }

    /// Asks for a `fingerprint` if one of the `inputs`, which are arguments or a block's variables, is not in the key.
    pub(crate) fn check_fingerprint(&self, inputs: impl IntoIterator<Item = Ident>, errors: &mut Errors) {
        let Some(Written { key: word, value: option, .. }) = self.readable_idempotent() else { return };
        if option.fingerprint.is_some() || option.has_no_fingerprint {
            return;
        }
        let mut covered: Vec<_> =
            self.context.iter().chain(&option.transaction).map(|name| name.value.clone()).collect();
        for written in [&option.key, &option.store, &self.template].into_iter().flatten() {
            add_whole_names(&written.value, &mut covered);
        }
        let others = inputs.into_iter().filter(|name| name != "self" && !covered.contains(name));
        let others: Vec<_> = others.map(|name| name.to_string()).collect();
        let (which, example) = match &others[..] {
            [] => return,
            [one] => (format!("`{one}`"), one.clone()),
            several => (format!("`{}`", several.join("` or `")), format!("(&{})", several.join(", &"))),
        };
        errors.at(word, format!("a call with the same key and another {which} would get the first call's result; add `fingerprint = {example}`, or `fingerprint = None` if only the key matters"));
    }

    fn readable_idempotent(&self) -> Option<&Written<Idempotent>> {
        let is_readable = |option: &Idempotent| option.key.is_some() && option.unreadable.is_empty();
        self.idempotent.as_ref().filter(|written| is_readable(&written.value) && self.unreadable.is_empty())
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
