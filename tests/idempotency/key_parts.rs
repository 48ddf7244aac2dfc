//! Parts of a key that may be missing.

use retry_runtime::{
    RetryError, RetryTemplate, StoreError, StoreErrorKind,
    idempotency::{Idempotency, IdempotencyKey, IdempotencyStore, MemoryStore, Settlement, Swap, Swapped},
    retryable,
};

use crate::{
    logs::logged,
    support::{PayError, WithBackend, store_error, wrapped},
};

#[retryable(context = ctx, idempotent(key = (account, header), store = store, name = "pay", fingerprint = None), repeatable = true)]
fn pay(store: &MemoryStore, account: u32, header: Option<&str>, receipt: u32) -> Result<(u32, String), PayError> {
    Ok((receipt, ctx.idempotency_key().unwrap().to_owned()))
}

#[retryable(idempotent(key = (account, header), store = store, name = "pay", fingerprint = None), repeatable = true)]
fn pay_plainly(store: &MemoryStore, account: u32, header: &str, receipt: u32) -> Result<(u32, String), PayError> {
    Ok((receipt, String::new()))
}

/// The key's text, or why it is refused.
fn text<Shape>(key: impl IdempotencyKey<Shape>) -> Result<String, String> {
    let request = Idempotency::builder("pay").store(MemoryStore::new()).build().unwrap().request(key);
    let template = RetryTemplate::default();
    let call = template
        .call()
        .idempotent(request, |error| match error {
            RetryError::Store(error) if error.kind() == StoreErrorKind::InvalidKey => error.to_string(),
            other => panic!("{other:?}"),
        })
        .repeatable(true);
    call.execute(|context| Ok(context.idempotency_key().unwrap().to_owned()))
}

#[test]
fn none_and_an_empty_some_are_refused_before_the_body() {
    let store = MemoryStore::new();
    for header in [None, Some("")] {
        assert_eq!(store_error(pay(&store, 7, header, 1)), "part 2 of the key is missing or empty");
    }
    assert_eq!(text(None::<u32>).unwrap_err(), "the key is missing or empty");
    assert_eq!(text(Some("")).unwrap_err(), "the key is missing or empty");
    assert_eq!(text((None::<u32>, Some(""), 1)).unwrap_err(), "part 1 of the key is missing or empty");
    assert_eq!(text((1, "2", 3, &&None::<String>)).unwrap_err(), "part 4 of the key is missing or empty");
}

#[test]
fn some_is_the_same_key_as_its_value() {
    let store = MemoryStore::new();
    let first = Ok((1, r"7:a\:b".to_owned()));
    assert_eq!([pay(&store, 7, Some("a:b"), 1), pay_plainly(&store, 7, "a:b", 2)], [first.clone(), first]);
    assert_eq!(text(Some("a:b")), text("a:b"));
    assert_eq!(text((Some(1), &Some("b".to_owned()), 'c', Some("d"))).unwrap(), "1:b:c:d");
    assert_eq!(store.settle_as_failed("pay", (7, Some("a:b"))), Ok(Settlement::NotInDoubt));
}

#[test]
fn an_empty_plain_part_is_refused_too() {
    assert_eq!(store_error(pay_plainly(&MemoryStore::new(), 4711, "", 1)), "part 2 of the key is missing or empty");
    assert_eq!(text(("", "order")).unwrap_err(), "part 1 of the key is missing or empty");
}

#[test]
fn a_missing_key_is_logged_as_a_refused_call_and_not_as_a_failure_of_the_store() {
    let log = logged(|| drop(pay(&MemoryStore::new(), 7, None, 1)));
    assert!(
        matches!(&log[..], [line] if line.starts_with("WARN retry: giving up") && line.contains("part 2")),
        "{log:?}"
    );
}

#[test]
fn a_store_that_calls_a_key_invalid_after_its_claim_is_logged() {
    struct RefusesSaves(MemoryStore);
    impl IdempotencyStore for RefusesSaves {
        fn swap(&self, swap: &Swap<'_>) -> Result<Swapped, StoreError> {
            if swap.replacement().is_some_and(|record| record[1] == b'D') {
                return Err(StoreError::new("too long").with_kind(StoreErrorKind::InvalidKey));
            }
            self.0.swap(swap)
        }
    }
    #[retryable(idempotent(key = 7, store = store, name = "pay", lease = "1s"), repeatable = true)]
    fn pay(store: &WithBackend<RefusesSaves>) -> Result<u32, PayError> {
        Ok(1)
    }
    let log = logged(|| assert_eq!(pay(&wrapped(RefusesSaves(MemoryStore::new()))), Ok(1)));
    assert!(log.iter().any(|line| line.contains("store failed") && line.contains(r#"operation="save""#)), "{log:?}");
}

#[test]
fn a_key_that_is_too_long_is_refused_even_if_its_display_drops_the_error() {
    struct Order(String);
    impl std::fmt::Display for Order {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            let _dropped = write!(f, "order-{}", self.0);
            Ok(())
        }
    }
    let too_long = Err("the key is over 1024 bytes".to_owned());
    assert_eq!(text(Order("a".repeat(1018))).map(|key| key.len()), Ok(1024));
    assert_eq!(text(Order("a".repeat(1019))), too_long);
    assert_eq!(text((Order("a".repeat(2000)), 7)), too_long);
    assert_eq!(text((7, Order(":".repeat(600)))), too_long);
}
