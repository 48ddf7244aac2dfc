//! Whether a recover function takes the context. Only its own macro can see that, so it is passed on as a type.

use crate::{call::Call, observe::RetryContext};

#[derive(Clone, Copy)]
pub struct Yes;

#[derive(Clone, Copy)]
pub struct No;

pub trait WantsContext: Copy {
    type Context;

    fn is_wanted(self) -> bool;

    /// The context for a function that wants it, and `()` for one that does not.
    fn context(self, call: &mut Call<'_>) -> Self::Context;
}

impl WantsContext for Yes {
    type Context = RetryContext;

    #[inline]
    fn is_wanted(self) -> bool {
        true
    }

    fn context(self, call: &mut Call<'_>) -> RetryContext {
        call.context()
    }
}

impl WantsContext for No {
    type Context = ();

    #[inline]
    fn is_wanted(self) -> bool {
        false
    }

    #[inline]
    fn context(self, _: &mut Call<'_>) {}
}
