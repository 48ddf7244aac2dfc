//! Two shops on one Redis, behind a proxy that loses a third of their replies. The test runs itself again as each shop.

use std::{
    collections::HashSet,
    fs::{self, OpenOptions},
    io::Write,
    net::TcpStream,
    process::{self, Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
    time::Duration,
};

use axum::{Router, routing::post};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use retry_http::{HttpRetry, IdempotencyLayer, SendRetrying};
use retry_runtime::Backoff;
use tokio::task::JoinSet;

use crate::{
    Running, client,
    proxy::{self, Fate},
    server::{Server, free_port, store_at, wait_until},
};

const ORDERS: usize = 1000;
const TEST: &str = "orders::a_thousand_orders_make_a_thousand_charges";
/// A shop's port, the URL of Redis, and the path of the ledger.
const SHOP: &str = "RETRY_TEST_SHOP";

async fn run_shop(settings: &str) {
    let [port, redis, ledger] = settings.splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!("{settings}") };
    let ledger = Arc::new(OpenOptions::new().append(true).open(ledger).unwrap());
    let charge = move |order: String| async move {
        let receipt = format!("{order} by {}\n", process::id());
        (&*ledger).write_all(receipt.as_bytes()).unwrap();
        tokio::time::sleep(Duration::from_millis(20)).await;
        receipt
    };
    let layer = IdempotencyLayer::new(store_at(redis), "orders", |_| Some("alice".into())).require_key(true);
    let listener = tokio::net::TcpListener::bind(format!("127.0.0.1:{port}")).await.unwrap();
    axum::serve(listener, Router::new().route("/", post(charge)).layer(layer)).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_thousand_orders_make_a_thousand_charges() {
    if let Ok(settings) = std::env::var(SHOP) {
        return run_shop(&settings).await;
    }
    let (redis, ledger, ports) = (Server::start(), tempfile::NamedTempFile::new().unwrap(), [free_port(), free_port()]);
    let _shops = ports.map(|port| {
        let mut shop = Command::new(std::env::current_exe().unwrap());
        shop.args(["--exact", TEST]).env(SHOP, format!("{port} {} {}", redis.url(), ledger.path().display()));
        let shop = Running(shop.stdout(Stdio::null()).spawn().unwrap());
        wait_until("the shop listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        shop
    });
    let (mut rng, lost) = (StdRng::seed_from_u64(1), Arc::new(AtomicU32::new(0)));
    let counter = Arc::clone(&lost);
    let url = proxy::start(ports.to_vec(), move |_| {
        let fate = match rng.random_range(0..30) {
            0 => Fate::Freeze,
            1..10 => Fate::CutAt(0),
            _ => return Fate::PassAfter(Duration::from_millis(rng.random_range(5..50))),
        };
        counter.fetch_add(1, SeqCst);
        fate
    });

    // A third of the replies is more than the default budget pays for.
    let template = HttpRetry::template_builder().no_budget().max_attempts(30).attempt_timeout(Duration::from_secs(3));
    let template = template.backoff(Backoff::exponential_random().max_delay(Duration::from_millis(500)));
    let (client, policy) =
        (client().build().unwrap(), HttpRetry::new(template.build().unwrap()).idempotency_keys(true));
    let order = |number| {
        let sending = client.post(&url).body(format!("order {number}")).send_retrying(&policy);
        async { sending.await.unwrap().error_for_status().unwrap().text().await.unwrap() }
    };
    let receipts: HashSet<_> = (0..ORDERS).map(order).collect::<JoinSet<_>>().join_all().await.into_iter().collect();

    let ledger = fs::read_to_string(ledger).unwrap();
    println!("{} charges; {} replies lost", ledger.lines().count(), lost.load(SeqCst));
    assert_eq!((ledger.lines().count(), receipts.len()), (ORDERS, ORDERS));
    assert_eq!(receipts, ledger.split_inclusive('\n').map(str::to_owned).collect());
    assert_eq!(ledger.lines().map(|line| line.rsplit(' ').next()).collect::<HashSet<_>>().len(), 2);
    assert!(lost.load(SeqCst) > 400);
}
