//! What the spelling of a function's output shows of a stream.

use syn::{GenericArgument, Type, TypeParamBound};

use super::types::{arguments, last_segment, type_arguments, ungroup};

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
            item: item_of(stream)?.clone(),
            can_fail_to_open: result.is_some(),
            is_boxed: !matches!(ungroup(stream), Type::ImplTrait(_)),
        })
    }
}

/// The `R` of `impl Stream<Item = R>`, `Pin<Box<dyn Stream<Item = R>>>` or `BoxStream<'_, R>`.
fn item_of(ty: &Type) -> Option<&Type> {
    let bounds = match ungroup(ty) {
        Type::ImplTrait(opaque) => &opaque.bounds,
        Type::TraitObject(object) => &object.bounds,
        _ => {
            let segment = last_segment(ty)?;
            let inner = type_arguments(segment).pop()?;
            return match segment.ident.to_string().as_str() {
                "Pin" | "Box" => item_of(inner),
                "BoxStream" | "LocalBoxStream" => Some(inner),
                _ => None,
            };
        }
    };
    let traits = bounds
        .iter()
        .filter_map(|bound| if let TypeParamBound::Trait(bound) = bound { bound.path.segments.last() } else { None });
    let streams = traits.filter(|segment| segment.ident == "Stream" || segment.ident == "FusedStream");
    streams.flat_map(arguments).find_map(|argument| match argument {
        GenericArgument::AssocType(item) => Some(&item.ty),
        _ => None,
    })
}
