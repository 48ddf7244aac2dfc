//! A store that was used before a `fork`.

use std::thread::sleep;

use retry_runtime::RetryError;

use crate::{
    child::{Child, exit, fork, in_child, take_turn},
    server::Server,
    shop::{LEASE, both_kinds, never, pay, pay_async},
};

#[test]
fn children_get_their_own_keys_results_in_sync_and_async_calls() {
    let _turn = take_turn();
    let server = Server::start();
    for store in both_kinds(|| server.store()) {
        assert!((0..400).all(|order| pay_async(&store, order) == Ok(order)));
        let replay_and_pay = |first: u32| {
            for order in (first..400).step_by(5) {
                assert_eq!([pay(&store, order, never), pay_async(&store, order)], [Ok(order), Ok(order)]);
                assert_eq!(pay_async(&store, 1000 + order), Ok(1000 + order));
            }
        };
        let children = [1, 2, 3, 4].map(|first| in_child(|| replay_and_pay(first)));
        replay_and_pay(0);
        children.into_iter().for_each(Child::assert_passes);
        assert!((1000..1400).all(|order| pay(&store, order, never) == Ok(order)));
    }
}

#[test]
fn a_childs_leases_are_renewed_and_so_are_a_grandchilds() {
    let _turn = take_turn();
    let server = Server::start();
    for store in both_kinds(|| server.store()) {
        let outlast_the_lease = |order| {
            let slow = || {
                sleep(LEASE * 2);
                assert_eq!(pay(&store, order, never), Err(RetryError::InProgress));
                order
            };
            assert_eq!(pay(&store, order, slow), Ok(order));
        };
        assert_eq!(pay_async(&store, 0), Ok(0));
        in_child(|| (outlast_the_lease(1), in_child(|| outlast_the_lease(2)).assert_passes()).1).assert_passes();
        assert_eq!([pay(&store, 1, never), pay(&store, 2, never)], [Ok(1), Ok(2)]);
    }
}

#[test]
fn a_child_that_drops_the_store_leaves_its_parents_connection_alone() {
    let _turn = take_turn();
    let server = Server::start();
    let mut store = Some(server.store().into());
    assert_eq!(pay_async(store.as_ref().unwrap(), 0), Ok(0));
    in_child(|| store = None).assert_passes();
    server.command::<()>(&["CONFIG", "RESETSTAT"]);
    assert_eq!(pay_async(store.as_ref().unwrap(), 1), Ok(1));
    assert!(server.command::<String>(&["INFO"]).contains("total_connections_received:1\r"), "only this command's");
}

#[test]
fn a_body_that_forks_can_end_in_the_child() {
    let _turn = take_turn();
    let server = Server::start();
    for store in both_kinds(|| server.store()) {
        let mut is_child = false;
        let paid = pay(&store, 1, || {
            let Some(child) = fork() else { return (is_child = true, 7).1 };
            child.assert_passes();
            8
        });
        if is_child {
            exit(paid == Ok(7));
        }
        assert_eq!(pay(&store, 1, never), Ok(7));
    }
}
