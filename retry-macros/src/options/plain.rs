//! The plain options, which are one number, time or flag each. All of this follows from their rows in `retry-options`.

use std::time::Duration;

use proc_macro2::{Ident, TokenStream};
use quote::ToTokens;
use retry_options::{Given, Problems, plain_options};
use syn::{Expr, parse::Parse};

use super::{
    entries::{Entry, Written},
    value::{self, Setting, Value, given},
};

/// One plain option that is written, by its type.
#[derive(Clone, Copy)]
pub(crate) enum Plain<'a> {
    Count(&'a Written<Value<u32>>),
    /// With whether its check refuses 0.
    Duration(&'a Written<Value<Duration>>, bool),
    Number(&'a Written<Value<f64>>),
    Flag(&'a Written<Value<bool>>),
}

impl Plain<'_> {
    pub(crate) fn is_literal(self) -> bool {
        matches!(
            self,
            Self::Count(Written { value: Value::Literal(_), .. })
                | Self::Duration(Written { value: Value::Literal(_), .. }, _)
                | Self::Number(Written { value: Value::Literal(_), .. })
                | Self::Flag(Written { value: Value::Literal(_), .. })
        )
    }
}

/// A type that a plain option can have.
trait PlainValue: Sized + Default {
    const READ: fn(&str, Expr) -> syn::Result<Value<Self>>;

    fn erased(written: &Written<Value<Self>>, refuses_zero: bool) -> Plain<'_>;
}

macro_rules! plain_values {
    ($($type:ty: $read:path, |$written:ident, $refuses_zero:pat_param| $erased:expr;)*) => {$(
        impl PlainValue for $type {
            const READ: fn(&str, Expr) -> syn::Result<Value<Self>> = $read;

            fn erased($written: &Written<Value<Self>>, $refuses_zero: bool) -> Plain<'_> {
                $erased
            }
        }
    )*};
}

plain_values! {
    u32: value::count, |written, _| Plain::Count(written);
    Duration: value::duration, |written, refuses_zero| Plain::Duration(written, refuses_zero);
    f64: value::number, |written, _| Plain::Number(written);
    bool: value::flag, |written, _| Plain::Flag(written);
}

fn refuses_zero<T: Default>(check: impl FnOnce(&mut Problems, &'static str, Given<T>)) -> bool {
    let mut problems = Problems::default();
    check(&mut problems, "", Given::Known(T::default()));
    !problems.0.is_empty()
}

macro_rules! plain {
    ($(
        $(#[$doc:meta])* $name:ident: $type:ty, check $check:ident, example $example:literal $(, unset $unset:ident)?
        $(=> $(.$method:ident $arguments:tt)+)?;
    )*) => {
        /// The plain options as they were written. `None` is one that was left out.
        #[derive(Default)]
        pub(crate) struct PlainOptions {
            $(pub(crate) $name: Setting<$type>,)*
        }

        impl PlainOptions {
            pub(crate) fn has_field(&self, key: &Ident) -> bool {
                $(key == stringify!($name))||*
            }

            pub(super) fn read(&mut self, entry: Entry<'_, '_>) -> syn::Result<()> {
                $(if entry.key == stringify!($name) {
                    return entry.convert(&mut self.$name, Expr::parse, <$type>::READ);
                })*
                entry.wrong_form()
            }

            /// Each option that is written, with its name.
            pub(crate) fn written(&self) -> impl Iterator<Item = (&'static str, Plain<'_>)> {
                [$(self.$name.as_ref().map(|written| {
                    (stringify!($name), <$type>::erased(written, refuses_zero::<$type>(Problems::$check)))
                })),*]
                .into_iter()
                .flatten()
            }

            /// Each option's name and its tokens, for an error to point at.
            pub(super) fn sources(&self) -> Vec<(&'static str, &dyn ToTokens)> {
                vec![$((stringify!($name), &self.$name)),*]
            }

            pub(super) fn check(&self, problems: &mut Problems) {
                $(problems.$check(stringify!($name), given(self.$name.as_ref()));)*
            }

            /// Takes each of the `defaults` that is not written here, if `admit` accepts its key and its tokens.
            pub(super) fn inherit(&mut self, defaults: Self, mut admit: impl FnMut(&Ident, TokenStream) -> bool) {
                $(if self.$name.is_none() {
                    self.$name = defaults.$name.filter(|default| admit(&default.key, default.to_token_stream()));
                })*
            }
        }
    };
}

plain_options!(plain);
