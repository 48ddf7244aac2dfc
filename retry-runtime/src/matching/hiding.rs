//! Whether `#[error(transparent)]` could hide a matcher's type `M` in an error of type `E`.
//!
//! A transparent variant skips the error that it wraps and gives that one's source, so no search of the causes finds it.
//! Nothing shows whether a variant is transparent. All that can be seen is that `E` is `From<M>`, or is a `Box` or an `Arc` of such an error.

use core::{error::Error, marker::PhantomData, ops::Deref};
#[cfg(feature = "std")]
use std::io;

use super::{causes::DynError, matches::Subject};
use crate::{
    error::RetryError,
    specialization::{Tier, first_tier},
};

pub struct CouldHide<E, M: ?Sized>(PhantomData<E>, PhantomData<M>);

pub struct Visible;
pub struct Hidden<E, M>(PhantomData<(E, M)>);

/// Asks the question; calling `visibility` on the result answers it. `infer` only tells the compiler what `M` is.
#[inline]
pub fn could_hide<E, M: ?Sized>(_: Option<Subject<'_, E>>, _infer: impl Fn(&M) -> bool) -> Tier<0, CouldHide<E, M>> {
    first_tier()
}

macro_rules! answers {
    ($($tier:literal [$($generics:tt)*] $error:ty, $matched:ty => $answer:ty = $value:expr;)*) => {$(
        impl<$($generics)*> Tier<$tier, CouldHide<$error, $matched>> {
            #[inline]
            pub fn visibility(&self) -> $answer {
                $value
            }
        }
    )*};
}

answers! {
    0 [E] E, E => Visible = Visible;
    1 [E] E, RetryError => Visible = Visible;
    3 [E: Deref<Target: DynError>, M: ?Sized] E, M => Visible = Visible;
    4 [E: Deref<Target = M>, M: ?Sized] E, M => Visible = Visible;
    6 [E: Error + From<M>, M: Error] E, M => Hidden<E, M> = Hidden(PhantomData);
    8 [E: Deref<Target: Error + From<M>>, M: Error] E, M => Hidden<E::Target, M> = Hidden(PhantomData);
    9 [E, M: ?Sized] E, M => Visible = Visible;
}

#[cfg(feature = "std")]
answers! {
    2 [M: ?Sized] io::Error, M => Visible = Visible;
    5 [E: Error + From<io::Error>] E, io::ErrorKind => Hidden<E, io::Error> = Hidden(PhantomData);
    7 [E: Deref<Target: Error + From<io::Error>>] E, io::ErrorKind => Hidden<E::Target, io::Error> = Hidden(PhantomData);
}

impl Visible {
    /// For the attribute, where a matcher that could be hidden does not compile.
    #[inline]
    pub fn require(self) {}

    /// For `matcher!`, which cannot know what option it is for.
    pub fn is_hidden(&self) -> bool {
        false
    }
}

impl<E, M> Hidden<E, M> {
    pub fn require<Case>(self)
    where
        M: CannotBeHiddenIn<E, Case>,
    {
    }

    pub fn is_hidden(&self) -> bool {
        true
    }
}

#[diagnostic::on_unimplemented(
    message = "`#[error(transparent)]` could hide `{Self}` in `{E}`, and this would then match nothing",
    label = "name the variant of `{E}` that holds it",
    note = "write, say, `{E}::Io(_)`, or `{E}::Io(error) if error.kind() == ErrorKind::TimedOut`",
    note = "for `in_doubt`, `not([..])` with the errors that surely had no effect is safest"
)]
pub trait CannotBeHiddenIn<E, Case> {}
