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
    ladder::{Rung, ask},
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

pub struct HowToShow<E>(PhantomData<E>);

/// Its `text` uses `Display`, else `Debug`, else the type's name.
#[inline]
pub fn text_of<E>(_error: &E) -> Rung<0, HowToShow<E>> {
    ask()
}

macro_rules! ways_to_show {
    ($($rung:literal [$($bound:tt)*] |$error:pat_param| $text:expr;)*) => {$(
        impl<E: $($bound)*> Rung<$rung, HowToShow<E>> {
            #[inline]
            pub fn text<'a>(&self, $error: &'a E) -> ErrorText<'a> {
                $text
            }
        }
    )*};
}

ways_to_show! {
    0 [Error] |error| ErrorText::Error(error);
    1 [Deref<Target: DynError>] |error| ErrorText::Error(error.deref().erased());
    2 [Display] |error| ErrorText::Display(error);
    3 [Debug] |error| ErrorText::Debug(error);
    4 [] |_| ErrorText::Plain(type_name::<E>());
}
