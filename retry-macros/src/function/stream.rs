//! What the spelling of a function's output shows of a stream.

use syn::Type;

use super::types::{associated_type, last_segment, type_arguments, ungroup};

/// The output of a function that gives a stream.
pub(crate) struct StreamOutput {
    pub(crate) whole: Type,
    pub(crate) item: Type,
    /// Whether the stream is inside a `Result`.
    pub(crate) can_fail_to_open: bool,
    pub(crate) is_boxed: bool,
}

impl StreamOutput {
    pub(crate) fn of(output: &Type) -> Option<Self> {
        let result = last_segment(output).filter(|segment| segment.ident.to_string().ends_with("Result"));
        let stream = result.and_then(|result| type_arguments(result).first().copied()).unwrap_or(output);
        Some(Self {
            whole: output.clone(),
            item: associated_type(stream, &["Stream", "FusedStream"], &["BoxStream", "LocalBoxStream"])?.clone(),
            can_fail_to_open: result.is_some(),
            is_boxed: !matches!(ungroup(stream), Type::ImplTrait(_)),
        })
    }
}
