//! The expansion depends on no name of the user's, and hides none.

use retry_runtime::retryable;

use super::flaky;
use crate::support::{Fault, Flaky, instantly, sent};

#[cfg(not(default_build))]
#[no_implicit_prelude]
#[allow(dead_code, non_camel_case_types)]
mod bare {
    use crate::support::{Fault, Flaky, Journal};

    struct Some;
    struct None;
    struct Ok;
    struct Err;
    struct Option;
    struct Result;
    struct Box;
    struct Clone;
    struct Default;
    struct Sized;
    mod core {}
    mod std {}

    pub struct Service;

    #[::retry_runtime::enable_retry]
    impl Service {
        #[::retry_runtime::retryable(
            include = [Fault::Busy, Fault::Status(500..), ::std::io::Error],
            not_recoverable = Fault::Denied,
            recover = Self::fallback,
            backoff(delay = "1s", multiplier = 2, jitter = full),
            attempt_timeout = "500ms",
            circuit_breaker(failures = 9),
            listeners = [journal],
            idempotent(key = text, fingerprint = None), repeatable = true,
            label = "bare",
        )]
        pub async fn call(
            service: &Flaky,
            journal: &Journal,
            text: ::std::string::String,
        ) -> ::core::result::Result<u32, Fault> {
            ::core::mem::drop(text);
            service.call_async().await
        }

        #[::retry_runtime::retryable(stateful(key = 1), recover = [Self::fallback, free])]
        fn listed() -> ::core::result::Result<u32, Fault> {
            ::core::result::Result::Ok(1)
        }

        #[::retry_runtime::recover(Fault::Busy)]
        fn fallback() -> u32 {
            0
        }
    }

    #[::retry_runtime::recover]
    fn free(_: &Fault) -> u32 {
        0
    }
}

#[test]
#[cfg(not(default_build))]
fn without_the_prelude() {
    assert_eq!(sent(bare::Service::call(&flaky(), &crate::support::Journal::default(), "key".into())), Ok(3));
}

#[test]
fn the_users_names_are_their_own() {
    #[retryable(context = context)]
    fn collide(__retry_call: &Flaky, __retry_outcome: u32, result: u32) -> Result<u32, Fault> {
        Ok(__retry_call.call()? + __retry_outcome + result + context.attempt())
    }
    assert_eq!(instantly(|| collide(&flaky(), 10, 100)), Ok(116));
}

#[test]
fn items_made_by_macro_rules() {
    macro_rules! endpoint {
        ($name:ident($text:ident: $owned:ty) -> $result:ty, $attempts:expr, $delay:literal, $variant:path, $pattern:pat, $kind:ty, $body:expr) => {
            #[retryable(max_attempts = $attempts, backoff(delay = $delay), include = [$variant, $pattern], exclude = $kind)]
            fn $name(service: &Flaky, $text: $owned) -> $result {
                let value = $body;
                service.call().map(|calls| (value, calls))
            }
        };
    }
    endpoint!(fetch(text: String) -> Result<(Vec<u8>, u32), Fault>, 1 + 2, "2s", Fault::Busy, Fault::Status(500..), std::io::Error, text.into_bytes());

    struct Client(Flaky);
    macro_rules! method {
        ($this:ident => $body:block) => {
            impl Client {
                #[retryable]
                fn get(&mut $this) -> Result<u32, Fault> $body
            }
        };
    }
    method!(self => { let this = self; this.0.call() });

    assert_eq!(instantly(|| fetch(&flaky(), "a".into())), Ok((vec![b'a'], 3)));
    assert_eq!(instantly(|| Client(flaky()).get()), Ok(3));
}

#[test]
fn a_runtime_under_another_path() {
    mod facade {
        pub use retry_runtime as retry;
    }
    #[facade::retry::retryable(crate = facade::retry, recover = fallback)]
    fn fetch(service: &Flaky) -> Result<u32, Fault> {
        service.call()
    }
    #[facade::retry::recover(Fault::Busy, crate = facade::retry)]
    fn fallback(_: Fault, service: &Flaky) -> u32 {
        service.calls() * 10
    }
    assert_eq!(instantly(|| fetch(&Flaky::down())), Ok(30));
}

#[test]
fn a_blanket_trait_in_scope_captures_no_step_of_the_loop() {
    macro_rules! blanket_traits {
        ($($name:ident: $receiver:ty { $($method:ident)* })*) => {$(
            #[allow(dead_code)]
            trait $name: Sized {
                $(fn $method(self: $receiver) {})*
            }
            impl<T> $name for T {}
        )*};
    }
    blanket_traits! {
        ByReference: &Self { next report wait recovered run_with_deadline }
        ByValue: Self { run run_async run_with_permit subject context map_error when exclude }
    }
    #[retryable]
    fn bare(service: &Flaky) -> Result<u32, Fault> {
        service.call()
    }
    #[retryable(context = _ctx, circuit_breaker(failures = 9), when = |_| true, exclude = Fault::Denied)]
    async fn guarded(service: &Flaky) -> Result<u32, Fault> {
        service.call_async().await
    }
    #[retryable(attempt_timeout = "500ms", recover = fallback)]
    async fn limited(service: &Flaky) -> Result<u32, Fault> {
        service.call_async().await
    }
    #[retry_runtime::recover]
    fn fallback() -> u32 {
        0
    }
    assert_eq!([instantly(|| bare(&flaky())), sent(guarded(&flaky())), sent(limited(&flaky()))], [Ok(3), Ok(3), Ok(3)]);
}
