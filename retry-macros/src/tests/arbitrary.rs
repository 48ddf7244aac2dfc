//! Whatever the tokens, a macro gives an error or an expansion, and never panics.

use std::panic::{AssertUnwindSafe, catch_unwind};

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::quote;
use rand::{RngExt, SeedableRng, rngs::SmallRng, seq::IndexedRandom};

use crate::tokens::mentions;

const CASES: u64 = 3000;

const LOOSE_TOKENS: &str = r#"
    = = = , , , :: . .. ..= - | & @ < > ! # ? * ; : => _ self Self crate if mut ref async fn true false r#type a E
    'a 'x' b"x" "" "1s" "1M" "é" "99999999999999999999y" 0 1 2 0.5 1e999 1u8 1ms 0xff 340282366920938463463374607431768211456
    unlimited full decorrelated backoff delay max_delay multiplier random jitter key include recover keep context
"#;

const SOUND_OPTIONS: &[&str] = &[
    "max_attempts = 3",
    "include = [io::Error, E::Busy, E::Http { status: 500..=599, .. }, E::Code(c) if *c > 9]",
    "exclude = <T::Error>",
    "when = |e| e.is_transient()",
    "until = |v| v.done, retry_after_ok = hint",
    r#"backoff(delay = "1s", multiplier = 2, max_delay = 10_000, random = true)"#,
    "backoff(delay = self.delay, jitter = 0.5, reset_after = 60)",
    r#"timeout = "5s""#,
    "attempt_timeout = 500",
    "retry_after = |e| e.hint(), max_retry_after = 9",
    "recover = [f, Self::g], not_recoverable = E::Denied",
    "context = ctx, stop = self.stop",
    "keep = [a], clone = [b]",
    r#"listeners = [self.audit, Log], label = "pay""#,
    "template = self.retry, map_error = E::from",
    "circuit_breaker(failure_rate = 0.5, min_calls = 20)",
    "circuit_breaker = &shards[a], budget = BUDGET, throttle = t.per(a)",
    "stateful(key = a.id)",
    r#"idempotent(key = (a, b), store = self.store, name = "pay", ttl = "24h", fingerprint = b, in_doubt = E::Late)"#,
    r#"idempotent(key = a, store = self.store, name = "pay", wait = "1s", transaction = tx)"#,
    "sleeper = Timer::after, crate = again",
    "before_retry = |e, ctx| self.refresh(e, b).await, on_give_up = |e, ctx| e.after(ctx, a)",
    "template = t, exclude = [.., E::Denied], in_doubt = [], listeners = [.., Log], budget = None",
    "circuit_breaker(per = (a, b), capacity = 9), trip_on = E::Busy",
    r#"backoff(delays = [100, "1s", self.delay], jitter = full)"#,
    "backoff(growth = linear, max_delay = None)",
    "backoff = self.policy",
    r#"hedge(after = "20ms", max = 3, extra_load = self.share), guard_nested = true"#,
    "hedge(), guard_nested = self.is_outermost",
];

const FUNCTIONS: &[&str] = &[
    "fn subject(a: A, b: &mut B) -> Result<T, E> { go(a, b)? }",
    "pub async fn subject<T: Clone>(&mut self, a: A, (b, _): (T, u8), _: u8) -> io::Result<impl Debug> { a.into() }",
    "async fn subject(&self, a: A, mut b: B) -> Result<T, E> { go(a, &mut b).await }",
    "fn subject<'a>(self, #[cfg(x)] a: &'a A, mut b: B) -> impl Future<Output = R<'a>> { async move { b.go() } }",
];

fn parsed(text: &str) -> TokenStream {
    text.parse().unwrap()
}

