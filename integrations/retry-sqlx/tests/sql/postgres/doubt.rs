//! Keys in doubt, in many processes and among many records.

#[path = "../../../../../tests/support/payments.rs"]
mod payments;

use retry_sqlx::SqlStore;
use sqlx::postgres::PgPoolOptions;

use super::common::Bank;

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
