//! A field that takes no space in a call which does not need it.

use core::marker::PhantomData;

/// [`Yes`] or [`No`] as a type: whether a [`Slot`] has room for its value.
pub trait Room {
    const IS_YES: bool;
    /// `Yes` if either this or `Other` is.
    type Or<Other: Room>: Room;
    /// `Yes` if both this and `Other` are.
    type And<Other: Room>: Room;
    type Storage<T>: Default;

    fn get<T>(storage: &Self::Storage<T>) -> Option<&T>;
    fn place<T>(storage: &mut Self::Storage<T>) -> Option<&mut Option<T>>;
}

#[derive(Clone, Copy, Default)]
pub struct Yes;
#[derive(Clone, Copy, Default)]
pub struct No;

impl Room for Yes {
    const IS_YES: bool = true;
    type Or<Other: Room> = Self;
    type And<Other: Room> = Other;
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
    type And<Other: Room> = Self;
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

/// Says that a set of needs makes room for a `T`.
///
/// Code that depends on a slot names the option that it acts for, as in `slot.required::<row::timeout>()`. If that
/// option's row in the table leaves out the need, the code does not compile.
pub(super) trait MakesRoomFor<T> {}

/// An `Option<T>` if `R` is [`Yes`]. If it is [`No`], the slot has no size and is always empty.
pub(super) struct Slot<R: Room, T>(R::Storage<T>);

impl<R: Room, T> Slot<R, T> {
    #[inline]
    pub(super) fn empty() -> Self {
        Self(R::Storage::default())
    }

    /// A slot for a value that the option `Row` depends on, if that option is set.
    #[inline]
    pub(super) fn new<Row: MakesRoomFor<T>>(value: Option<T>) -> Self {
        let mut slot = Self::empty();
        if let Some(value) = value {
            slot.set::<Row>(value);
        }
        slot
    }

    /// A slot that holds `value` if it has room.
    #[inline]
    pub(super) fn if_needed(value: Option<T>) -> Self {
        let mut slot = Self::empty();
        if let Some(value) = value {
            slot.set_if_needed(value);
        }
        slot
    }

    #[inline]
    pub(super) fn has_room(&self) -> bool {
        R::IS_YES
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

    /// Stores a value that the option `Row` depends on.
    #[inline]
    pub(super) fn set<Row: MakesRoomFor<T>>(&mut self, value: T) {
        *R::place(&mut self.0).unwrap_or_else(|| option_not_set::<Row>()) = Some(value);
    }

    /// Stores a value that only some calls read, and drops it in the others.
    #[inline]
    pub(super) fn set_if_needed(&mut self, value: T) {
        if let Some(place) = R::place(&mut self.0) {
            *place = Some(value);
        }
    }

    /// The value, which is there because the option `Row` is set.
    #[inline]
    pub(super) fn required<Row: MakesRoomFor<T>>(&self) -> &T {
        self.get().unwrap_or_else(|| option_not_set::<Row>())
    }

    /// As [`Self::required`], to change the value.
    #[inline]
    pub(super) fn required_mut<Row: MakesRoomFor<T>>(&mut self) -> &mut T {
        self.get_mut().unwrap_or_else(|| option_not_set::<Row>())
    }
}

/// No input leads here: only code that acts for an option without checking that it is set.
#[cold]
fn option_not_set<Row>() -> ! {
    unreachable!("this call has no option that needs `{}`", core::any::type_name::<Row>())
}
