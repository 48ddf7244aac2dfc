//! Keys as text.

use std::fmt::{self, Display, Write};

use crate::{error::StoreError, settings::rules::MAX_NAME_BYTES};

const MAX_KEY_BYTES: usize = 1024;

/// What can be an idempotency key: anything that is `Display`, or a tuple of two to four such parts.
///
/// Parts are joined by `:`, and a `:` or `\` inside a part gets a `\` before it. The text must be 1
/// to 1024 bytes. `Shape` is inferred. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an idempotency key",
    label = "a key is `Display`, or a tuple of two to four parts that are"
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
    has_content: bool,
}

impl Write for KeyText {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        for character in piece.chars() {
            if self.escaping && matches!(character, ':' | '\\') {
                self.text.push('\\');
            }
            self.text.push(character);
            self.has_content = true;
            if self.text.len() > MAX_KEY_BYTES {
                return Err(fmt::Error);
            }
        }
        Ok(())
    }
}

impl KeyText {
    fn parts(&mut self, parts: &[&dyn Display]) -> fmt::Result {
        self.escaping = true;
        for (index, part) in parts.iter().enumerate() {
            if index > 0 {
                self.text.push(':');
            }
            write!(self, "{part}")?;
        }
        Ok(())
    }
}

/// The `Shape` of a key with `N` parts. It keeps the impls for tuples apart from the one for `Display`.
pub struct Parts<const N: usize>;

#[diagnostic::do_not_recommend]
impl<K: Display + ?Sized> IdempotencyKey<Parts<1>> for K {
    fn write(&self, text: &mut KeyText) -> fmt::Result {
        write!(text, "{self}")
    }
}

macro_rules! tuples {
    ($($count:literal: $($part:ident $index:tt)*;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($part: Display),*> IdempotencyKey<Parts<$count>> for ($($part),*) {
            fn write(&self, text: &mut KeyText) -> fmt::Result {
                text.parts(&[$(&self.$index),*])
            }
        }
    )*};
}

tuples! {
    2: A 0 B 1;
    3: A 0 B 1 C 2;
    4: A 0 B 1 C 2 D 3;
}

pub(super) fn text<Shape>(key: &(impl IdempotencyKey<Shape> + ?Sized)) -> Result<String, StoreError> {
    let mut text = KeyText::default();
    if key.write(&mut text).is_err() || text.text.len() > MAX_KEY_BYTES {
        return Err(StoreError::new(format_args!("the key is over {MAX_KEY_BYTES} bytes")));
    }
    if text.has_content { Ok(text.text) } else { Err(StoreError::new("the key is empty")) }
}

/// The key in the store. The name's length comes first, so no two pairs give the same text.
pub(super) fn scoped(name: &str, key: &str) -> Result<String, StoreError> {
    if name.is_empty() || name.len() > MAX_NAME_BYTES {
        return Err(StoreError::new(format_args!("the name must be 1 to {MAX_NAME_BYTES} bytes")));
    }
    Ok(format!("{}:{name}:{key}", name.len()))
}
