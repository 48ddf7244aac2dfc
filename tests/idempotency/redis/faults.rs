//! A server that fails, and what a healthy one costs.

use std::{io::Write, net::TcpListener, sync::atomic::Ordering::SeqCst, time::Duration};

use retry_runtime::{idempotency::RedisStore, retryable};

use super::{Server, proxy::Proxy, server::store_at};
use crate::support::{PayError, store_error};

#[retryable(max_attempts = 1, keep = body, idempotent(key = key, store = store, name = "pay", fingerprint = None), repeatable = true)]
fn pay(store: &RedisStore, key: &str, mut body: impl FnMut() -> Result<u32, PayError>) -> Result<u32, PayError> {
    body()
}

#[retryable(idempotent(key = key, store = store, name = "pay", fingerprint = None), repeatable = true)]
async fn pay_async(store: &RedisStore, key: &str, receipt: u32) -> Result<u32, PayError> {
    Ok(receipt)
}

fn never() -> Result<u32, PayError> {
    panic!("the body ran")
}

#[test]
fn a_lost_reply_to_the_claim_the_save_or_the_release() {
    let server = Server::start();
    let proxy = Proxy::before(server.port);
    let (store, lose_reply) = (store_at(&proxy.url), || proxy.loses_next_reply.store(true, SeqCst));
    lose_reply();
    assert_eq!(pay(&store, "claim", || Ok(1)), Ok(1));
    assert_eq!(pay(&store, "save", || (lose_reply(), Ok(2)).1), Ok(2));
    assert_eq!(pay(&store, "release", || (lose_reply(), Err(PayError::Declined)).1), Err(PayError::Declined));
    assert_eq!(["claim", "save", "release"].map(|key| pay(&store, key, || Ok(3))), [Ok(1), Ok(2), Ok(3)]);
    assert_eq!(proxy.connections.count(), 4, "each loss broke a connection");
}

#[test]
fn a_restart_or_a_flushed_script_cache_loses_no_result() {
    let mut server = Server::start();
    let store = server.store();
    assert_eq!(pay(&store, "flushed", || (server.command::<()>(&["SCRIPT", "FLUSH"]), Ok(1)).1), Ok(1));
    server.command::<()>(&["SAVE"]);
    assert_eq!(pay(&store, "restarted", || (server.restart(), Ok(2)).1), Ok(2));
    assert_eq!(["flushed", "restarted"].map(|key| pay(&store, key, never)), [Ok(1), Ok(2)]);
}

#[tokio::test]
async fn down_after_the_body_and_before_it() {
    let mut server = Server::start();
    let store = server.store();
    assert_eq!(pay(&store, "after", || (server.kill(), Ok(1)).1), Ok(1));
    assert!(store_error(pay(&store, "before", never)).starts_with("redis: "));
    assert!(store_error(pay_async(&store, "before", 1).await).starts_with("redis: "));
    server.restart();
    assert_eq!(pay_async(&store, "before", 2).await, Ok(2));
}

#[tokio::test]
async fn a_server_that_accepts_and_never_answers() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let store = store_at(&format!("redis://{}", silent.local_addr().unwrap())).with_timeout(Duration::from_millis(100));
    assert!(store_error(pay(&store, "order", never)).starts_with("redis: "));
    assert!(store_error(pay_async(&store, "order", 1).await).starts_with("redis: "));
}

#[test]
fn a_server_that_stops_answering_after_the_body() {
    let server = Server::start();
    let store = server.store().with_timeout(Duration::from_millis(200));
    assert_eq!(pay(&store, "order", || (server.command::<()>(&["CLIENT", "PAUSE", "600000"]), Ok(1)).1), Ok(1));
}

#[test]
fn a_full_server_and_a_foreign_value() {
    let server = Server::start();
    let store = server.store();
    server.command::<()>(&["SET", "retry:3:pay:text", "someone else's"]);
    server.command::<()>(&["LPUSH", "retry:3:pay:list", "someone else's"]);
    assert!(store_error(pay(&store, "text", never)).contains("unknown version"));
    assert!(store_error(pay(&store, "list", never)).contains("WRONGTYPE"));
    server.command::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    assert!(store_error(pay(&store, "order", never)).contains("maxmemory"));
}

#[test]
fn a_password_and_a_database_are_used_and_never_shown() {
    let server = Server::start();
    server.command::<()>(&["CONFIG", "SET", "requirepass", "open-sesame"]);
    let with = |password, database| store_at(&format!("redis://:{password}@127.0.0.1:{}/{database}", server.port));
    assert_eq!(
        [(1, 1), (2, 2), (1, 3)]
            .map(|(database, receipt)| pay(&with("open-sesame", database), "order", || Ok(receipt))),
        [Ok(1), Ok(2), Ok(1)]
    );
    let shown = format!("{} {:?}", store_error(pay(&with("wrong-sesame", 1), "order", never)), with("open-sesame", 1));
    assert!(shown.contains("password") && !shown.contains("sesame"), "{shown}");
}

#[test]
fn a_server_that_quotes_part_of_the_password_is_not_repeated() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let store = store_at(&format!("redis://:open-sesame@{}?protocol=resp3", listener.local_addr().unwrap()));
    std::thread::spawn(move || {
        for mut stream in listener.incoming().take(3).flatten() {
            let refusal = "-ERR unknown command 'HELLO', with args beginning with: '3' 'AUTH' 'default' 'open-ses'\r\n";
            stream.write_all(refusal.repeat(4).as_bytes()).unwrap();
            let _closed = std::io::copy(&mut stream, &mut std::io::sink());
        }
    });
    let shown = store_error(pay(&store, "order", never));
    assert!(shown.starts_with("redis: ") && !shown.contains("open-ses") && !shown.contains("os error"), "{shown}");
}

#[test]
fn a_record_is_one_key_that_expires() {
    let server = Server::start();
    assert_eq!(pay(&server.store().with_prefix("shop:"), "order", || Ok(1)), Ok(1));
    assert_eq!(server.command::<Vec<String>>(&["KEYS", "*"]), ["shop:3:pay:order"]);
    assert!((86_000..=86_400).contains(&server.command::<u32>(&["TTL", "shop:3:pay:order"])));
}

#[tokio::test]
async fn two_round_trips_for_a_new_key_and_one_for_a_replay_on_one_connection() {
    let server = Server::start();
    let proxy = Proxy::before(server.port);
    let store = store_at(&proxy.url);
    assert_eq!(pay(&store, "connects", || Ok(1)), Ok(1));
    for round_trips in [2, 1] {
        let before = proxy.replies.count();
        for key in 0..50 {
            assert_eq!(
                [pay(&store, &format!("sync {key}"), || Ok(1)), pay_async(&store, &format!("async {key}"), 1).await],
                [Ok(1), Ok(1)]
            );
        }
        assert_eq!(proxy.replies.count() - before, 100 * round_trips);
    }
    assert_eq!(proxy.connections.count(), 1);
}
