//! Evaluating the options that look at an attempt's outcome, where its types are known.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};

use super::{
    expansion::{Expansion, Retried},
    matching::{matches, visibility},
};
use crate::{
    function::types::{self, Ownership},
    options::{List, Matcher, Written},
    tokens::{error_span, local},
};

impl Expansion<'_> {
    /// The expression that gives the `Verdict` on the local `outcome`.
    pub(super) fn verdict(&self) -> TokenStream {
        let [attempt, outcome, settings, value, error, subject] =
            ["attempt", "outcome", "settings", "value", "error", "subject"].map(local);
        let (rt, options, formatter) = (self.runtime, self.options, self.formatter());
        let rejection = options.until.as_ref().map(|Written { value: until, .. }| {
            let hint = options
                .retry_after_ok
                .as_ref()
                .map_or(quote!(#rt::None), |Written { value: hint, .. }| quote!(#rt::apply(#value, #hint)));
            quote!(#rt::Ok(#value) if !#rt::apply::<_, bool>(#value, #until) => #rt::Verdict::Rejected(#hint),)
        });
        let reconnects = options.reconnects();
        let success = reconnects.map_or(quote!(Succeeded), |_| quote!(Rejected(#rt::None)));
        let (view, answers) = (self.viewer().map(|viewer| quote!(.view(#viewer(#error)))), self.answers());
        if answers.is_empty()
            && view.is_none()
            && rejection.is_none()
            && reconnects.is_none()
            && options.template.is_none()
        {
            return quote!(#rt::verdict(&#outcome, #formatter));
        }
        let assessment = quote!(#rt::Assessment::new(#subject, #formatter) #view #answers);
        let verdict = if options.template.is_some() {
            quote!(#settings.verdict(#assessment, #subject))
        } else {
            quote!(#assessment.verdict())
        };
        quote! {
            match &#outcome {
                #rejection
                #rt::Ok(_) => #rt::Verdict::#success,
                #rt::Err(#error) => {
                    let #subject = (&#attempt).subject(#error);
                    #verdict
                }
            }
        }
    }

    /// The function that gives the text of an error in the local `outcome`, by whichever trait that has.
    pub(super) fn formatter(&self) -> TokenStream {
        let (rt, outcome) = (self.runtime, local("outcome"));
        let is_unknown = self.retried == (Retried::Block { hides_error_type: true });
        let text_of = if is_unknown { quote!(text_of_unknown) } else { quote!(text_of) };
        quote!(#rt::#text_of(&#outcome).formatter())
    }

    /// How listeners can downcast the error, if there may be any and its type is spelled as one that does not borrow.
    fn viewer(&self) -> Option<TokenStream> {
        let (rt, outcome, options) = (self.runtime, local("outcome"), self.options);
        if (options.listeners.is_none() && options.template.is_none()) || self.ownership != Ownership::Owning {
            return None;
        }
        let error = match types::result_parts(self.result) {
            Some((_, error)) => types::is_plain_name(error).then(|| quote!(#error))?,
            None => types::with_plain_arguments(self.result).map(|alias| quote!(<#alias as #rt::IsResult>::Error))?,
        };
        Some(quote!(#rt::view_of::<fn(&()) -> #error, _, _>(&#outcome).viewer()))
    }

    /// The calls that add each option's answer about the local `subject`.
    fn answers(&self) -> TokenStream {
        let (rt, options, subject) = (self.runtime, self.options, local("subject"));
        let lists = [("include", &options.include), ("exclude", &options.exclude), ("trip_on", &options.trip_on)];
        let lists = lists.into_iter().filter_map(|(method, list)| {
            let (answer, method) = (self.list_answer(&list.as_ref()?.value), Ident::new(method, Span::call_site()));
            Some(quote!(.#method(#answer)))
        });
        let in_doubt = match &options.in_doubt {
            Some(list) if list.value.is_empty() => Some(quote!(#rt::ListAnswer::NO_MATCH)),
            Some(list) => Some(self.visible_list_answer(&list.value)),
            None => options.unsets_in_template("in_doubt").then(|| quote!(#rt::ListAnswer::EMPTY)),
        };
        let lists = lists.chain(in_doubt.map(|answer| quote!(.in_doubt(#answer))));
        let closure = |written: &Option<Written<syn::Expr>>, name, neutral: &dyn Fn() -> TokenStream| {
            let value = match written {
                Some(Written { value, .. }) => quote!(#value),
                None => options.unsets_in_template(name).then(neutral)?,
            };
            let method = Ident::new(name, error_span(written.as_ref().map(|written| &written.key)));
            Some(quote!(.#method(#subject, #value)))
        };
        let when = closure(&options.when, "when", &|| quote!(|_| true));
        let retry_after = closure(&options.retry_after, "retry_after", &|| quote!(|_| #rt::None));
        lists.chain(when).chain(retry_after).collect()
    }

    /// As [`Self::list_answer`], for a list that must not miss an error. A matcher that could does not compile.
    pub(super) fn visible_list_answer(&self, list: &List<Matcher>) -> TokenStream {
        let (rt, [subject, answer], value) = (self.runtime, ["subject", "answer"].map(local), self.list_answer(list));
        let checks = list.items.iter().filter_map(|matcher| {
            let visibility = visibility(rt, matcher, &quote!(#rt::Some(#subject)))?;
            let require = Ident::new("require", error_span(matcher));
            Some(quote!(#visibility.#require();))
        });
        quote!({ let #answer = #value; #(#checks)* #answer })
    }

    /// The `ListAnswer` of one list about the local `subject`.
    fn list_answer(&self, list: &List<Matcher>) -> TokenStream {
        let (rt, inherits) = (self.runtime, list.inherits);
        let Some(first) = list.items.first() else {
            return if inherits { quote!(#rt::ListAnswer::INHERITED) } else { quote!(#rt::ListAnswer::EMPTY) };
        };
        if self.retried == (Retried::Block { hides_error_type: true }) {
            // A method cannot be looked up on an unknown type, so rustc asks for it here and not deep in the search.
            let (span, subject) = (error_span(first), local("subject"));
            let matches = matches(rt, &list.items, self.ownership);
            let known = quote_spanned!(span=> #subject.error.name_the_blocks_result_type());
            return quote!({ use #rt::KnownType as _; #known; #rt::ListAnswer::new(#matches, #inherits) });
        }
        let matches = matches(rt, &list.items, self.ownership);
        quote!(#rt::ListAnswer::new(#matches, #inherits))
    }
}
