//! A field that takes no space in a call which does not need it.

use std::marker::PhantomData;

/// [`Yes`] or [`No`] as a type: whether a [`Slot`] has room for its value.
pub trait Room {
    const IS_YES: bool;
    /// `Yes` if either this or `Other` is.
    type Or<Other: Room>: Room;
    type Storage<T>: Default;

    fn get<T>(storage: &Self::Storage<T>) -> Option<&T>;
    fn place<T>(storage: &mut Self::Storage<T>) -> Option<&mut Option<T>>;
}

pub struct Yes;
pub struct No;

impl Room for Yes {
    const IS_YES: bool = true;
    type Or<Other: Room> = Self;
    type Storage<T> = Option<T>;

    #[inline]
    fn get<T>(storage: &Option<T>) -> Option<&T> {
        storage.as_ref()
    }

    #[inline]
    fn place<T>(storage: &mut Option<T>) -> Option<&mut Option<T>> {
        Some(storage)
    }
}

impl Room for No {
    const IS_YES: bool = false;
    type Or<Other: Room> = Other;
    /// This is `Send` whatever `T` is, so a call that keeps no error can have one that is not.
    type Storage<T> = PhantomData<fn() -> T>;

    #[inline]
    fn get<T>(_: &Self::Storage<T>) -> Option<&T> {
        None
    }

    #[inline]
    fn place<T>(_: &mut Self::Storage<T>) -> Option<&mut Option<T>> {
        None
    }
}

/// An `Option<T>` if `R` is [`Yes`]. If it is [`No`], the slot has no size and is always empty.
pub(super) struct Slot<R: Room, T>(R::Storage<T>);

impl<R: Room, T> Slot<R, T> {
    #[inline]
    pub(super) fn empty() -> Self {
        Self(R::Storage::default())
    }

    #[inline]
    pub(super) fn new(value: Option<T>) -> Self {
        let mut slot = Self::empty();
        if let Some(value) = value {
            slot.set(value);
        }
        slot
    }

    #[inline]
    pub(super) fn get(&self) -> Option<&T> {
        R::get(&self.0)
    }

    #[inline]
    pub(super) fn get_mut(&mut self) -> Option<&mut T> {
        R::place(&mut self.0)?.as_mut()
    }

    #[inline]
    pub(super) fn take(&mut self) -> Option<T> {
        R::place(&mut self.0)?.take()
    }

    /// Stores a value that an option depends on, so there must be room for it.
    #[inline]
    pub(super) fn set(&mut self, value: T) {
        *R::place(&mut self.0).unwrap_or_else(|| missing_need::<T>()) = Some(value);
    }

    /// Stores a value that only some calls read, and drops it in the others.
    #[inline]
    pub(super) fn set_if_needed(&mut self, value: T) {
        if let Some(place) = R::place(&mut self.0) {
            *place = Some(value);
        }
    }

    /// The value, for an option whose needs make sure that there is one.
    #[inline]
    pub(super) fn required(&self) -> &T {
        self.get().unwrap_or_else(|| missing_need::<T>())
    }

    /// As [`Self::required`], to change the value.
    #[inline]
    pub(super) fn required_mut(&mut self) -> &mut T {
        self.get_mut().unwrap_or_else(|| missing_need::<T>())
    }
}

/// No input leads here: only a wrong row in the table of options, and then at the option's first use.
#[cold]
fn missing_need<T>() -> ! {
    unreachable!(
        "an option uses a `{}`, so its row in call/options.rs must list a need that has one",
        std::any::type_name::<T>()
    )
}
