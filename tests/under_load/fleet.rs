//! Four processes that each pay for the same thousand orders. A test runs itself again as its children.

use std::{
    collections::HashMap,
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex},
    thread::{self, JoinHandle},
    time::Duration,
};

use retry_runtime::{RetryError, idempotency::RedisStore, redis::Client, retryable};
use tokio::{task::JoinSet, time::sleep};

use crate::server::wait_until;

const ORDERS: u32 = 1000;
const PROCESSES: usize = 4;
/// Orders come this far apart and take 50 times as long, so that a fault at any moment meets calls at every step.
const BETWEEN_ORDERS: Duration = Duration::from_millis(10);

const SERVERS: &str = "RETRY_TEST_SERVERS";
/// Tells a child's own lines from the test harness's.
const SAYS: &str = "child says: ";

/// The receipt is the process that made the charge.
#[retryable(max_attempts = 1, idempotent(key = order, store = store, name = "pay", wait = "2s"), repeatable = true)]
async fn pay(store: &RedisStore, order: u32) -> Result<u32, RetryError> {
    println!("{SAYS}charged {order} {}", std::process::id());
    sleep(BETWEEN_ORDERS * 50).await;
    Ok(std::process::id())
}

/// If this process is a child: pays for every order, in the store that `connect` makes from the parent's URLs.
pub fn ran_as_child(connect: impl FnOnce(Vec<Client>) -> RedisStore) -> bool {
    let Ok(urls) = std::env::var(SERVERS) else { return false };
    let store = connect(urls.split(' ').map(|url| Client::open(url).unwrap()).collect());
    let customer = |order| {
        let store = store.clone();
        async move {
            sleep(BETWEEN_ORDERS * order).await;
            // A customer who is refused clicks again, and one who has a receipt does so once more.
            for _ in 0..2 {
                let receipt = loop {
                    if let Ok(receipt) = pay(&store, order).await {
                        break receipt;
                    }
                    sleep(Duration::from_millis(500)).await;
                };
                println!("{SAYS}got {order} {receipt}");
                sleep(Duration::from_secs(3)).await;
            }
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(async { (0..ORDERS).map(customer).collect::<JoinSet<_>>().join_all().await });
    store.flush().unwrap();
    true
}

pub struct Fleet {
    children: Vec<(Child, Option<JoinHandle<()>>)>,
    books: Arc<Mutex<Books>>,
}

/// For each order, the receipts that were charged for, and those that customers got.
#[derive(Default)]
struct Books {
    charged: HashMap<u32, Vec<u32>>,
    got: HashMap<u32, Vec<u32>>,
}

impl Fleet {
    pub fn start(urls: &[String]) -> Self {
        let books = Arc::<Mutex<Books>>::default();
        let start_child = |_| {
            let mut child = Command::new(std::env::current_exe().unwrap())
                .args([thread::current().name().unwrap(), "--exact", "--nocapture"])
                .env(SERVERS, urls.join(" "))
                .stdout(Stdio::piped())
                .spawn()
                .unwrap();
            let (lines, books) = (BufReader::new(child.stdout.take().unwrap()).lines(), Arc::clone(&books));
            (child, Some(thread::spawn(move || lines.for_each(|line| books.lock().unwrap().enter(&line.unwrap())))))
        };
        Self { children: (0..PROCESSES).map(start_child).collect(), books }
    }

    pub fn charged(&self) -> usize {
        self.books.lock().unwrap().charged.len()
    }

    /// Returns when this many orders have been charged, while more are still to come.
    pub fn wait_for_charges(&self, count: usize) {
        wait_until("the fleet is under way", || self.charged() >= count);
        assert!(self.charged() < ORDERS as usize, "the fault would come too late");
    }

    pub fn assert_each_order_is_charged_once(mut self) {
        for (child, reader) in &mut self.children {
            wait_until("the child has paid for all", || child.try_wait().unwrap().is_some());
            assert!(child.wait().unwrap().success());
            reader.take().unwrap().join().unwrap();
        }
        let books = self.books.lock().unwrap();
        let duplicates: Vec<_> = (0..ORDERS).filter(|order| books.charged[order].len() != 1).collect();
        assert_eq!(duplicates, [0; 0]);
        for order in 0..ORDERS {
            assert_eq!(books.got[&order], [books.charged[&order][0]; 2 * PROCESSES], "order {order}");
        }
    }
}

impl Books {
    fn enter(&mut self, line: &str) {
        let Some((_, said)) = line.split_once(SAYS) else { return };
        let [what, order, receipt] = said.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let book = if what == "charged" { &mut self.charged } else { &mut self.got };
        book.entry(order.parse().unwrap()).or_default().push(receipt.parse().unwrap());
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        for (child, _) in &mut self.children {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }
}
