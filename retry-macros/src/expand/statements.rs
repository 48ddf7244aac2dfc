//! The whole expansion, put together from its parts.

use proc_macro2::TokenStream;
use quote::quote;
use syn::Block;

use super::expansion::{Expansion, Retried};
use crate::tokens::local;

impl Expansion<'_> {
    /// The statements that replace `body`.
    pub(crate) fn statements(&self, body: &Block) -> TokenStream {
        let (result_type, result) = (self.result, local("result"));
        let arguments = self.take_arguments();
        let (entry, attempts) = (self.enter(), self.attempts(body));
        let call = local("call");
        let recovery =
            (!self.handlers.is_empty()).then(|| [self.recovery(), quote!((&mut #call).after_recovery(#result))]);
        let steps = recovery.into_iter().flatten().chain(self.on_give_up());
        let ending = steps.fold(attempts, |before, step| quote!({ let #result: #result_type = #before; #step }));
        let clone_function = self.declare_clone_function();
        let statements = self.require_features(&quote! {
            #clone_function
            #arguments
            #entry
            #ending
        });
        match self.retried {
            Retried::Function { .. } => statements,
            Retried::Block { .. } => self.typed_by_surroundings(&statements),
        }
    }

    /// Tells the compiler the type that the code around a block expects, before the block's options ask about it.
    fn typed_by_surroundings(&self, statements: &TokenStream) -> TokenStream {
        let (rt, result_type, [expected, never]) = (self.runtime, self.result, ["expected", "never"].map(local));
        quote! {
            let #expected = #rt::token_of::<#result_type>();
            match #rt::none_of_type(#expected) {
                #rt::Some(#never) => #never,
                #rt::None => { #statements }
            }
        }
    }
}
