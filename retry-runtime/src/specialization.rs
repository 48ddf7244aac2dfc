//! Autoderef specialization: choosing code by the traits that a type has, without adding a bound to
//! the user's signature.
//!
//! A question `Q` has a method of the same name on several tiers, each with its own bounds. Each tier
//! dereferences to the next, so a method call on tier 0 reaches the first tier whose bounds hold.
//! That only works where the types are known, which is in the code that the macros emit.

use core::{marker::PhantomData, ops::Deref};

/// Holds the answers to the question `Q` that are tried in place `N`, counted from 0.
pub struct Tier<const N: u8, Q>(PhantomData<fn() -> Q>);

#[inline]
pub(crate) fn first_tier<Q>() -> Tier<0, Q> {
    Tier(PhantomData)
}

macro_rules! deref_to_next_tier {
    ($($tier:literal)*) => {$(
        impl<Q> Deref for Tier<$tier, Q> {
            type Target = Tier<{ $tier + 1 }, Q>;

            #[inline]
            fn deref(&self) -> &Self::Target {
                &Tier(PhantomData)
            }
        }
    )*};
}

deref_to_next_tier!(0 1 2 3 4 5 6 7 8);

/// Keeps apart impls that would otherwise overlap. The compiler infers which one applies.
///
/// Where none does, the parameter is left unknown. That also keeps rustc from telling the user to add our hidden trait
/// to their own bounds, so each trait that a user's type parameter can fail has one.
pub struct Case<const N: u8>;

/// No type has this trait. An impl for those that do gives a trait with one blanket impl a second [`Case`].
pub trait Impossible {
    fn impossible() -> !;
}
