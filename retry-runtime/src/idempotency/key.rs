//! Keys as text.

use std::fmt::{self, Display, Write};

use retry_options::MAX_NAME_BYTES;

use super::record::Token;
use crate::error::{StoreError, StoreErrorKind};

pub(super) const MAX_KEY_BYTES: usize = 1024;
/// There is room for a number and a UUID from the start.
const USUAL_KEY_BYTES: usize = 64;

/// What can be an idempotency key: one part, or a tuple of two to four. A part is anything that is `Display`, or an
/// `Option` of that.
///
/// A part that is `None` or empty is refused, since all callers who lack it would share one key. `Some(x)` is the same key
/// as `x`.
///
/// Parts are joined by `:`, and a `:` or `\` inside a part gets a `\` before it. The text must be 1
/// to 1024 bytes. `Shape` is inferred. This trait is sealed.
///
/// ```
/// use retry_runtime::{RetryError, retryable};
///
/// #[retryable(idempotent(key = (account, header)), repeatable = true)]
/// fn pay(account: u64, header: Option<&str>) -> Result<u64, RetryError> {
///     Ok(account)
/// }
///
/// assert_eq!(pay(7, Some("order-1")), Ok(7));
/// assert_eq!(pay(8, Some("order-1")), Ok(8));
/// assert!(pay(7, None).is_err());
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an idempotency key",
    label = "a key is `Display` or an `Option` of that, or a tuple of two to four such parts"
)]
pub trait IdempotencyKey<Shape> {
    #[doc(hidden)]
    fn write(&self, text: &mut KeyText) -> fmt::Result;
}

/// A key being written. It refuses to grow past its limit, and escapes the parts of a tuple.
#[derive(Default)]
pub struct KeyText {
    text: String,
    escaping: bool,
    /// Set once a piece has been refused, since the key's `Display` may not pass the error on.
    is_cut_short: bool,
    /// The number of the first part that has no text, counted from 1.
    empty_part: Option<usize>,
    /// The token of the doubt that the key was listed with, if it was.
    pub(super) doubt: Option<Token>,
}

impl Write for KeyText {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        self.is_cut_short |= self.text.len() + piece.len() > MAX_KEY_BYTES;
        if self.is_cut_short {
            return Err(fmt::Error);
        }
        if self.escaping && piece.contains([':', '\\']) {
            self.text += &piece.replace('\\', "\\\\").replace(':', "\\:");
        } else {
            self.text += piece;
        }
        Ok(())
    }
}

impl KeyText {
    fn part<Kind>(&mut self, number: usize, part: &(impl Part<Kind> + ?Sized)) -> fmt::Result {
        if number > 1 {
            self.text.push(':');
        }
        let start = self.text.len();
        part.write_part(self)?;
        if self.text.len() == start {
            self.empty_part.get_or_insert(number);
        }
        Ok(())
    }
}

/// One part of a key. `Kind` keeps the impl for `Option`s apart from the one for `Display`.
pub trait Part<Kind> {
    fn write_part(&self, text: &mut KeyText) -> fmt::Result;
}

pub struct Plain;
pub struct Optional;

impl<P: Display + ?Sized> Part<Plain> for P {
    fn write_part(&self, text: &mut KeyText) -> fmt::Result {
        write!(text, "{self}")
    }
}

impl<P: AsOption + ?Sized> Part<Optional> for P {
    fn write_part(&self, text: &mut KeyText) -> fmt::Result {
        self.as_option().map_or(Ok(()), |value| write!(text, "{value}"))
    }
}

/// An `Option` behind any number of references.
pub trait AsOption {
    fn as_option(&self) -> Option<&dyn Display>;
}

impl<T: Display> AsOption for Option<T> {
    fn as_option(&self) -> Option<&dyn Display> {
        self.as_ref().map(|value| value as _)
    }
}

impl<O: AsOption> AsOption for &O {
    fn as_option(&self) -> Option<&dyn Display> {
        O::as_option(self)
    }
}

/// The `Shape` of a key is a tuple of its parts' kinds, which keeps these impls apart.
#[diagnostic::do_not_recommend]
impl<K: Part<Kind> + ?Sized, Kind> IdempotencyKey<(Kind,)> for K {
    fn write(&self, text: &mut KeyText) -> fmt::Result {
        text.part(1, self)
    }
}

macro_rules! tuples {
    ($($($part:ident $kind:ident $index:tt)*;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($part: Part<$kind>, $kind),*> IdempotencyKey<($($kind),*)> for ($($part),*) {
            fn write(&self, text: &mut KeyText) -> fmt::Result {
                text.escaping = true;
                $(text.part($index + 1, &self.$index)?;)*
                Ok(())
            }
        }
    )*};
}

tuples! {
    A KindA 0 B KindB 1;
    A KindA 0 B KindB 1 C KindC 2;
    A KindA 0 B KindB 1 C KindC 2 D KindD 3;
}

/// The key as its call sees it.
pub(crate) fn text<Shape>(key: &(impl IdempotencyKey<Shape> + ?Sized)) -> Result<String, StoreError> {
    written(key).map(|text| text.text)
}

fn written<Shape>(key: &(impl IdempotencyKey<Shape> + ?Sized)) -> Result<KeyText, StoreError> {
    let mut text = KeyText { text: String::with_capacity(USUAL_KEY_BYTES), ..KeyText::default() };
    if key.write(&mut text).is_err() || text.is_cut_short || text.text.len() > MAX_KEY_BYTES {
        return Err(invalid(format_args!("the key is over {MAX_KEY_BYTES} bytes")));
    }
    match text.empty_part {
        Some(_) if !text.escaping => Err(invalid("the key is missing or empty")),
        Some(part) => Err(invalid(format_args!("part {part} of the key is missing or empty"))),
        None => Ok(text),
    }
}

/// The key in the store. The name's length comes first, so no two pairs give the same text.
pub(super) fn scoped(name: &str, key: &str) -> Result<String, StoreError> {
    if name.is_empty() || name.len() > MAX_NAME_BYTES {
        return Err(invalid(format_args!("the name must be 1 to {MAX_NAME_BYTES} bytes")));
    }
    // `format!` would grow the text three times.
    let mut scoped = String::with_capacity("256::".len() + name.len() + key.len());
    let _cannot_fail = write!(scoped, "{}", name.len());
    scoped.extend([":", name, ":", key]);
    Ok(scoped)
}

/// A key that is to be settled.
pub(super) struct ToSettle {
    pub(super) scoped: String,
    /// Set if only the doubt with this token may be.
    pub(super) doubt: Option<Token>,
}

pub(super) fn to_settle<Shape>(name: &str, key: &impl IdempotencyKey<Shape>) -> Result<ToSettle, StoreError> {
    let KeyText { text, doubt, .. } = written(key)?;
    Ok(ToSettle { scoped: scoped(name, &text)?, doubt })
}

/// The name that [`scoped`] has put into a key.
pub(super) fn name_in(scoped: &str) -> &str {
    let name = scoped.split_once(':').and_then(|(length, rest)| rest.get(..length.parse().ok()?));
    name.unwrap_or_default()
}

fn invalid(message: impl Display) -> StoreError {
    StoreError::of(StoreErrorKind::InvalidKey, message)
}
