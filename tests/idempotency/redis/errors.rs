//! Each thing that can be wrong with a server says what it is.

use std::{error::Error, time::Duration};

use retry_runtime::{RetryError, StoreError, StoreErrorKind, idempotency::RedisStore, redis, retryable};

use super::{Server, server::store_at};

#[retryable(idempotent(key = "secret-order", store = store, name = "pay"), repeatable = true)]
fn pay(store: &RedisStore) -> Result<u32, RetryError> {
    Ok(1)
}

#[track_caller]
fn assert_refused(store: &RedisStore, kind: StoreErrorKind, cause: &str) -> StoreError {
    let Err(RetryError::Store(error)) = pay(store) else { panic!("it was not refused") };
    let shown = format!("{error} {error:?} {:?}", error.source().map(ToString::to_string));
    assert!(error.kind() == kind && error.to_string().contains(cause), "{shown}");
    assert!(!shown.contains("secret") && !shown.contains("sesame"), "{shown}");
    error
}

fn as_shop(server: &Server, rules: &str, database: u32) -> RedisStore {
    let user = ["ACL", "SETUSER", "shop", "reset", "on", ">sesame"];
    server.command::<()>(&user.into_iter().chain(rules.split(' ')).collect::<Vec<_>>());
    server.command::<()>(&["SCRIPT", "FLUSH"]);
    store_at(&format!("redis://shop:sesame@127.0.0.1:{}/{database}", server.port))
}

const HINTED: &str = "~retry:* +evalsha +eval +get +set +del +info +select";

#[test]
fn the_permissions_in_the_hint_are_enough_and_each_missing_one_is_said_to_be() {
    let server = Server::start();
    let hint = "it needs EVALSHA, EVAL, GET, SET and DEL on keys with the store's prefix, and SELECT for a database other than 0";
    for lacking in ["-evalsha", "-get", "-set", "-select", "resetkeys ~other:*"] {
        assert_refused(&as_shop(&server, &format!("{HINTED} {lacking}"), 1), StoreErrorKind::Denied, hint);
    }
    assert_refused(
        &as_shop(&server, &format!("{HINTED} -eval"), 1),
        StoreErrorKind::Denied,
        "permission for SCRIPT LOAD",
    );
    assert_refused(&as_shop(&server, HINTED, 2).with_min_replicas(1), StoreErrorKind::Denied, "permission for WAIT");
    assert_refused(&as_shop(&server, &format!("{HINTED} -info"), 1), StoreErrorKind::Misconfigured, "`+info`");
    assert_eq!(pay(&as_shop(&server, HINTED, 1)), Ok(1));
    assert_eq!(pay(&as_shop(&server, &format!("{HINTED} -eval +script|load"), 1)), Ok(1));
}

#[test]
fn a_server_that_may_evict_or_will_not_say_is_refused_until_that_is_mended_or_allowed() {
    let server = Server::with("maxmemory 30mb\nmaxmemory-policy volatile-lru");
    let store = server.store();
    assert_refused(&store, StoreErrorKind::Misconfigured, "set its `maxmemory-policy` to `noeviction`");
    assert_eq!((server.command(&["DBSIZE"]), pay(&store.clone().allow_eviction())), (0, Ok(1)));
    server.command::<()>(&["CONFIG", "SET", "maxmemory-policy", "noeviction"]);
    assert_eq!((pay(&store), pay(&Server::with("maxmemory-policy allkeys-lru").store())), (Ok(1), Ok(1)));

    let like_a_proxy = Server::with("rename-command INFO \"\"\nrename-command SCRIPT \"\"");
    assert_refused(&like_a_proxy.store(), StoreErrorKind::Misconfigured, "will not tell its `maxmemory-policy`");
    assert_eq!(pay(&like_a_proxy.store().allow_eviction()), Ok(1));
}

