//! The annotated functions under one `#[enable_retry]`.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{
    Attribute, Block, ImplItem, Item, ItemImpl, Meta, Signature, Type, parse_quote,
    visit_mut::{self, VisitMut},
};

use crate::{
    errors::Errors,
    function::{body::ends_in_future, cfgs, types},
    options::{Defaults, Options, RecoverOptions},
    tokens::{idents, mentions, names_crate, spelling},
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Retryable,
    Recover,
}

impl Role {
    pub(super) fn of(attr: &Attribute) -> Option<Self> {
        match attr.path().segments.last()?.ident.to_string().as_str() {
            "retryable" => Some(Self::Retryable),
            "recover" => Some(Self::Recover),
            _ => None,
        }
    }
}

/// Where a function is: the index of its item, and the `impl` if it is a method.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    item: usize,
    implementation: Option<&'a ItemImpl>,
}

pub(super) fn each_function(items: &mut [Item], mut visit: impl FnMut(Place<'_>, &mut Vec<Attribute>, &Signature)) {
    for (index, item) in items.iter_mut().enumerate() {
        match item {
            Item::Fn(function) => {
                visit(
                    Place { item: index, implementation: None },
                    &mut function.attrs,
                    &unaliased(&function.sig, &function.block),
                );
            }
            Item::Impl(implementation) => {
                let whole = implementation.clone();
                for item in &mut implementation.items {
                    if let ImplItem::Fn(method) = item {
                        visit(
                            Place { item: index, implementation: Some(&whole) },
                            &mut method.attrs,
                            &unaliased(&method.sig, &method.block),
                        );
                    }
                }
            }
            _ => {}
        }
    }
}

/// The signature as an `async fn`, if the body ends in an async block whose type is hidden behind an alias.
fn unaliased(sig: &Signature, block: &Block) -> Signature {
    let (mut sig, (output, is_awaited)) = (sig.clone(), types::eventual_output(sig));
    if !is_awaited && ends_in_future(block) {
        sig.asyncness.get_or_insert_default();
        sig.output = parse_quote!(-> <#output as ::core::future::Future>::Output);
    }
    sig
}

/// One `#[retryable]` or `#[recover]` attribute, and the function under it.
pub(super) struct Member {
    pub(super) role: Role,
    pub(super) item: usize,
    /// The type that it is a method of, as spelled.
    pub(super) owner: Option<String>,
    /// The parameters of its `impl`, each with whether the owner's type mentions it.
    pub(super) impl_parameters: Vec<(String, bool)>,
    pub(super) sig: Signature,
    pub(super) cfgs: TokenStream,
    pub(super) options: TokenStream,
    /// Those of each block around it, the innermost first.
    pub(super) defaults: Vec<Defaults>,
}

impl Member {
    pub(super) fn all(place: Place<'_>, attrs: &[Attribute], sig: &Signature, errors: &mut Errors) -> Vec<Self> {
        let is_hidden = |attr: &&Attribute| {
            attr.path().is_ident("cfg_attr") && (mentions(attr, "retryable") || mentions(attr, "recover"))
        };
        for hidden in attrs.iter().filter(is_hidden) {
            errors.at(hidden, "`#[enable_retry]` cannot pair an attribute inside `cfg_attr`; put `#[cfg]` on two versions of the function");
        }
        let (mut sig, mut all_cfgs) = (sig.clone(), cfgs(attrs));
        if let Some(implementation) = place.implementation {
            SpellOutAssociated(implementation).visit_signature_mut(&mut sig);
            all_cfgs.extend(cfgs(&implementation.attrs));
        }
        let member = |attr: &Attribute| {
            let role = Role::of(attr)?;
            if role == Role::Recover && types::has_lifetime(&sig, "async_trait") {
                errors.at(
                    attr,
                    "`#[async_trait]` has already rewritten this method; put `#[enable_retry]` above `#[async_trait]`",
                );
            }
            let (mut sig, options) = (sig.clone(), arguments_of(attr));
            if role == Role::Recover {
                syn::parse2::<RecoverOptions>(options.clone()).unwrap_or_default().take_context_parameter(&mut sig);
            } else {
                Options::read(options.clone(), &mut Errors::default()).take_job_transaction(&mut sig);
            }
            Some(Self {
                role,
                item: place.item,
                owner: place.implementation.map(|implementation| spelling(&implementation.self_ty)),
                impl_parameters: place.implementation.map(impl_parameters).unwrap_or_default(),
                sig,
                cfgs: all_cfgs.clone(),
                options,
                defaults: Vec::new(),
            })
        };
        attrs.iter().filter_map(member).collect()
    }

    pub(super) fn names_runtime(&self) -> bool {
        names_crate(&self.options)
    }

    /// The paths in a retried function's own `recover` option. Mistakes are left for `#[retryable]` to report.
    pub(super) fn own_recovery(&self) -> Option<Vec<syn::ExprPath>> {
        let mut options = Options::read(self.options.clone(), &mut Errors::default());
        for defaults in &self.defaults {
            options.inherit(defaults, &|_, _| true);
        }
        Some(options.recover?.value)
    }

    /// The path by which a retried function calls this one.
    pub(super) fn path(&self) -> TokenStream {
        let name = &self.sig.ident;
        if self.owner.is_some() { quote::quote_spanned!(name.span()=> Self::#name) } else { quote!(#name) }
    }
}

pub(super) fn arguments_of(attr: &Attribute) -> TokenStream {
    match &attr.meta {
        Meta::Path(_) => TokenStream::new(),
        Meta::List(list) => list.tokens.clone(),
        Meta::NameValue(pair) => pair.value.to_token_stream(),
    }
}

pub(super) fn impl_parameters(implementation: &ItemImpl) -> Vec<(String, bool)> {
    let names =
        implementation.generics.params.iter().filter_map(|parameter| idents(parameter).find(|word| word != "const"));
    names.map(|name| (name.to_string(), idents(&implementation.self_ty).any(|word| word == name))).collect()
}

/// Writes out what each `Self::Name` of a trait's impl stands for, since outside it that names nothing.
pub(super) struct SpellOutAssociated<'a>(pub(super) &'a ItemImpl);

impl VisitMut for SpellOutAssociated<'_> {
    fn visit_type_mut(&mut self, ty: &mut Type) {
        visit_mut::visit_type_mut(self, ty);
        let written = spelling(&*ty);
        for item in &self.0.items {
            let ImplItem::Type(defined) = item else { continue };
            if written == format!("Self::{}", defined.ident) {
                ty.clone_from(&defined.ty);
            }
        }
    }
}

/// The paths in the `recover` of each `retrying!` among these tokens. Mistakes are left for that macro to report.
pub(super) fn named_by_blocks(tokens: TokenStream) -> Vec<syn::ExprPath> {
    let (mut paths, mut is_block) = (Vec::new(), false);
    for token in tokens {
        match &token {
            TokenTree::Group(group) => {
                if is_block {
                    let options = Options::read(group.stream(), &mut Errors::default());
                    paths.extend(options.recover.into_iter().flat_map(|recover| recover.value));
                }
                paths.extend(named_by_blocks(group.stream()));
                is_block = false;
            }
            TokenTree::Punct(bang) if bang.as_char() == '!' => {}
            _ => is_block = matches!(&token, TokenTree::Ident(name) if name == "retrying"),
        }
    }
    paths
}
