//! An error's text, whatever traits the error has.

use std::{
    any::type_name,
    fmt::{self, Debug, Display, Write},
    marker::PhantomData,
};

use crate::ladder::{Rung, ask};

const MAX_TEXT_BYTES: usize = 1024;

#[derive(Clone, Copy)]
pub enum ErrorText<'a> {
    Display(&'a dyn Display),
    Debug(&'a dyn Debug),
    Plain(&'static str),
}

impl Display for ErrorText<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Display(error) => error.fmt(f),
            Self::Debug(error) => error.fmt(f),
            Self::Plain(text) => f.write_str(text),
        }
    }
}

impl ErrorText<'_> {
    /// The text to keep or log, cut short if it is long.
    pub(crate) fn bounded(self) -> String {
        let mut text = Bounded(String::new());
        if write!(text, "{self}").is_err() {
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

impl<E: Display> Rung<0, HowToShow<E>> {
    #[inline]
    pub fn text<'a>(&self, error: &'a E) -> ErrorText<'a> {
        ErrorText::Display(error)
    }
}

impl<E: Debug> Rung<1, HowToShow<E>> {
    #[inline]
    pub fn text<'a>(&self, error: &'a E) -> ErrorText<'a> {
        ErrorText::Debug(error)
    }
}

impl<E> Rung<2, HowToShow<E>> {
    #[inline]
    pub fn text<'a>(&self, _error: &'a E) -> ErrorText<'a> {
        ErrorText::Plain(type_name::<E>())
    }
}
