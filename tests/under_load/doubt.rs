//! Keys in doubt on one Redis server.

use crate::{
    payments,
    server::{Server, store_at},
    shop::alone,
};

#[test]
fn no_order_is_charged_twice_and_settling_charges_each_once() {
    alone(async {
        if !payments::ran_as_child(|url| store_at(url).into()).await {
            let server = Server::start();
            payments::assert_each_order_is_charged_once(&server.store(), &server.url()).await;
        }
    });
}

#[test]
fn listing_a_hundred_thousand_doubts_among_a_million_records_blocks_no_call() {
    const COPY: &str = "local records = { redis.call('GET', 'retry:4:many:0'), redis.call('GET', 'retry:4:many:1') }
        for key = 2, 999999 do redis.call('SET', 'retry:4:many:' .. key, records[key % 10 == 0 and 1 or 2]) end";
    alone(async {
        let server = Server::start();
        payments::write_a_doubt_and_a_result(&server.store()).await;
        server.command::<()>(&["EVAL", COPY, "0"]);
        payments::assert_calls_go_on_during_a_listing(&server.store()).await;
    });
}
