//! The annotated function: its parts, where its body is, and what the body does with its arguments.

pub(crate) mod body;
mod lending;
mod macros;
pub(crate) mod scope;
pub(crate) mod stream;
pub(crate) mod types;
pub(crate) mod usage;
pub(crate) mod walk;

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, TokenStreamExt, quote};
use syn::{
    AttrStyle, Attribute, Block, FnArg, PatType, Signature, Token, Visibility,
    ext::IdentExt,
    parse::{ParseStream, Parser},
};

use crate::{
    errors::refuse,
    tokens::{is_one_of, nest_inner_attributes},
};

/// A free function, a method, or a trait's default method.
pub(crate) struct Function {
    pub(crate) attrs: Vec<Attribute>,
    /// Text for the end of its doc comment.
    pub(crate) added_doc: Option<String>,
    pub(crate) vis: Visibility,
    pub(crate) sig: Signature,
    pub(crate) block: Block,
}

impl Function {
    /// Parses `item`. `attribute` is the name of the macro on it, for error messages.
    pub(crate) fn read(item: TokenStream, attribute: &str) -> syn::Result<Self> {
        let read = |input: ParseStream<'_>| {
            let mut attrs = Attribute::parse_outer(input)?;
            let vis = input.parse()?;
            let (first, item) = (input.span(), input.fork());
            let Ok(sig) = input.parse::<Signature>() else {
                let advice = advice_for_other_item(&item, attribute);
                return Err(syn::Error::new(
                    first,
                    format!("`#[{attribute}]` goes on a function or a method; {advice}"),
                ));
            };
            if input.peek(Token![;]) {
                return refuse(
                    &sig,
                    format!("`#[{attribute}]` needs a body; put it on each implementation of this method"),
                );
            }
            let content;
            let brace_token = syn::braced!(content in input);
            attrs.extend(Attribute::parse_inner(&content)?);
            Ok(Self {
                attrs,
                added_doc: None,
                vis,
                sig,
                block: Block { brace_token, stmts: Block::parse_within(&content)? },
            })
        };
        // Few functions need their attributes nested, and looking for those takes as long as a fifth of the parsing.
        read.parse2(item.clone()).or_else(|_| read.parse2(nest_inner_attributes(item)))
    }
}

/// What to write if the attribute is not on a function.
fn advice_for_other_item(item: ParseStream<'_>, attribute: &str) -> &'static str {
    let starts_with = |words: &[&str]| {
        let item = item.fork();
        let _ = item.parse::<Option<Token![unsafe]>>();
        item.call(Ident::parse_any).is_ok_and(|first| is_one_of(&first, words))
    };
    if attribute == "retryable" && starts_with(&["impl", "mod"]) {
        "write `#[enable_retry(..)]` with these options here, and `#[retryable]` on each function that is to retry"
    } else if attribute != "retryable" || starts_with(&["trait", "struct", "enum", "union", "type", "static", "use"]) {
        "move it to one that has a body"
    } else {
        "to retry a block in place, write `let result = retrying!(max_attempts = 3, || { .. });`"
    }
}

impl ToTokens for Function {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let (outer, inner): (Vec<_>, Vec<_>) =
            self.attrs.iter().partition(|attr| matches!(attr.style, AttrStyle::Outer));
        tokens.append_all(outer);
        tokens.extend(self.added_doc.as_ref().map(|text| quote!(#[doc = #text])));
        self.vis.to_tokens(tokens);
        self.sig.to_tokens(tokens);
        self.block.brace_token.surround(tokens, |tokens| {
            tokens.append_all(inner);
            tokens.append_all(&self.block.stmts);
        });
    }
}

/// The `#[cfg]`s among `attrs`, to repeat on the code that is made for their owner.
pub(crate) fn cfgs(attrs: &[Attribute]) -> TokenStream {
    attrs.iter().filter(|attr| attr.path().is_ident("cfg")).map(ToTokens::to_token_stream).collect()
}

/// The parameters other than `self`.
pub(crate) fn parameters(sig: &Signature) -> impl Iterator<Item = &PatType> {
    sig.inputs.iter().filter_map(|input| if let FnArg::Typed(typed) = input { Some(typed) } else { None })
}
