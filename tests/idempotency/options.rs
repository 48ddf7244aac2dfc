//! What the compiler refuses in an attribute, and only the call can refuse beside a template or an expression.

use std::{fmt::Debug, io, time::Duration};

use retry_runtime::{
    RetryError, RetryTemplate,
    idempotency::{Idempotency, MemoryStore},
    matcher, retryable, retrying,
};

use crate::support::{IN_DOUBT, PayError};

#[track_caller]
fn config_error<T: Debug>(result: Result<T, PayError>) -> String {
    match result {
        Err(PayError::Retry(RetryError::Config(error))) => error.to_string(),
        other => panic!("expected a config error, got {other:?}"),
    }
}

fn lost() -> Result<(), PayError> {
    Err(PayError::Timeout)
}

#[test]
fn a_key_needs_exactly_one_way_to_treat_an_unknown_outcome() {
    #[retryable(template = template, idempotent(key = 1, store = store, name = "pay"))]
    fn pay(template: &RetryTemplate<PayError>, store: &MemoryStore) -> Result<(), PayError> {
        lost()
    }
    let (silent, store) = (RetryTemplate::for_errors().build().unwrap(), MemoryStore::new());
    let careful = silent.to_builder().in_doubt(matcher!(PayError => not(PayError::Declined))).build().unwrap();
    let repeatable = careful.to_builder().no_in_doubt().repeatable(true).build().unwrap();
    let settings = Idempotency::builder("pay").store(store.clone()).build().unwrap();

    let explained = config_error(pay(&silent, &store));
    assert!(
        ["`in_doubt = not(", "`transaction = tx`", "`repeatable = true`"].iter().all(|way| explained.contains(way))
    );
    assert_eq!(
        config_error(silent.call().idempotent(settings.request(1), PayError::from).execute(|_| lost())),
        explained
    );
    let taken_back =
        retrying!(template = careful, idempotent(key = 1, fingerprint = None, name = "pay"), in_doubt = None, || lost(
        ));
    assert_eq!(config_error(taken_back), explained);

    let both = "`repeatable` cannot be combined with `in_doubt`";
    let call = || careful.call().idempotent(settings.request(1), PayError::from).repeatable(true);
    assert!(config_error(call().execute(|_| lost())).starts_with(both));
    assert!(careful.to_builder().repeatable(true).build().unwrap_err().to_string().starts_with(both));

    assert_eq!([call().no_in_doubt().execute(|_| lost()), pay(&repeatable, &store)], [lost(), lost()]);
    assert_eq!([pay(&careful, &store), pay(&careful, &store)], [lost(), Err(IN_DOUBT)]);
}

#[test]
fn a_ttl_or_a_lease_that_is_out_of_range_keeps_the_body_from_running() {
    #[retryable(idempotent(key = 1, ttl = ttl, lease = lease, fingerprint = None), repeatable = true)]
    fn pay(ttl: Duration, lease: Duration) -> Result<(), PayError> {
        panic!("the body ran")
    }
    assert!(config_error(pay(Duration::ZERO, Duration::from_secs(1))).starts_with("`ttl`"));
    assert!(config_error(pay(Duration::from_secs(1), Duration::from_millis(9))).starts_with("`lease` is too short"));
}

#[test]
fn a_template_refuses_a_matcher_that_a_transparent_variant_could_hide() {
    #[derive(Debug, thiserror::Error)]
    enum AppError {
        #[error(transparent)]
        Io(#[from] io::Error),
        #[error(transparent)]
        Retry(#[from] RetryError),
    }
    let (builder, hidden) = (RetryTemplate::for_errors::<AppError>, || matcher!(AppError => io::ErrorKind::TimedOut));
    for refused in [builder().in_doubt(hidden()), builder().not_recoverable(matcher!(AppError => io::Error))] {
        assert!(refused.build().unwrap_err().to_string().ends_with("name the variant that holds it"));
    }
    for visible in [matcher!(AppError => [AppError::Io(_), RetryError]), matcher!(AppError => not(io::Error))] {
        assert!(builder().in_doubt(visible).include(hidden()).build().is_ok());
    }
    assert!(RetryTemplate::builder_for().in_doubt(matcher!(anyhow::Error => io::ErrorKind::TimedOut)).build().is_ok());

    let (mut runs, fail) = (0, || Err::<(), _>(AppError::Io(io::ErrorKind::TimedOut.into())));
    let refused = builder().build().unwrap().call().in_doubt(hidden()).execute(|_| panic!("the body ran"));
    assert!(matches!(refused, Err::<(), _>(AppError::Retry(RetryError::Config(_)))));
    // This template cannot make an error, so it takes every one to be in doubt.
    let _ = RetryTemplate::default().call().in_doubt(hidden()).execute(|_| (runs += 1, fail()).1);
    assert_eq!(runs, 1);
}
