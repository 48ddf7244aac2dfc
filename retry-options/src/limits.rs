//! The values of the plain options.

use core::{any::Any, time::Duration};

use crate::{checks::Problems, plain_options};

macro_rules! limits {
    ($(
        $(#[$doc:meta])* $name:ident: $type:ty, check $check:ident, example $example:literal $(, unset $unset:ident)?
        $(=> $(.$method:ident $arguments:tt)+)?;
    )*) => {
        /// A field for each plain option. `None` is one that is not set.
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        pub struct Limits {
            $(pub $name: Option<$type>,)*
        }

        impl Limits {
            pub const UNSET: Self = Self { $($name: None,)* };

            pub fn check(&self, problems: &mut Problems) {
                $(problems.$check(stringify!($name), self.$name.into());)*
            }

            /// A flag that is `false` is as one that is not set.
            pub fn is_set(&self, option: &str) -> bool {
                let is_off = |value: &dyn Any| value.downcast_ref() == Some(&false);
                $((option == stringify!($name) && self.$name.is_some_and(|value| !is_off(&value))))||*
            }
        }
    };
}

plain_options!(limits);
