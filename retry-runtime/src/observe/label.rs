//! The name of a call.

use alloc::sync::Arc;

/// The name of a call in logs and metrics.
#[derive(Clone, Debug)]
pub enum Label {
    /// The type name of a closure inside the function, which starts with the function's path.
    Closure(&'static str),
    /// A literal `label`.
    Static(&'static str),
    /// A `label` made at run time.
    Shared(Arc<str>),
}

impl Label {
    #[inline]
    pub(crate) fn of<F>() -> Self {
        Self::Closure(core::any::type_name::<F>())
    }

    /// The name as users see it, without `{{closure}}` and generic arguments.
    #[must_use]
    pub fn as_str(&self) -> &str {
        match self {
            Self::Closure(name) => without_generics(enclosing_function(name)),
            Self::Static(label) => label,
            Self::Shared(label) => label,
        }
    }
}

/// The path of the function that has this closure, which may be in a `const` block.
fn enclosing_function(closure: &str) -> &str {
    let outer = closure.strip_suffix("::{{closure}}").or_else(|| closure.strip_suffix("::{{constant}}"));
    outer.map_or(closure, enclosing_function)
}

/// Cuts off a function's own `<..>`, which under `#[async_trait]` every method has.
fn without_generics(path: &str) -> &str {
    let mut depth = 0;
    for (at, character) in path.char_indices().rev() {
        match character {
            '>' if !path[..at].ends_with('-') => depth += 1,
            '<' if depth == 1 => return &path[..at],
            '<' if depth > 1 => depth -= 1,
            _ if depth == 0 => break,
            _ => {}
        }
    }
    path
}
