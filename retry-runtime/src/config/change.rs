//! What a config says of one setting.

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Change<T> {
    /// The key is missing, or null.
    #[default]
    Keep,
    /// The key is `"none"`.
    Unset,
    Set(T),
}

impl<T> Change<T> {
    /// The setting once this is laid over the `current` one.
    pub(super) fn over(self, current: Option<T>) -> Option<T> {
        match self {
            Self::Keep => current,
            Self::Unset => None,
            Self::Set(value) => Some(value),
        }
    }

    pub(super) fn value(self) -> Option<T> {
        self.over(None)
    }

    pub(super) fn is_set(&self) -> bool {
        matches!(self, Self::Set(_))
    }

    pub(super) fn as_ref(&self) -> Change<&T> {
        match self {
            Self::Keep => Change::Keep,
            Self::Unset => Change::Unset,
            Self::Set(value) => Change::Set(value),
        }
    }
}
