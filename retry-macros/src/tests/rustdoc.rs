//! The sentence that `#[retryable]` adds to a function's documentation.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Expr, ExprLit, ItemFn, Lit};

fn documentation(options: &str, written: &TokenStream) -> String {
    let item = quote!(#written fn fetch(n: u32) -> Result<(), E> { Ok(()) });
    let function: ItemFn = syn::parse2(crate::retryable::expand(options.parse().unwrap(), &item)).unwrap();
    let lines = function.attrs.iter().filter_map(|attr| match &attr.meta.require_name_value().ok()?.value {
        Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) => Some(line.value()),
        _ => None,
    });
    lines.collect::<Vec<_>>().join("\n").replace("\n ", "\n").trim().to_owned()
}

#[test]
fn literal_numbers_become_a_sentence() {
    for (options, sentence) in [
        ("", "Tries 3 times, waiting 1 s each time."),
        ("max_attempts = 1", "Tries once."),
        ("max_attempts = 2, backoff(delay = 250)", "Tries 2 times, waiting 250 ms."),
        ("backoff(delay = 0)", "Tries 3 times, with no wait."),
        ("backoff(multiplier = 2)", "Tries 3 times, waiting 1 s, then 2 s."),
        (
            "max_attempts = 4, backoff(multiplier = 2, max_delay = 2500)",
            "Tries 4 times, waiting 1 s, then 2 s, then 2.5 s.",
        ),
        ("backoff(delay = 100, max_delay = 300)", "Tries 3 times, waiting between 100 ms and 300 ms each time."),
        ("backoff(jitter = full)", "Tries 3 times, waiting 1 s each time, spread at random."),
        ("stateful(key = n)", "Tries 3 times, once in each call, waiting 1 s each time."),
        (
            r#"max_attempts = unlimited, timeout = "1m", backoff(multiplier = 1.5)"#,
            "Tries without limit within 60 s, waiting 1 s at first and 1.5 times longer each time, up to 30 s.",
        ),
        ("max_attempts = 5, backoff(delays = [100, \"1s\"])", "Tries 5 times, waiting 100 ms, then 1 s each time."),
        ("backoff(growth = linear)", "Tries 3 times, waiting 1 s at first and 1 s longer each time, up to 30 s."),
        ("backoff = policy", ""),
        ("max_attempts = n", ""),
        ("backoff(delay = n)", ""),
        ("template = SHARED", ""),
    ] {
        assert_eq!(documentation(options, &quote!()), sentence, "{options}");
    }
}

#[test]
fn hedging_gets_a_sentence_of_its_own() {
    let expected = "Tries 3 times, with no wait. Starts another attempt beside a slow one.";
    assert_eq!(documentation("hedge(), backoff(delay = 0)", &quote!(async)), expected);
}

#[test]
fn it_does_not_join_the_last_section() {
    let written = quote!(#[doc = "Fetches."] #[doc = "# Errors"] #[doc = "If down."]);
    assert_eq!(documentation("max_attempts = 1", &written), "Fetches.\n# Errors\nIf down.\n\n# Retries\n\nTries once.");
}
