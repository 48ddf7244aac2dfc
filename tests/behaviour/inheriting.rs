//! What is inherited is not lost by accident, and what is shared is shared on purpose.

use retry_runtime::{
    CircuitBreaker, RetryBudget, RetryError, RetryTemplate, enable_retry, matcher, recover, retryable, retrying,
};

use crate::support::{Fault, Flaky, instantly, sent};

/// How many attempts `call` makes if each fails with `Busy`, with `Denied`, and with a status.
fn attempts(call: impl Fn(&dyn Fn() -> Result<(), Fault>) -> Result<(), Fault>) -> [u32; 3] {
    [Fault::Busy, Fault::Denied, Fault::Status(500)].map(|fault| {
        let count = Flaky::down();
        let _ = instantly(|| call(&|| count.call().map(drop).map_err(|_| fault.clone())));
        count.calls()
    })
}

#[enable_retry(in_doubt = Fault::Busy, not_recoverable = Fault::Busy)]
mod bank {
    use super::{Fault, recover, retryable};

    #[retryable(in_doubt = Fault::Denied, recover = [])]
    pub fn adds(body: &dyn Fn() -> Result<(), Fault>) -> Result<(), Fault> {
        body()
    }

    #[retryable(in_doubt = [], not_recoverable = Fault::Denied, recover = ignore)]
    pub fn drops(body: &dyn Fn() -> Result<(), Fault>) -> Result<(), Fault> {
        body()
    }

    #[recover]
    fn ignore() {}
}

#[test]
fn the_lists_that_prevent_something_add_to_the_inherited_ones() {
    assert_eq!([attempts(bank::adds), attempts(bank::drops)], [[1, 1, 3], [3, 3, 3]]);
    let is_recovered = [Fault::Busy, Fault::Denied, Fault::Status(500)]
        .map(|fault| instantly(|| bank::drops(&|| Err(fault.clone()))).is_ok());
    assert_eq!(is_recovered, [false, false, true]);

    let policy = RetryTemplate::for_errors().exclude(matcher!(Fault => Fault::Busy)).build().unwrap();
    assert_eq!(attempts(|body| retrying!(template = policy, exclude = Fault::Denied, || body())), [1, 1, 3]);
    assert_eq!(attempts(|body| retrying!(template = policy, exclude = [], || body())), [3, 3, 3]);
    let variant = |list| policy.to_builder().exclude(list).build().unwrap();
    assert_eq!(attempts(|body| variant(matcher!(Fault => Fault::Denied)).execute(body)), [1, 1, 3]);
    assert_eq!(attempts(|body| variant(matcher!(Fault => [])).execute(body)), [3, 3, 3]);
}

#[test]
fn sync_code_is_refused_a_hook_that_awaits_unless_it_takes_that_back() {
    let policy = RetryTemplate::for_errors::<Fault>().before_retry_async(|_| async {}).build().unwrap();
    let refusals =
        [policy.execute(|| Ok(())), retrying!(template = policy, || Ok(())), policy.call().execute(|_| Ok(()))];
    assert!(refusals.iter().all(|refusal| matches!(refusal, Err(Fault::Retry(RetryError::Config(_))))));
    assert_eq!(attempts(|body| retrying!(template = policy, before_retry = None, || body())), [3; 3]);
    assert_eq!(attempts(|body| policy.to_builder().no_before_retry().build().unwrap().execute(body)), [3; 3]);

    let unable = RetryTemplate::builder_for::<Fault>().before_retry_async(|_| async {}).build().unwrap();
    assert_eq!(attempts(|body| unable.execute(body)), [1; 3], "with no way to make an error, it is not retried");
}

#[test]
fn each_instance_has_the_breaker_and_the_counts_that_per_gives_it() {
    struct Consumer(&'static str, Flaky);
    impl Consumer {
        #[retryable(max_attempts = 1, circuit_breaker(failures = 1, per = self.0))]
        fn fetch(&self) -> Result<u32, Fault> {
            self.1.call()
        }

        #[retryable(max_attempts = 1, stateful(key = id, per = self.0))]
        fn handle(&self, id: u32) -> Result<u32, Fault> {
            self.1.call()
        }

        #[retryable(max_attempts = 1, circuit_breaker(failures = 1, per = ()))]
        fn fetch_shared(&self) -> Result<u32, Fault> {
            self.1.call()
        }
    }
    let (down, up) = (Consumer("orders", Flaky::down()), Consumer("refunds", Flaky::failing(0)));
    assert_eq!([down.fetch(), down.handle(1), down.fetch_shared()], [const { Err(Fault::Busy) }; 3]);
    assert_eq!([up.fetch(), up.handle(1), up.fetch_shared()], [Ok(1), Ok(2), Err(RetryError::CircuitOpen.into())]);
    assert_eq!(down.fetch(), Err(RetryError::CircuitOpen.into()));
}

#[test]
fn the_last_per_of_a_call_chooses_both_its_breaker_and_its_budget() {
    let breaker = CircuitBreaker::default();
    let template = RetryTemplate::for_errors::<Fault>().circuit_breaker(breaker.clone()).budget(RetryBudget::default());
    let template = template.build().unwrap();
    breaker.per("a").force_open();
    let call = |first, last| template.call().per(first).per(last).execute(|_| Ok(()));
    assert_eq!([call("a", "b"), call("b", "a")], [Ok(()), Err(RetryError::CircuitOpen.into())]);
}

#[test]
fn a_mut_argument_with_a_reference_in_it_can_be_pointed_at_a_local() {
    #[retryable]
    async fn resolve(mut host: &str, mut zone: Option<&str>, mut tries: &mut u32) -> Result<String, String> {
        let (lowercase, mut scratch) = (host.to_lowercase(), 0);
        *tries += 1;
        if host.contains(char::is_uppercase) {
            (host, zone, tries) = (&lowercase, zone.or(Some(&lowercase)), &mut scratch);
        }
        Ok(format!("{} {} {}", host.len(), zone.unwrap_or_default(), tries.pow(1)))
    }
    #[retryable]
    fn resolve_blocking(mut host: &str) -> Result<String, String> {
        let lowercase = host.to_lowercase();
        host = &lowercase;
        Ok(host.to_owned())
    }
    assert_eq!(sent(resolve("A.TEST", None, &mut 0)).unwrap(), "6 a.test 0");
    assert_eq!(resolve_blocking("A.TEST").unwrap(), "a.test");
}
