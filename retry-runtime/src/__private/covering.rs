//! Whether a template can serve a function's error type.
//!
//! It is asked once, with both types known. Otherwise the compiler would take the error type from the template, and report
//! each use of it as a mismatch.

use core::marker::PhantomData;

use crate::{
    matching::{AnyError, Covers},
    specialization::{Tier, first_tier},
    template::Settings,
};

pub struct DoesItCover<Kind, E>(PhantomData<(Kind, E)>);

#[inline]
pub fn covering<Kind, T, E>(_: &Settings<Kind>, _: PhantomData<fn() -> Result<T, E>>) -> Tier<0, DoesItCover<Kind, E>> {
    first_tier()
}

impl<Kind: Covers<E>, E> Tier<0, DoesItCover<Kind, E>> {
    #[inline]
    pub fn covered<'a>(&self, settings: &'a Settings<Kind>) -> &'a Settings<Kind> {
        settings
    }
}

/// This tier exists to word the compile error. Its answer covers every error, so that no other follows.
impl<Kind, E> Tier<1, DoesItCover<Kind, E>> {
    pub fn covered<'a>(&self, _: &'a Settings<Kind>) -> &'a Settings<AnyError>
    where
        Kind: Covers<E>,
    {
        unreachable!("the tier before this has the same bound")
    }
}