/// Drops, replaces, adds and wraps tokens, at any depth.
fn disturb(tokens: TokenStream, chance: f64, random: &mut SmallRng) -> TokenStream {
    let loose: Vec<_> = LOOSE_TOKENS.split_whitespace().collect();
    let mut disturbed = TokenStream::new();
    for mut token in tokens {
        if let TokenTree::Group(group) = &token {
            token = Group::new(group.delimiter(), disturb(group.stream(), chance, random)).into();
        }
        let stray = parsed(loose.choose(random).unwrap());
        disturbed.extend(match random.random_bool(chance).then(|| random.random_range(0..4)) {
            None => quote!(#token),
            Some(0) => quote!(),
            Some(1) => stray,
            Some(2) => quote!(#token #stray),
            Some(_) => {
                let delimiters = [Delimiter::Parenthesis, Delimiter::Bracket, Delimiter::Brace, Delimiter::None];
                TokenTree::from(Group::new(*delimiters.choose(random).unwrap(), token.into())).into()
            }
        });
    }
    disturbed
}

/// Runs `expand` on options and a function that range from sound to noise.
fn survives(sound: &[&str], expand: fn(TokenStream, &TokenStream) -> TokenStream) {
    let mut refusals = 0;
    for seed in 0..CASES {
        let random = &mut SmallRng::seed_from_u64(seed);
        let chance = *[0.0, 0.02, 0.1, 0.9].choose(random).unwrap();
        let count = random.random_range(1..4);
        let options = sound.sample(random, count).map(|option| parsed(option));
        let options = disturb(quote!(#(#options),*), chance, random);
        let function = disturb(parsed(FUNCTIONS.choose(random).unwrap()), chance / 20.0, random);

        let output = catch_unwind(AssertUnwindSafe(|| expand(options.clone(), &function)))
            .unwrap_or_else(|_| panic!("seed {seed}: ({options}) {function}"));
        assert_eq!(mentions(&output, "subject"), mentions(&function, "subject"), "seed {seed} lost its function");
        refusals += u64::from(syn::parse2::<syn::File>(output).map_or(true, |file| {
            file.items.iter().any(|item| matches!(item, syn::Item::Macro(call) if mentions(call, "compile_error")))
        }));
    }
    assert!((CASES / 10..CASES * 9 / 10).contains(&refusals), "{refusals} refusals: one of the two ends went untested");
}

const SOUND_MATCHERS: &[&str] =
    &["E::Busy", "[io::Error, <T>]", "e @ Status { .. } if e.code > 1", "crate = again", "context = b"];

#[test]
fn retryable() {
    survives(SOUND_OPTIONS, crate::retryable::expand);
}

#[test]
fn recover() {
    survives(SOUND_MATCHERS, crate::recover::expand);
}

#[test]
fn enable_retry() {
    survives(SOUND_OPTIONS, |options, function| {
        let members = quote!(#[retryable(#options)] #function #[recover] fn fallback(_: E) -> T {});
        crate::enable::expand(
            options.clone(),
            &quote!(mod both { #members #[enable_retry(#options)] impl Trait for Owner { #members } }),
        );
        let expanded = crate::retryable::expand(options, function);
        crate::enable::expand(TokenStream::new(), &quote!(impl<T> Owner<T> { #members }))
            .into_iter()
            .chain(expanded)
            .collect()
    });
}

#[test]
fn defaults() {
    survives(SOUND_OPTIONS, |options, function| {
        let heir = crate::retryable::expand(quote!(@[] @{HOME "name" #options} exclude = [.., E::Late]), function);
        let block = crate::enable::expand(
            options,
            &quote!(
                mod all {
                    #[retryable]
                    fn any() {}
                }
            ),
        );
        quote!(#block #heir)
    });
}

#[test]
fn retrying() {
    survives(SOUND_OPTIONS, |options, function| {
        let expanded = crate::retrying::expand(quote!(#options, async |c| -> R<_> { go(a, b).await }));
        let item = if mentions(&expanded, "Call") { quote!(fn f() { #expanded }) } else { quote!(compile_error!("");) };
        quote!(#item #function)
    });
}

#[test]
fn matcher() {
    survives(SOUND_MATCHERS, |matchers, function| {
        let expanded = crate::matcher::expand(quote!(E => #matchers));
        let item = if mentions(&expanded, "compile_error") { expanded } else { quote!(const _: M = #expanded;) };
        quote!(#item #function)
    });
}
