//! An error's text, whatever traits the error has.

use std::{
    any::type_name,
    error::Error,
    fmt::{self, Debug, Display, Write},
    iter,
    marker::PhantomData,
    ops::Deref,
};

use crate::{
    __private::IsResult,
    matching::causes::{DynError, MAX_DEPTH},
};

const MAX_TEXT_BYTES: usize = 1024;

#[derive(Clone, Copy)]
pub enum ErrorText<'a> {
    Error(&'a dyn Error),
    Display(&'a dyn Display),
    Debug(&'a dyn Debug),
    Plain(&'static str),
}

impl Display for ErrorText<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Error(error) => Display::fmt(error, f),
            Self::Display(error) => error.fmt(f),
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

    /// The same for a log, where the outermost text alone often does not say what went wrong.
    #[cfg(feature = "tracing")]
    pub(crate) fn with_causes(self) -> String {
        self.followed_by(if let Self::Error(error) = self { error.source() } else { None })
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

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        let fits = piece.floor_char_boundary(MAX_TEXT_BYTES - self.0.len());
        self.0.push_str(&piece[..fits]);
        if fits == piece.len() { Ok(()) } else { Err(fmt::Error) }
    }
}

/// Its `text` uses `Error`, else `Display`, else `Debug`, else the type's name.
#[inline]
pub fn text_of<E>(_error: &E) -> AsError<E> {
    AsError(PhantomData)
}

// With no log to show the text, the compiler is spared the search for it.
#[cfg(feature = "tracing")]
use AsError as Logged;
#[cfg(not(feature = "tracing"))]
use AsName as Logged;

/// The same for a call whose errors only a log could show.
#[inline]
pub fn logged_text_of<E>(_error: &E) -> Logged<E> {
    Logged(PhantomData)
}

/// Its `failure` is that text, if the outcome is an error.
#[inline]
pub fn logged_failure_of<R: IsResult>(_outcome: &R) -> Logged<R::Error> {
    Logged(PhantomData)
}

/// As a [ladder](crate::ladder) does. Every retried function asks, and a short one of its own compiles faster.
macro_rules! ways_to_show {
    ($($way:ident [$($bound:tt)*] |$error:pat_param| $text:expr $(, else $next:ident)?;)*) => {$(
        pub struct $way<E>(PhantomData<fn() -> E>);

        impl<E: $($bound)*> $way<E> {
            #[inline]
            pub fn text<'a>(&self, $error: &'a E) -> ErrorText<'a> {
                $text
            }

            #[inline]
            pub fn failure<'a>(&self, outcome: &'a impl IsResult<Error = E>) -> Option<ErrorText<'a>>
            where
                E: 'a,
            {
                outcome.as_result().err().map(|error| self.text(error))
            }
        }

        $(impl<E> Deref for $way<E> {
            type Target = $next<E>;

            #[inline]
            fn deref(&self) -> &$next<E> {
                &$next(PhantomData)
            }
        })?
    )*};
}

ways_to_show! {
    AsError [Error] |error| ErrorText::Error(error), else AsBoxed;
    AsBoxed [Deref<Target: DynError>] |error| ErrorText::Error(error.deref().erased()), else AsDisplay;
    AsDisplay [Display] |error| ErrorText::Display(error), else AsDebug;
    AsDebug [Debug] |error| ErrorText::Debug(error), else AsName;
    AsName [] |_| ErrorText::Plain(type_name::<E>());
}
