//! A function earns the same warnings with the attributes as without. An `expect` that is not met is an error, and
//! `cargo clippy` holds this file to the strict lints too.

#![deny(unfulfilled_lint_expectations, unused_qualifications, unused_results, let_underscore_drop, unused_parens)]
#![deny(unsafe_code, unused_labels, trivial_casts, single_use_lifetimes, unreachable_pub, redundant_lifetimes)]
#![deny(clippy::nursery, clippy::shadow_same, clippy::shadow_reuse, clippy::shadow_unrelated)]
#![deny(clippy::unreachable, clippy::panic, clippy::unwrap_used, clippy::expect_used, clippy::as_conversions)]
#![deny(clippy::let_underscore_untyped, clippy::let_underscore_must_use, clippy::wildcard_enum_match_arm)]
#![deny(clippy::allow_attributes, clippy::allow_attributes_without_reason, clippy::absolute_paths)]

use std::{fs::File, io, path::Path, pin::Pin};

use retry_runtime::{enable_retry, recover, retryable, retrying};
use smol::{block_on, future::yield_now};

#[expect(dead_code, reason = "nothing calls it")]
#[retryable]
fn never_called() -> Result<(), ()> {
    Ok(())
}

#[expect(unused_variables, unused_must_use, unreachable_code, reason = "it has each mistake")]
#[retryable]
async fn careless(idle: String) -> Result<u8, ()> {
    "x".parse::<u8>();
    return Ok(1);
    Err(())
}

#[expect(unused_mut, reason = "`name` is not changed")]
#[retryable]
fn needless_mut(mut name: String) -> Result<String, ()> {
    Ok(name)
}

#[expect(unused_assignments, reason = "the caller's `port` is never read")]
#[retryable]
fn overwritten(mut port: u16) -> Result<u16, ()> {
    port = 80;
    Ok(port)
}

#[expect(unused_assignments, reason = "the last value is never read")]
#[retryable]
async fn assigned_last(mut name: &str) -> Result<usize, ()> {
    yield_now().await;
    let length = name.len();
    name = "";
    Ok(length)
}

#[test]
fn warnings_are_not_lost() {
    assert_eq!((block_on(careless(String::new())), block_on(assigned_last("ab"))), (Ok(1), Ok(2)));
    assert_eq!((needless_mut("a".into()), overwritten(1)), (Ok("a".into()), Ok(80)));
}

#[derive(Clone)]
struct Letter {
    text: String,
    copy_to: Option<String>,
    pages: usize,
}

fn post(text: String) -> io::Result<usize> {
    Err(io::Error::other(text))
}

fn stamp(mut letter: impl AsMut<String>) {
    letter.as_mut().push('!');
}

impl AsMut<String> for Letter {
    fn as_mut(&mut self) -> &mut String {
        &mut self.text
    }
}

impl Letter {
    #[retryable(backoff(delay = 0))]
    fn sign(mut self) -> io::Result<usize> {
        self.text.push('x');
        post(self.text)
    }

    #[retryable(backoff(delay = 0))]
    fn hand_over(self) -> io::Result<usize> {
        send_fields(self)
    }

    #[retryable(backoff(delay = 0))]
    fn stamped(&mut self) -> io::Result<usize> {
        stamp(self);
        post(String::new())
    }
}

#[retryable(backoff(delay = 0), include = io::ErrorKind::Other, recover = nothing)]
fn send(text: String, _trace: u8) -> io::Result<usize> {
    post(text)
}

#[recover(io::ErrorKind::Other)]
const fn nothing() -> usize {
    0
}

#[retryable(backoff(delay = 0))]
fn send_fields(letter: Letter) -> io::Result<usize> {
    match letter.copy_to {
        Some(address) if letter.pages > 0 => post(address),
        _ => post(letter.text),
    }
}

