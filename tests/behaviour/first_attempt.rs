//! A first attempt that a client makes by itself.

use retry_runtime::{
    CircuitBreaker, HashedKey, Hedge, RetryBudget, RetryTemplate, RetryTemplateBuilder, StopSignal,
    test_util::VirtualClock,
};

use crate::support::{Fault, Flaky, Journal, secs};

#[test]
fn it_is_not_allowed_where_the_template_has_a_part_in_it() {
    let is_allowed = |builder: RetryTemplateBuilder<Fault>| {
        builder.map_error(Fault::from).build().unwrap().first_attempt(None).is_some()
    };
    let builder = RetryTemplate::builder_for::<Fault>;
    assert!(is_allowed(builder().max_attempts(9).budget(RetryBudget::default()).when(|_| true)));
    let with_a_part = [
        builder().timeout(secs(1)),
        builder().attempt_timeout(secs(1)),
        builder().circuit_breaker(CircuitBreaker::default()),
        builder().hedge(Hedge::new()),
        builder().listener(Journal::default()),
        builder().guard_nested(true),
        builder().stop(StopSignal::new()),
        builder().on_give_up(|error, _| error),
    ];
    assert_eq!(with_a_part.map(is_allowed), [false; 8]);
}

#[test]
fn the_budget_of_its_key_counts_each_call_once() {
    let budget = RetryBudget::builder().share(0.5).floor_per_second(0).build().unwrap();
    let template = RetryTemplate::builder().max_attempts(100).budget(budget).build().unwrap();
    let retries_of_a_call_to = |host: Option<&str>| {
        let (first, service) = (template.first_attempt(host.map(HashedKey::new)).unwrap(), Flaky::down());
        let mut outcome = Some(service.call());
        let result = first.call().execute(|_| outcome.take().unwrap_or_else(|| service.call()));
        assert_eq!(result, Err(Fault::Busy));
        service.calls() - 1
    };
    VirtualClock::new().run(|| {
        for host in [Some("a"), Some("a"), Some("a"), None] {
            template.first_attempt(host.map(HashedKey::new)).unwrap().succeed();
        }
        assert_eq!([Some("a"), Some("a"), Some("b"), None].map(retries_of_a_call_to), [2, 0, 0, 1]);
    });
}

#[test]
fn a_key_cannot_be_added_once_the_first_attempt_has_run() {
    let template = RetryTemplate::default();
    let first = template.first_attempt(None).unwrap();
    let rest = || first.call::<u32, String>();
    let refusal = rest().stateful(7, |error| error.to_string()).execute(|_| Ok(1)).unwrap_err();
    assert!(refusal.contains("`stateful` cannot be combined with `first_attempt`"), "{refusal}");
    #[cfg(not(default_build))]
    {
        let request = retry_runtime::idempotency::Idempotency::builder("first_attempt").build().unwrap().request(7);
        let refusal = rest().idempotent(request, |error| error.to_string()).execute(|_| Ok(1)).unwrap_err();
        assert!(refusal.contains("`idempotent` cannot be combined with `first_attempt`"), "{refusal}");
    }
}

#[test]
#[cfg(not(default_build))]
fn a_reload_while_it_runs_reaches_only_later_calls() {
    let template = RetryTemplate::builder().max_attempts(2).build().unwrap();
    let mut firsts = vec![template.first_attempt(None).unwrap()];
    for attempts in [3, 4] {
        template.reload(&toml::from_str(&format!("max_attempts = {attempts}")).unwrap()).unwrap();
        firsts.push(template.first_attempt(None).unwrap());
    }
    drop(template);
    for (first, attempts) in firsts.iter().zip([2, 3, 4]) {
        let service = Flaky::down();
        assert!(VirtualClock::new().run(|| first.call().execute(|_| service.call())).is_err());
        assert_eq!(service.calls(), attempts);
    }
}
