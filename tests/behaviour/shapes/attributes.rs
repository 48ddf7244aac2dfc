//! Attributes inside a body, and one that stands beside ours.
#![deny(unused_variables, dead_code)]

use std::panic::Location;

use retry_runtime::{enable_retry, recover, retryable};

use super::flaky;
use crate::support::{Fault, Flaky, instantly, sent};

struct Feed;

#[enable_retry]
impl Feed {
    #![allow(clippy::unused_self)]

    #[retryable]
    async fn pull(&self, service: &Flaky, spare: u8) -> Result<u32, Fault> {
        //! Documented from within.
        #![allow(unused_variables)]
        service.call_async().await
    }

    #[recover]
    fn stale(&self, error: Fault) -> u32 {
        #![allow(unused_variables)]
        9
    }

    #[retryable(recover = [])]
    fn lazily(service: &Flaky) -> impl Future<Output = Result<u32, Fault>> + Send {
        #![allow(clippy::manual_async_fn)]
        async move {
            #![allow(unused_variables)]
            let spare = async {
                #![expect(dead_code)]
                struct Unbuilt;
            };
            service.call()
        }
    }
}

#[test]
fn inner_attributes_apply() {
    assert_eq!(sent(Feed.pull(&flaky(), 0)), Ok(3));
    assert_eq!(sent(Feed.pull(&Flaky::down(), 0)), Ok(9));
    assert_eq!(sent(Feed::lazily(&flaky())), Ok(3));
}

#[test]
fn track_caller_does_not_reach_the_body_so_a_wrapper_passes_the_location_in() {
    #[retryable]
    #[track_caller]
    fn retried(caller: &Location<'_>) -> Result<[u32; 3], ()> {
        Ok([caller.line(), Location::caller().line(), line!()])
    }
    #[track_caller]
    fn wrapper() -> Result<[u32; 3], ()> {
        retried(Location::caller())
    }
    let ([passed, seen, body], here) = instantly(|| (wrapper().unwrap(), line!()));
    assert_eq!((passed, seen), (here, body));
}