#[test]
fn a_server_that_a_crash_empties_gets_no_key_that_must_never_run_twice() {
    #[retryable(idempotent(key = order, store = store, name = "charge", fingerprint = None), in_doubt = [])]
    fn charge(store: &RedisStore, order: u32, receipt: u32) -> Result<u32, RetryError> {
        Ok(receipt)
    }
    let as_it_ships = Server::with("appendonly no");
    let store = as_it_ships.store();
    assert_eq!(pay(&store), Ok(1), "a repeatable call loses nothing by a second run");
    let Err(RetryError::Store(error)) = charge(&store, 1, 1) else { panic!("it was not refused") };
    assert!(error.kind() == StoreErrorKind::Misconfigured && error.to_string().contains("`appendonly` to `yes`"));
    assert_eq!(charge(&store.clone().allow_loss_on_restart(), 1, 2), Ok(2));
    assert_eq!(charge(&store.clone().allow_eviction().allow_loss_on_restart(), 2, 3), Ok(3));
    as_it_ships.command::<()>(&["CONFIG", "SET", "appendonly", "yes"]);
    assert_eq!(charge(&store, 3, 4), Ok(4));

    let evicting = Server::with("appendonly no\nmaxmemory 30mb\nmaxmemory-policy volatile-lru");
    assert_refused(&evicting.store().allow_loss_on_restart(), StoreErrorKind::Misconfigured, "`noeviction`");

    let mut logging = Server::start();
    let store = logging.store();
    assert!((0..200).all(|order| charge(&store, order, 1) == Ok(1)));
    logging.restart();
    super::server::wait_until("it has loaded its log", || charge(&store, 0, 2).is_ok());
    assert!((0..200).all(|order| charge(&store, order, 2) == Ok(1)));
}

#[test]
fn a_server_that_is_reading_its_log_is_not_misconfigured() {
    #[retryable(idempotent(key = 1, store = store, name = "charge"), in_doubt = [])]
    fn charge(store: &RedisStore) -> Result<(), RetryError> {
        Ok(())
    }
    // Each command takes this many microseconds to load, and the server answers after each 1,024.
    let mut server = Server::with("key-load-delay 50");
    let client = redis::Client::open(server.url()).unwrap();
    let mut filling = redis::pipe();
    for key in 0..300_000 {
        filling.set(key, 1);
    }
    filling.exec(&mut client.get_connection().unwrap()).unwrap();
    let store = server.store().with_timeout(Duration::from_secs(10));
    std::thread::scope(|scope| {
        scope.spawn(|| server.restart());
        super::server::wait_until("it is loading", || {
            let info = client.get_connection().and_then(|mut open| redis::cmd("INFO").query::<String>(&mut open));
            info.is_ok_and(|info| info.contains("\nloading:1"))
        });
        let kind = charge(&store)
            .map_err(|error| if let RetryError::Store(error) = error { Some(error.kind()) } else { None });
        let mut hasten = redis::cmd("CONFIG");
        hasten.arg(&["SET", "key-load-delay", "0"]).exec(&mut client.get_connection().unwrap()).unwrap();
        assert_eq!(kind, Err(Some(StoreErrorKind::Unavailable)));
    });
    assert_eq!(charge(&store), Ok(()));
}

#[test]
fn a_password_that_is_missing_or_wrong() {
    let server = Server::with("requirepass open-sesame");
    for (login, rest) in
        [("", ""), ("", "/1"), (":sesame@", ""), ("nobody:sesame@", ""), (":sesame@", "?protocol=resp3")]
    {
        let store = store_at(&format!("redis://{login}127.0.0.1:{}{rest}", server.port));
        assert_refused(&store, StoreErrorKind::Denied, "the password is missing or wrong");
    }
}

#[test]
fn a_database_that_does_not_exist() {
    let server = Server::start();
    let cause = "the server has no database with the number in the URL";
    assert_refused(&store_at(&format!("{}/99", server.url())), StoreErrorKind::Misconfigured, cause);
}

#[test]
fn a_server_that_is_full_or_takes_no_writes() {
    let full = assert_refused(&Server::with("maxmemory 1").store(), StoreErrorKind::Full, "out of memory");
    assert_eq!(full.source().unwrap().downcast_ref::<redis::RedisError>().unwrap().code(), Some("OOM"));

    let primary = Server::with("min-replicas-to-write 2");
    assert_refused(&primary.store(), StoreErrorKind::Unavailable, "`min-replicas-to-write`");
    let replica = Server::with(&format!("replicaof 127.0.0.1 {}", primary.port));
    super::server::wait_until("the replica has loaded", || {
        replica.command::<String>(&["INFO"]).contains("master_link_status:up")
    });
    assert_refused(&replica.store(), StoreErrorKind::Unavailable, "a read-only replica");
}

#[test]
fn a_server_that_is_down() {
    let mut server = Server::start();
    server.kill();
    let error = assert_refused(&server.store(), StoreErrorKind::Unavailable, "refused");
    assert!(error.source().unwrap().downcast_ref::<redis::RedisError>().unwrap().is_connection_refusal());
}