#[retryable(backoff(delay = 0), keep = [hosts], circuit_breaker(failures = 9), attempt_timeout = "1s")]
async fn send_async(
    mut text: String,
    mut hosts: Vec<char>,
    letter: &mut Letter,
    count: Pin<&mut u8>,
) -> io::Result<usize> {
    yield_now().await;
    stamp(letter);
    *count.get_mut() += 1;
    text.extend(hosts.pop());
    post(text)
}

#[retryable(backoff(delay = 0), idempotent(key = id, fingerprint = text), repeatable = true, context = ctx)]
fn once(id: u32, text: String, mut left: &[u8]) -> io::Result<usize> {
    left = &left[1..];
    if ctx.attempt() == 2 { Ok(left.len()) } else { post(text) }
}

#[retryable(backoff(delay = 0))]
fn open(path: impl AsRef<Path>) -> io::Result<File> {
    File::open(path)
}

#[test]
fn no_warning_is_added() {
    let (mut letter, mut count) = (Letter { text: String::new(), copy_to: None, pages: 1 }, 0);
    assert_eq!((send(String::new(), 0).ok(), once(1, String::new(), &[1, 2]).ok()), (Some(0), Some(1)));
    assert!(block_on(send_async(String::new(), Vec::new(), &mut letter, Pin::new(&mut count))).is_err());
    assert!(letter.stamped().is_err() && letter.clone().sign().is_err() && open("no such file").is_err());
    assert_eq!((count, letter.hand_over().map_err(|error| error.to_string())), (3, Err("!!!!!!".into())));
}

#[enable_retry(
    backoff(delays = [0]),
    circuit_breaker(per = self.pages, failures = 9),
    exclude = io::ErrorKind::NotFound,
    context = ctx,
    before_retry = |_| self.pages += usize::from(ctx.attempt() > 0),
    on_give_up = |error, context| io::Error::other(format!("{error} {}", context.attempt())),
)]
impl Letter {
    #[retryable(exclude = [.., io::ErrorKind::Unsupported], recover = [])]
    fn resend(&mut self) -> io::Result<usize> {
        post(self.text.clone())
    }

    #[retryable(before_retry = |error| { yield_now().await; self.text = error.to_string(); })]
    async fn resend_later(&mut self) -> io::Result<usize> {
        yield_now().await;
        post(self.text.clone())
    }

    #[recover(context = ctx)]
    fn count_errors(&self) -> usize {
        self.pages + ctx.errors().len()
    }
}

#[test]
fn defaults_hooks_and_blocks_add_no_warning() {
    let mut letter = Letter { text: "lost".into(), copy_to: None, pages: 0 };
    assert_eq!(letter.resend().map_err(|error| error.to_string()), Err("lost 3".into()));
    assert_eq!(block_on(letter.resend_later()).ok(), Some(5));
    let sync = retrying!(backoff(delay = 0), || post(letter.text.clone()));
    let asynchronous = retrying!(backoff(delay = 0), async |ctx| post(ctx.label().into()));
    assert!(sync.is_err() && block_on(asynchronous).is_err());
}

impl Letter {
    #[retryable(hedge(after = "5ms"), guard_nested = true, backoff(delay = 0))]
    async fn race(&self, mut greeting: String, closing: String) -> io::Result<usize> {
        yield_now().await;
        greeting.push_str(&self.text);
        post(greeting).or_else(|_| post(closing))
    }
}

#[test]
fn hedging_and_the_guard_add_no_warning() {
    let letter = Letter { text: "lost".into(), copy_to: None, pages: 0 };
    let hedged = retrying!(hedge(), attempt_timeout = "1m", backoff(delay = 0), async |ctx| post(ctx.label().into()));
    let guarded = retrying!(guard_nested = letter.pages == 0, backoff(delay = 0), || post(letter.text.clone()));
    assert!(
        block_on(letter.race(String::new(), String::new())).is_err() && block_on(hedged).is_err() && guarded.is_err()
    );
}
