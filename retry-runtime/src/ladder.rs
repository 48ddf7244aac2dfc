//! Choosing code by which traits a type has, without adding a bound to the user's signature.
//!
//! A question `Q` has one method on several rungs, each with its own conditions. Each rung
//! dereferences to the next, so a method call on rung 0 reaches the first whose conditions hold.
//! That only works where the types are known, which is in the code that the macros emit.

use std::{marker::PhantomData, ops::Deref};

pub struct Rung<const N: u8, Q>(PhantomData<fn() -> Q>);

#[inline]
pub(crate) fn ask<Q>() -> Rung<0, Q> {
    Rung(PhantomData)
}

macro_rules! descend {
    ($($rung:literal)*) => {$(
        impl<Q> Deref for Rung<$rung, Q> {
            type Target = Rung<{ $rung + 1 }, Q>;

            #[inline]
            fn deref(&self) -> &Self::Target {
                &Rung(PhantomData)
            }
        }
    )*};
}

descend!(0 1 2 3 4 5 6 7);
