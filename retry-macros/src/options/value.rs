//! Numbers, durations and words: a literal is checked now, and an expression when the function runs.

use std::time::Duration;

use retry_options::{Given, UNLIMITED, durations};
use syn::{Expr, ExprLit, ExprUnary, Lit, UnOp};

use super::entries::Written;
use crate::{
    errors::refuse,
    tokens::{spelling, ungroup},
};

#[derive(Clone)]
pub(crate) enum Value<T> {
    Literal(T),
    Expression(Box<Expr>),
}

/// An option that takes a literal or an expression. `None` if it was left out.
pub(crate) type Setting<T> = Option<Written<Value<T>>>;

/// The setting in the form that the checks in `rules` take.
pub(crate) fn given<T: Clone>(setting: Option<&Written<Value<T>>>) -> Given<T> {
    match setting.map(|written| &written.value) {
        None => Given::Unset,
        Some(Value::Literal(value)) => Given::Known(value.clone()),
        Some(Value::Expression(_)) => Given::Expression,
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Jitter {
    Full,
    Equal,
    Fraction(f64),
    Decorrelated,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Growth {
    Linear,
    Fibonacci,
}

/// The waits of `delays`: a list that is written out, or an expression for the whole.
pub(crate) type Delays = Value<Vec<Value<Duration>>>;

/// Converts `expr` with `literal` if it is a literal, and otherwise keeps it as an expression.
fn read<T>(option: &str, expr: Expr, literal: impl FnOnce(&Lit) -> Result<T, String>) -> syn::Result<Value<T>> {
    match ungroup(&expr) {
        Expr::Lit(ExprLit { lit, .. }) => literal(lit).map(Value::Literal).or_else(|message| refuse(&expr, message)),
        Expr::Unary(ExprUnary { op: UnOp::Neg(_), expr: inner, .. }) if matches!(ungroup(inner), Expr::Lit(_)) => {
            refuse(&expr, format!("`{option}` cannot be negative; write a positive value, or leave it out"))
        }
        _ => Ok(Value::Expression(Box::new(expr))),
    }
}

fn is_numeric_type(suffix: &str) -> bool {
    let width = suffix.strip_prefix(['u', 'i', 'f']);
    suffix.is_empty() || width.is_some_and(|width| width == "size" || width.parse::<u8>().is_ok())
}

/// Reads a keyword such as `unlimited`, written with or without quotes.
fn keyword(expr: &Expr) -> Option<String> {
    match ungroup(expr) {
        Expr::Path(path) => path.path.get_ident().map(ToString::to_string),
        Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) => Some(text.value()),
        _ => None,
    }
}

pub(super) fn count(option: &str, expr: Expr) -> syn::Result<Value<u32>> {
    if option == "max_attempts" && keyword(&expr).is_some_and(|word| word == "unlimited") {
        return Ok(Value::Literal(UNLIMITED));
    }
    read(option, expr, |literal| match literal {
        Lit::Int(whole) if is_numeric_type(whole.suffix()) => {
            let endless = if option == "max_attempts" { ", or `unlimited`" } else { "" };
            whole.base10_parse().map_err(|_| format!("`{option}` is too large; write at most {}{endless}", u32::MAX))
        }
        _ => Err(format!("`{option}` is a whole number; write it as in `{option} = 3`")),
    })
}

fn float(literal: &Lit) -> Option<f64> {
    match literal {
        Lit::Int(whole) if is_numeric_type(whole.suffix()) => whole.base10_parse().ok(),
        Lit::Float(float) if is_numeric_type(float.suffix()) => float.base10_parse().ok(),
        _ => None,
    }
}

/// Reads `f64::NAN` or an infinity, so that it is refused at compile time as a wrong literal is.
fn float_constant(expr: &Expr) -> Option<f64> {
    let constants = [("NAN", f64::NAN), ("INFINITY", f64::INFINITY), ("NEG_INFINITY", f64::NEG_INFINITY)];
    let Expr::Path(path) = ungroup(expr) else { return None };
    let path = spelling(path);
    let name = path.strip_prefix("f64::").or_else(|| path.strip_prefix("f32::"))?;
    constants.into_iter().find(|(known, _)| *known == name).map(|(_, value)| value)
}

pub(super) fn number(option: &str, expr: Expr) -> syn::Result<Value<f64>> {
    if let Some(constant) = float_constant(&expr) {
        return Ok(Value::Literal(constant));
    }
    read(option, expr, |literal| {
        float(literal).ok_or_else(|| format!("`{option}` is a number, without quotes or a unit"))
    })
}

pub(super) fn flag(option: &str, expr: Expr) -> syn::Result<Value<bool>> {
    read(option, expr, |literal| match literal {
        Lit::Bool(flag) => Ok(flag.value),
        _ => Err(format!("`{option}` is `true` or `false`")),
    })
}

pub(super) fn text(option: &str, expr: Expr) -> syn::Result<Value<String>> {
    read(option, expr, |literal| match literal {
        Lit::Str(text) => Ok(text.value()),
        _ => Err(format!("`{option}` is a string; write it as in `{option} = \"payment\"`")),
    })
}

pub(super) fn duration(option: &str, expr: Expr) -> syn::Result<Value<Duration>> {
    read(option, expr, |literal| match literal {
        Lit::Int(millis) if is_numeric_type(millis.suffix()) => millis
            .base10_parse()
            .map_err(|_| format!("`{option}` is too large; write at most {} milliseconds", u64::MAX))
            .and_then(|number| durations::of_bare_number(option, number)),
        Lit::Str(text) => durations::parse(option, &text.value()),
        Lit::Int(_) | Lit::Float(_) if !is_numeric_type(literal.suffix()) => {
            Err(format!("a unit goes inside quotes; write `{option} = \"{}\"`", spelling(literal)))
        }
        _ if option == "ttl" => Err("`ttl` is a string; write it as in `ttl = \"24h\"`".to_owned()),
        _ => Err(format!(
            "`{option}` is whole milliseconds or a string; write it as in `{option} = 1500` or `{option} = \"1.5s\"`"
        )),
    })
}

pub(super) fn delays(option: &str, expr: Expr) -> syn::Result<Delays> {
    let Expr::Array(list) = ungroup(&expr) else {
        return read(option, expr, |_| Err("`delays` is a list; write it as in `delays = [100, \"1s\"]`".to_owned()));
    };
    list.elems.iter().map(|wait| duration(option, wait.clone())).collect::<Result<_, _>>().map(Value::Literal)
}

pub(super) fn growth(option: &str, expr: Expr) -> syn::Result<Value<Growth>> {
    const EXPECTED: &str = "`growth` is `linear` or `fibonacci`; for waits that double, write `multiplier = 2` instead";
    match keyword(&expr).as_deref() {
        Some("linear") => Ok(Value::Literal(Growth::Linear)),
        Some("fibonacci") => Ok(Value::Literal(Growth::Fibonacci)),
        Some("Linear" | "Fibonacci" | "exponential" | "fixed" | "constant" | "none") => refuse(&expr, EXPECTED),
        _ => read(option, expr, |_| Err(EXPECTED.to_owned())),
    }
}

pub(super) fn jitter(option: &str, expr: Expr) -> syn::Result<Value<Jitter>> {
    const EXPECTED: &str = "`jitter` is `full`, `equal`, `decorrelated` or a fraction such as 0.5";
    match (keyword(&expr).as_deref(), float_constant(&expr)) {
        (Some("full"), _) => Ok(Value::Literal(Jitter::Full)),
        (Some("equal"), _) => Ok(Value::Literal(Jitter::Equal)),
        (Some("decorrelated"), _) => Ok(Value::Literal(Jitter::Decorrelated)),
        (Some("Full" | "Equal" | "Decorrelated" | "none"), _) => refuse(&expr, EXPECTED),
        (_, Some(constant)) => Ok(Value::Literal(Jitter::Fraction(constant))),
        _ => read(option, expr, |literal| float(literal).map(Jitter::Fraction).ok_or_else(|| EXPECTED.to_owned())),
    }
}
