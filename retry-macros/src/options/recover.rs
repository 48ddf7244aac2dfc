//! The options of `#[recover(..)]`.

use proc_macro2::Ident;
use syn::{
    FnArg, Pat, PatType, Signature, Token,
    parse::{Parse, ParseStream},
};

use super::{matcher::Matcher, retryable::runtime_path};
use crate::errors::refuse;

#[derive(Default)]
pub(crate) struct RecoverOptions {
    /// Whether `#[enable_retry]` has seen the function inside an `impl`. It says so with a leading `@`.
    pub(crate) is_associated: bool,
    /// Whether that has paired it with a function. It then adds a `+`.
    pub(crate) is_paired: bool,
    pub(crate) matchers: Vec<Matcher>,
    pub(crate) context: Option<Ident>,
    pub(crate) on_stop: bool,
    pub(crate) runtime: Option<syn::Path>,
}

impl Parse for RecoverOptions {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let (associated, paired) = (input.parse::<Option<Token![@]>>()?, input.parse::<Option<Token![+]>>()?);
        let mut options = Self { is_associated: associated.is_some(), is_paired: paired.is_some(), ..Self::default() };
        while !input.is_empty() {
            if input.peek(Token![crate]) && input.peek2(Token![=]) {
                let (key, _) = (input.parse::<Token![crate]>()?, input.parse::<Token![=]>()?);
                if options.runtime.replace(runtime_path(input)?).is_some() {
                    return refuse(key, "`crate` is given twice; keep one");
                }
            } else if input.peek2(Token![=]) {
                let key = match (input.span(), input.parse::<Ident>()) {
                    (_, Ok(key)) if key == "context" || key == "on_stop" => key,
                    (_, Ok(key)) if key == "ctx" => return refuse(key, "unknown option `ctx`; write `context = ctx`"),
                    (start, _) => {
                        return Err(syn::Error::new(
                            start,
                            "`#[recover]` takes only the errors that it handles; write `#[recover(ApiError::Timeout)]`",
                        ));
                    }
                };
                input.parse::<Token![=]>()?;
                if key == "on_stop" {
                    options.on_stop = input.parse::<syn::LitBool>()?.value;
                } else if options.context.replace(input.parse()?).is_some() {
                    return refuse(key, "`context` is given twice; keep one");
                }
            } else {
                options.matchers.extend(Matcher::list(input)?);
            }
            if !input.is_empty() {
                input.parse::<Token![,]>()?;
            }
        }
        Ok(options)
    }
}

impl RecoverOptions {
    /// Takes the last parameter off `sig`, if the user has written the context out as that.
    pub(crate) fn take_context_parameter(&self, sig: &mut Signature) -> Option<PatType> {
        let FnArg::Typed(last) = sig.inputs.last()?.clone() else { return None };
        matches!(&*last.pat, Pat::Ident(name) if Some(&name.ident) == self.context.as_ref()).then(|| {
            sig.inputs.pop();
            last
        })
    }
}
