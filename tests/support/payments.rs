//! Four processes pay a thousand orders through a gateway that is not idempotent, while all that can go wrong does.
//! A test runs itself again as its children. The tests of each store share this.

use std::{
    io::{BufRead, BufReader, Write},
    net::{SocketAddr, TcpListener},
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use retry_runtime::{
    RetryError,
    idempotency::{Settlement, Store},
    retryable,
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    task::JoinSet,
    time::{Instant, sleep, timeout},
};

const ORDERS: u32 = 1000;
const BETWEEN_ORDERS: Duration = Duration::from_millis(15);
const LEASE: Duration = Duration::from_secs(1);
const CHILD: &str = "RETRY_TEST_PAYER";

#[derive(Debug, thiserror::Error)]
enum PayError {
    #[error("the gateway is busy, and has not charged")]
    Busy,
    #[error("no answer")]
    NoAnswer,
    #[error(transparent)]
    Retry(#[from] RetryError),
}

#[retryable(
    idempotent(key = order, fingerprint = gateway, store = store, name = "payment", lease = LEASE),
    in_doubt = not(PayError::Busy),
    backoff(delay = 30),
)]
async fn pay(store: &Store, gateway: SocketAddr, order: u32) -> Result<u64, PayError> {
    let mut answer = String::new();
    let exchange = async {
        let mut socket = TcpStream::connect(gateway).await?;
        socket.write_all(format!("{order}\n").as_bytes()).await?;
        socket.read_to_string(&mut answer).await
    };
    exchange.await.or(Err(PayError::NoAnswer))?;
    if answer == "busy" { Err(PayError::Busy) } else { answer.parse().or(Err(PayError::NoAnswer)) }
}

/// For each order, the receipts of its charges.
type Ledger = Arc<Mutex<Vec<Vec<u64>>>>;

/// It is busy for a tenth of the requests, and never sees another tenth. It loses a third of its replies.
fn start_gateway() -> (SocketAddr, Ledger) {
    let (listener, ledger) = (TcpListener::bind("127.0.0.1:0").unwrap(), Ledger::default());
    ledger.lock().unwrap().resize(ORDERS as usize, Vec::new());
    let (address, books) = (listener.local_addr().unwrap(), Arc::clone(&ledger));
    thread::spawn(move || {
        for (receipt, socket) in (0..).zip(listener.incoming()) {
            let (books, mut socket, mut rng) = (Arc::clone(&books), socket.unwrap(), StdRng::seed_from_u64(receipt));
            thread::spawn(move || {
                let order: usize = BufReader::new(&socket).lines().next()?.ok()?.parse().ok()?;
                let answer = match rng.random_range(0..10) {
                    0 => return None,
                    1 => "busy".to_owned(),
                    _ => (books.lock().unwrap()[order].push(receipt), receipt.to_string()).1,
                };
                thread::sleep(Duration::from_millis(rng.random_range(0..80)));
                rng.random_ratio(2, 3).then(|| socket.write_all(answer.as_bytes()))
            });
        }
    });
    (address, ledger)
}

/// If this process is a child: clicks twice on each order from the one that is due, in the store at the parent's address.
pub async fn ran_as_child(connect: impl FnOnce(&str) -> Store) -> bool {
    let Ok(settings) = std::env::var(CHILD) else { return false };
    let [first, gateway, url] = settings.splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!("{settings}") };
    let (first, gateway, store) = (first.parse().unwrap(), gateway.parse().unwrap(), connect(url));
    let customer = |order| {
        let store = store.clone();
        async move {
            sleep(BETWEEN_ORDERS * (order - first)).await;
            // One in five hangs up before the answer.
            let patience =
                Duration::from_millis(if rand::random_ratio(1, 5) { rand::random_range(0..60) } else { 60_000 });
            let _whatever = timeout(patience, pay(&store, gateway, order)).await;
            sleep(LEASE * 3 / 2).await;
            let _whatever = pay(&store, gateway, order).await;
        }
    };
    (first..ORDERS).map(customer).collect::<JoinSet<_>>().join_all().await;
    store.flush_async().await.unwrap();
    true
}

struct Process(Child);

impl Process {
    fn signal(&self, name: &str) {
        assert!(Command::new("kill").args([name, &self.0.id().to_string()]).status().unwrap().success());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _has_exited = self.0.kill();
        self.0.wait().unwrap();
    }
}

