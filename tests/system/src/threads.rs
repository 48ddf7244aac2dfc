//! A process that can start no thread.

use std::thread::sleep;

use retry_runtime::{RetryError, StoreErrorKind};

use crate::{
    child::{in_child, take_turn},
    server::{Server, wait_until},
    shop::{LEASE, both_kinds, never, pay, pay_async, store_error},
};

/// The limit does not hold for root, so a process of root's becomes nobody's first.
pub fn allow_threads(are_allowed: bool) {
    const NOBODY: libc::uid_t = 65534;
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` outlives the calls, and only this child of a fork is changed.
    unsafe {
        assert!(libc::getuid() != 0 || libc::setuid(NOBODY) == 0);
        assert_eq!(libc::getrlimit(libc::RLIMIT_NPROC, &raw mut limit), 0);
        limit.rlim_cur = if are_allowed { limit.rlim_max } else { 0 };
        assert_eq!(libc::setrlimit(libc::RLIMIT_NPROC, &raw const limit), 0);
    }
    assert_eq!(std::thread::Builder::new().spawn(|| ()).map(std::thread::JoinHandle::join).is_ok(), are_allowed);
}

#[test]
fn a_call_whose_lease_could_not_be_renewed_is_refused_before_it_claims() {
    let _turn = take_turn();
    let server = Server::start();
    for store in both_kinds(|| server.store()) {
        let child = in_child(|| {
            allow_threads(false);
            for error in [pay(&store, 1, never), pay_async(&store, 1)].map(store_error) {
                assert!(
                    error.to_string().starts_with("cannot start a thread")
                        && error.kind() == StoreErrorKind::Overloaded
                );
            }
            assert_eq!(server.command::<u32>(&["DBSIZE"]), 0);
            allow_threads(true);
            assert_eq!(pay(&store, 1, || 1), Ok(1));
        });
        child.assert_passes();
        server.command::<()>(&["FLUSHALL"]);
    }
}

#[test]
fn a_store_that_has_its_threads_needs_no_more() {
    let _turn = take_turn();
    let server = Server::start();
    for store in both_kinds(|| server.store()) {
        let slow = || {
            allow_threads(false);
            sleep(LEASE * 2);
            assert_eq!(pay(&store, 1, never), Err(RetryError::InProgress));
            1
        };
        in_child(|| assert_eq!([pay(&store, 1, slow), pay_async(&store, 2)], [Ok(1), Ok(2)])).assert_passes();
        assert_eq!([pay(&store, 1, never), pay(&store, 2, never)], [Ok(1), Ok(2)]);
    }
}

#[test]
fn threads_end_when_their_store_is_idle_or_dropped_and_come_back_when_needed() {
    let _turn = take_turn();
    let server = Server::start();
    let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
    let child = in_child(|| {
        let [ours, theirs] = both_kinds(|| server.store());
        assert_eq!(pay_async(&ours, 1), Ok(1));
        assert!(threads() > 1);
        drop(ours);
        wait_until("the threads have ended", || threads() == 1);
        assert_eq!(pay_async(&theirs, 1), Ok(1));
        wait_until("the threads have ended", || threads() == 1);
        assert_eq!(pay(&theirs, 1, never), Ok(1));
    });
    child.assert_passes();
}
