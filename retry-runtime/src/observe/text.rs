//! An error's text, whatever traits the error has.

use alloc::string::String;
use core::{
    any::type_name,
    error::Error,
    fmt::{self, Debug, Display, Write},
    iter,
    marker::PhantomData,
    ops::Deref,
};

use super::secrets::{first_word, without_url_secrets};
use crate::matching::causes::{DynError, MAX_DEPTH};

const MAX_TEXT_BYTES: usize = 1024;

/// An error, seen through the best trait that it has for showing itself.
#[derive(Clone, Copy)]
#[allow(missing_docs, reason = "reached only through `__private`")]
pub enum ErrorText<'a> {
    Error(&'a dyn Error),
    Display(&'a dyn Display),
    /// As `Display`, but its alternate form stands for the causes, which is how anyhow and eyre show them.
    Report(&'a dyn Display),
    Debug(&'a dyn Debug),
    Plain(&'static str),
}

impl Display for ErrorText<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Error(error) => Display::fmt(error, f),
            Self::Display(error) | Self::Report(error) => error.fmt(f),
            Self::Debug(error) => error.fmt(f),
            Self::Plain(text) => f.write_str(text),
        }
    }
}

impl ErrorText<'_> {
    /// The text to keep, cut short if it is long.
    pub(crate) fn bounded(self) -> String {
        self.followed_by(None)
    }

    /// The text with its causes, less what may be secret.
    pub(crate) fn for_log(self) -> String {
        self.without_secrets(&self.with_causes())
    }

    /// `text`, which is of this error, less what may be secret. `Debug` shows every field, so only its first word is kept.
    pub(crate) fn without_secrets(self, text: &str) -> String {
        if matches!(self, Self::Debug(_)) { first_word(text).into() } else { without_url_secrets(text) }
    }

    /// The text, followed by that of each cause. The outermost alone often does not say what went wrong.
    pub(crate) fn with_causes(self) -> String {
        match self {
            Self::Error(error) => self.followed_by(error.source()),
            Self::Report(error) => ErrorText::Display(&format_args!("{error:#}")).bounded(),
            _ => self.bounded(),
        }
    }

    fn followed_by(self, cause: Option<&(dyn Error + 'static)>) -> String {
        let mut text = Bounded(String::new());
        let written = write!(text, "{self}").and_then(|()| {
            iter::successors(cause, |&link| link.source()).take(MAX_DEPTH).try_for_each(|link| {
                // Many errors quote their source themselves.
                let cause = ErrorText::Error(link).bounded();
                if text.0.contains(&cause) { Ok(()) } else { write!(text, ": {cause}") }
            })
        });
        if written.is_err() {
            text.0.push('…');
        }
        text.0
    }
}

/// A string that refuses to grow past [`MAX_TEXT_BYTES`].
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        let fits = start_of(piece, MAX_TEXT_BYTES - self.0.len());
        self.0.push_str(fits);
        if fits.len() == piece.len() { Ok(()) } else { Err(fmt::Error) }
    }
}

/// As many whole characters of `text` as fit in this many bytes.
pub(crate) fn start_of(text: &str, bytes: usize) -> &str {
    (0..=bytes.min(text.len())).rev().find_map(|end| text.get(..end)).unwrap_or_default()
}

/// How to get the text of an `E`.
pub type Formatter<E> = fn(&E) -> ErrorText<'_>;

/// Starts the search for a `Formatter`; calling `formatter` on the result ends it. The text comes from `Error`,
/// else `Display`, else `Debug`, else it is the type's name.
#[inline]
pub fn text_of<T, E>(_outcome: &Result<T, E>) -> AsError<E> {
    AsError(PhantomData)
}

/// As [`text_of`], for a block whose error type may not have been inferred yet. The search would then stop at its first
/// step, so that is one which more types can take.
#[inline]
pub fn text_of_unknown<T, E>(_outcome: &Result<T, E>) -> AsReport<E> {
    AsReport(PhantomData)
}

#[diagnostic::on_unimplemented(
    message = "`retrying!` cannot tell how to show a `{Self}`, since nothing in the block names that type",
    label = "name the block's type, as in `async || -> Result<_, {Self}> {{ .. }}`"
)]
pub trait ShownByDisplay: Display {}

#[diagnostic::do_not_recommend]
impl<E: Display> ShownByDisplay for E {}

/// Declares the steps of the search, which works as [`crate::specialization`] does.
macro_rules! formatters {
    ($($step:ident [$($bound:tt)*] |$error:pat_param| $text:expr $(, else $next:ident)?;)*) => {$(
        pub struct $step<E>(PhantomData<fn() -> E>);

        impl<E: $($bound)*> $step<E> {
            #[inline]
            pub fn formatter(&self) -> Formatter<E> {
                |$error| $text
            }
        }

        $(impl<E> Deref for $step<E> {
            type Target = $next<E>;

            #[inline]
            fn deref(&self) -> &$next<E> {
                &$next(PhantomData)
            }
        })?
    )*};
}

formatters! {
    AsError [Error] |error| ErrorText::Error(error), else AsBoxed;
    AsBoxed [Deref<Target: DynError>] |error| ErrorText::Error(error.deref().erased()), else AsDisplay;
    AsReport [ShownByDisplay] |error| ErrorText::Report(error), else AsDebug;
    AsDisplay [Display] |error| ErrorText::Display(error), else AsDebug;
    AsDebug [Debug] |error| ErrorText::Debug(error), else AsName;
    AsName [] |_| ErrorText::Plain(type_name::<E>());
}