/// `url` is where the children find `store`.
pub async fn assert_each_order_is_charged_once(store: &Store, url: &str) {
    let (gateway, ledger) = start_gateway();
    run_children(gateway, url).await;
    sleep(LEASE * 3 / 2).await;
    let charges_of = |order: u32| ledger.lock().unwrap()[order as usize].clone();
    assert_eq!((0..ORDERS).filter(|order| charges_of(*order).len() > 1).collect::<Vec<_>>(), [0; 0], "charged twice");

    // The gateway is as bad as ever, so each round leaves some of the orders that were not charged in doubt again.
    let [mut charged, mut not_charged] = [0; 2];
    for round in 1.. {
        assert!(round < 50, "the doubts do not end");
        for doubt in store.keys_in_doubt_async("payment").await.unwrap() {
            let settled = if let Some(receipt) = charges_of(doubt.key().parse().unwrap()).first() {
                charged += 1;
                store.settle_as_done_async("payment", &doubt, receipt).await
            } else {
                not_charged += 1;
                store.settle_as_failed_async("payment", &doubt).await
            };
            assert_eq!(settled, Ok(Settlement::Made));
        }
        let click = |order| {
            let store = store.clone();
            async move { (order, pay(&store, gateway, order).await.ok()) }
        };
        let mut receipts = Vec::new();
        for first in (0..ORDERS).step_by(100) {
            receipts.extend((first..first + 100).map(click).collect::<JoinSet<_>>().join_all().await);
        }
        if receipts.iter().all(|(_, receipt)| receipt.is_some()) {
            for (order, receipt) in receipts {
                assert_eq!(charges_of(order), receipt.as_slice(), "order {order}");
            }
            break;
        }
    }
    println!("of the doubts, {charged} had been charged and {not_charged} had not");
    assert!(charged >= 100 && not_charged >= 30, "too little has gone wrong");
}

/// Kills one child after another, or freezes it for longer than a lease, for as long as orders come.
async fn run_children(gateway: SocketAddr, url: &str) {
    let (test, began) = (thread::current().name().unwrap().to_owned(), Instant::now());
    let order_due = || u32::try_from(began.elapsed().as_millis() / BETWEEN_ORDERS.as_millis()).unwrap();
    let start = || {
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.args(["--exact", &test, "--nocapture"]).env(CHILD, format!("{} {gateway} {url}", order_due()));
        Process(child.stdout(Stdio::null()).spawn().unwrap())
    };
    let (mut children, mut rng) = ([(); 4].map(|()| start()), StdRng::seed_from_u64(1));
    while order_due() < ORDERS {
        let frozen = rng.random_range(0..4);
        children[frozen].signal("-STOP");
        for _ in 0..3 {
            sleep(LEASE / 2).await;
            children[(frozen + rng.random_range(1..4)) % 4] = start();
        }
        children[frozen].signal("-CONT");
        sleep(Duration::from_millis(rng.random_range(100..400))).await;
    }
    for child in &mut children {
        while child.0.try_wait().unwrap().is_none() {
            assert!(began.elapsed() < Duration::from_mins(5), "a child does not end");
            sleep(Duration::from_millis(20)).await;
        }
    }
}

/// Leaves the key `0` under the name `many` in doubt, and the key `1` done, as patterns for a million others.
pub async fn write_a_doubt_and_a_result(store: &Store) {
    assert!(record(store, 0).await.is_err() && record(store, 1).await.is_ok());
}

#[retryable(idempotent(key = key, store = store, name = "many"), in_doubt = PayError::NoAnswer)]
async fn record(store: &Store, key: u32) -> Result<(), PayError> {
    if key == 0 { Err(PayError::NoAnswer) } else { Ok(()) }
}

/// Of the keys up to a million, each tenth must be in doubt.
pub async fn assert_calls_go_on_during_a_listing(store: &Store) {
    let (mut calls, mut longest, began) = (0, Duration::ZERO, Instant::now());
    let calling = async {
        loop {
            let started = Instant::now();
            record(store, 2_000_000 + calls).await.unwrap();
            (calls, longest) = (calls + 1, longest.max(started.elapsed()));
        }
    };
    let doubts = tokio::select! {
        doubts = store.keys_in_doubt_async("many") => doubts.unwrap(),
        never = calling => never,
    };
    println!("the listing took {:?}; the longest of {calls} calls beside it took {longest:?}", began.elapsed());
    let mut keys: Vec<u32> = doubts.iter().map(|doubt| doubt.key().parse().unwrap()).collect();
    keys.sort_unstable();
    assert!(keys.into_iter().eq((0..1_000_000).step_by(10)));
    assert!(calls >= 100, "only {calls} calls got in between a thousand pages");
}
