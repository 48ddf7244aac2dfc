//! What `durable` asks of its function.

use retry_options::MAX_NAME_BYTES;
use syn::{Expr, FnArg, Pat, ReceiverKind, Signature, Type};

use super::{entries::Written, retryable::Options, value::Value};
use crate::{
    errors::Errors,
    function::{parameters, types},
    tokens::{mentions, spelling},
};

impl Options {
    pub(crate) fn job_key(&self) -> Option<&Expr> {
        Some(&self.durable.as_ref()?.value.key.as_ref()?.value)
    }

    /// The job's name, if that is a literal.
    pub(crate) fn job_name(&self) -> Option<&str> {
        let Value::Literal(name) = &self.durable.as_ref()?.value.name.as_ref()?.value else { return None };
        Some(name)
    }

    /// Takes the parameter that `transaction` names out of `sig`, since it is no argument of the job's. Gives its connection's type.
    pub(crate) fn take_job_transaction(&self, sig: &mut Signature) -> Option<Type> {
        let (name, mut connection) = (&self.job_transaction()?.value, None);
        let is_argument = |input: &FnArg| {
            let FnArg::Typed(typed) = input else { return true };
            let (Pat::Ident(bound), Type::Reference(reference)) = (&*typed.pat, types::ungroup(&typed.ty)) else {
                return true;
            };
            let is_it = bound.ident == *name && reference.mutability.is_some();
            if is_it {
                connection = Some((*reference.elem).clone());
            }
            !is_it
        };
        sig.inputs = std::mem::take(&mut sig.inputs).into_iter().filter(is_argument).collect();
        connection
    }

    /// `sig` has lost its transaction's parameter, if it `had_transaction`.
    pub(crate) fn check_job(&self, sig: &Signature, had_transaction: bool, errors: &mut Errors) {
        let Some(written @ Written { value: durable, .. }) = &self.durable else { return };
        match self.job_name() {
            Some(name) if (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains('\0') => {}
            Some(_) => errors.at(&durable.name, format!("a job's `name` has 1 to {MAX_NAME_BYTES} bytes of text")),
            None if durable.unreadable.is_empty() => errors.at(
                written,
                format!(
                    "stored jobs find their function by a name that never changes; write `durable(name = \"{}\")`",
                    sig.ident
                ),
            ),
            None => {}
        }
        if sig.asyncness.is_none() {
            errors.at(&sig.ident, "a worker runs its jobs on tokio; make this an `async fn`, outside any trait");
        }
        if types::is_generic(sig) {
            errors.at(&sig.ident, "a stored job cannot say which form of a generic function it is for; name its types");
        }
        if let Some(receiver) = sig.receiver().filter(|this| !matches!(this.kind, ReceiverKind::Reference(_, _, None)))
        {
            errors.at(receiver, "all the jobs that are running share their handler's `self`; take `&self`");
        }
        if let Some(key) = durable.key.as_ref().filter(|key| mentions(&key.value, "self")) {
            errors.at(key, "a job is enqueued with no `self`; make its `key` from the arguments");
        }
        if let Some(Written { value: name, .. }) = durable.transaction.as_ref().filter(|_| !had_transaction) {
            errors.at(name, format!("the worker passes its transaction as a parameter; add `{name}: &mut SqliteConnection`, or `{name}: &mut PgConnection`"));
        }
        for parameter in parameters(sig) {
            let unused = format!("_{}", spelling(&parameter.pat));
            if parameters(sig).any(|other| spelling(&other.pat) == unused) {
                errors.at(&parameter.pat, format!("this and `{unused}` would be stored under one name; rename one"));
            } else if !matches!(&*parameter.pat, Pat::Ident(bound) if bound.by_ref.is_none() && bound.subpat.is_none())
            {
                errors.at(&parameter.pat, "a job's arguments are stored by name; give this one a name");
            } else if spelling(&parameter.ty).ends_with("Connection") && durable.transaction.is_none() {
                errors.at(parameter, format!("a connection cannot be stored; add `transaction = {}` inside `durable(..)`, and the worker passes one", spelling(&parameter.pat)));
            } else if spelling(&parameter.ty).contains('&')
                && durable.transaction.as_ref().is_none_or(|_| had_transaction)
            {
                errors.at(
                    &parameter.ty,
                    "a job's arguments are stored, so they cannot borrow; take an owned value, such as a `String`",
                );
            }
        }
        let output = types::returned(sig);
        let value = types::last_segment(&output).and_then(|result| types::type_arguments(result).first().copied());
        if let Some(value) = value.filter(|value| spelling(value) != "()") {
            errors.at(value, "nobody is waiting for a job's value; store it in the body, and return `Result<(), E>`");
        }
    }
}
