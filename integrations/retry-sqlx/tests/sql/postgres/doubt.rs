//! Keys in doubt, in many processes and among many records.

#[path = "../../../../../tests/support/payments.rs"]
mod payments;

use std::time::Duration;

use retry_runtime::{RetryError, retryable};
use retry_sqlx::SqlStore;
use sqlx::postgres::PgPoolOptions;

use super::{
    Db,
    common::Bank,
    proxy::{self, Fate},
};

#[tokio::test(flavor = "multi_thread")]
async fn no_order_is_charged_twice_and_settling_charges_each_once() {
    let connect = |url: &str| SqlStore::new(PgPoolOptions::new().max_connections(4).connect_lazy(url).unwrap()).into();
    if !payments::ran_as_child(connect).await {
        let bank = Bank::open(5).await;
        payments::assert_each_order_is_charged_once(&bank.store, &bank.database.url()).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn listing_a_hundred_thousand_doubts_among_a_million_records_blocks_no_call() {
    let bank = Bank::open(2).await;
    payments::write_a_doubt_and_a_result(&bank.store).await;
    bank.run(
        "insert into retry_records select convert_to('4:many:' || number, 'utf8'), record, expires_at
        from generate_series(2, 999999) as number
        join retry_records on key = case when number % 10 = 0 then '4:many:0'::bytea else '4:many:1'::bytea end",
    )
    .await;
    payments::assert_calls_go_on_during_a_listing(&bank.store).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_claim_whose_every_reply_is_lost_leaves_no_doubt() {
    #[retryable(idempotent(key = "fated", store = store, name = "pay", wait = "20s"), in_doubt = [])]
    async fn pay(store: &SqlStore<Db>) -> Result<u32, RetryError> {
        Ok(1)
    }
    let (bank, mut fates) = (Bank::open(2).await, [Fate::LoseReply; 3].into_iter());
    let url = proxy::start(bank.database.socket(), Duration::ZERO, move || fates.next().unwrap_or(Fate::Pass)).await;
    let cut_off = SqlStore::new(PgPoolOptions::new().connect(&url).await.unwrap());
    assert!(matches!(pay(&cut_off).await, Err(RetryError::Store(_))));
    assert_eq!(pay(&bank.store).await, Ok(1));
}
