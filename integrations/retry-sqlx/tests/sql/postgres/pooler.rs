//! Behind PgBouncer. It needs Debian's `pgbouncer`.

use std::process::{Child, Stdio};

use retry_runtime::{retryable, test_util::check_store_async};
use retry_sqlx::{SqlStore, is_transient};
use sqlx::{Connection, PgConnection};
use tokio::task::JoinSet;

use super::{
    Db,
    common::{Bank, connect},
    proxy::{self, Fate},
};
use crate::{BankError, ms};

struct Pooler {
    url: String,
    process: Child,
}

impl Pooler {
    /// It has three sessions, and reaches the server through a proxy that decides the fate of each commit.
    async fn before(bank: &Bank, mode: &str, fate: impl FnMut() -> Fate + Send + 'static) -> Self {
        let through: sqlx::postgres::PgConnectOptions =
            proxy::start(bank.database.socket(), ms(0), fate).await.parse().unwrap();
        let (folder, port) = (bank.database.folder().display(), through.get_port());
        let sessions = if mode == "session" { 20 } else { 3 };
        let settings = format!(
            "[databases]\npostgres = host=127.0.0.1 port={port} user=bank\n[pgbouncer]\npool_mode = {mode}\nauth_type = any\n\
            default_pool_size = {sessions}\nmax_client_conn = 30\nserver_round_robin = 1\nunix_socket_dir = {folder}\nlisten_port = 6432\n\
            ignore_startup_parameters = extra_float_digits\n"
        );
        std::fs::write(bank.database.folder().join("pooler.ini"), settings).unwrap();
        let process = bank.database.unprivileged("pgbouncer".as_ref()).arg("pooler.ini").stderr(Stdio::null()).spawn();
        // That is what plain sqlx needs in transaction mode.
        let cache = if mode == "session" { 100 } else { 0 };
        let url = format!("{}&port=6432&statement-cache-capacity={cache}", bank.database.url());
        let this = Self { url, process: process.expect("install pgbouncer") };
        for _ in 0..3000 {
            if PgConnection::connect(&this.url).await.is_ok() {
                return this;
            }
            tokio::time::sleep(ms(10)).await;
        }
        panic!("PgBouncer has not started");
    }
}

impl Drop for Pooler {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

#[retryable(when = is_transient, max_attempts = 10, backoff(delay = 20), idempotent(key = order, store = store, name = "pay", wait = "1m", transaction = tx))]
async fn pay(store: SqlStore<Db>, order: i64) -> Result<i64, BankError> {
    sqlx::query("insert into ledger values (0, $1)").bind(order).persistent(false).execute(tx).await?;
    Ok(order)
}

#[retryable(idempotent(key = order, store = store, name = "leased", wait = "1m", fingerprint = None), in_doubt = [])]
async fn under_lease(store: SqlStore<Db>, order: i64, receipt: i64) -> Result<i64, BankError> {
    Ok(receipt)
}

#[tokio::test(flavor = "multi_thread")]
async fn in_either_mode_calls_and_replays_work_while_it_loses_its_server() {
    for mode in ["session", "transaction"] {
        let bank = Bank::open(1).await;
        let mut fates = [Fate::Pass; 98].into_iter().chain([Fate::LoseReply, Fate::LoseRequest]).cycle();
        let pooler = Pooler::before(&bank, mode, move || fates.next().unwrap()).await;
        let store = SqlStore::new(connect(&pooler.url, 8).await);
        store.migrate().await.unwrap();
        for _ in 0..2 {
            let paid = (0..500).map(|order| pay(store.clone(), order)).collect::<JoinSet<_>>().join_all().await;
            assert_eq!(paid.into_iter().map(Result::unwrap).sum::<i64>(), 499 * 250, "{mode}");
        }
        assert_eq!(bank.receipts().await, (0..500).collect::<Vec<_>>(), "{mode}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn in_either_mode_it_serves_leases_and_a_full_one_is_transient() {
    for mode in ["session", "transaction"] {
        let bank = Bank::open(1).await;
        let pooler = Pooler::before(&bank, mode, || Fate::Pass).await;
        let store = SqlStore::new(connect(&pooler.url, 8).await);
        for receipt in [1, 2] {
            let calls: JoinSet<_> = (0..300).map(|order| under_lease(store.clone(), order, receipt)).collect();
            assert!(calls.join_all().await.into_iter().all(|paid| paid.unwrap() == 1), "{mode}");
        }
        assert_eq!(
            (store.purge_expired().await.unwrap(), store.keys_in_doubt_async("leased").await.unwrap().len()),
            (0, 0)
        );
        check_store_async(store).await.unwrap();

        let mut held = Vec::new();
        let full = loop {
            match PgConnection::connect(&pooler.url).await {
                Ok(connection) => held.push(connection),
                Err(error) => break error,
            }
        };
        assert!(is_transient(&full), "{full:?}");
    }
}
