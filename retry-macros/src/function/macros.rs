//! What well-known macros do with their operands. Any other macro is taken to move them, and is never changed.

use syn::Macro;

/// The standard library's macros that take their operands by reference.
#[rustfmt::skip]
const BORROWING: &[&str] = &[
    "format", "format_args", "print", "println", "eprint", "eprintln", "write", "writeln",
    "panic", "unreachable", "todo", "unimplemented", "matches",
    "assert", "assert_eq", "assert_ne", "debug_assert", "debug_assert_eq", "debug_assert_ne",
];

/// Other crates' that do. Users write macros with these names too, so their operands are never changed.
#[rustfmt::skip]
const BORROWING_BY_CUSTOM: &[&str] = &[
    "json", "params", "named_params", "trace", "debug", "info", "warn", "error", "log", "event",
    "span", "trace_span", "debug_span", "info_span", "warn_span", "error_span",
];

/// Macros that borrow what follows a format string, but take a lone error by value.
const MAKING_AN_ERROR: &[&str] = &["anyhow", "bail", "ensure", "eyre", "format_err"];

/// Macros that take their operands by value.
const MOVING: &[&str] = &["vec", "join", "try_join"];

/// Macros that put their input in an `async move` block.
const CAPTURING: &[&str] = &["stream", "try_stream"];

/// Macros whose message quotes the source of their first operand.
const QUOTING: &[&str] = &["assert", "debug_assert", "ensure"];

/// The last segment of a macro's path.
pub(super) struct MacroName(pub(super) String);

impl MacroName {
    pub(super) fn of(invocation: &Macro) -> Self {
        Self(invocation.path.segments.last().map(|segment| segment.ident.to_string()).unwrap_or_default())
    }

    pub(super) fn borrows(&self) -> bool {
        BORROWING.contains(&self.0.as_str()) || BORROWING_BY_CUSTOM.contains(&self.0.as_str())
    }

    pub(super) fn captures(&self) -> bool {
        CAPTURING.contains(&self.0.as_str())
    }

    pub(super) fn makes_an_error(&self) -> bool {
        MAKING_AN_ERROR.contains(&self.0.as_str())
    }

    pub(super) fn quotes_first_operand(&self) -> bool {
        QUOTING.contains(&self.0.as_str())
    }

    /// Whether its operands are known to be expressions, so that one may be replaced by another.
    pub(super) fn takes_expressions(&self) -> bool {
        [BORROWING, MAKING_AN_ERROR, MOVING].iter().any(|names| names.contains(&self.0.as_str()))
    }
}
