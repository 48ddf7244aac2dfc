//! Wiring with `#[enable_retry]`.

use std::{fmt::Display, io};

use async_trait::async_trait;
use retry_runtime::{enable_retry, recover, retryable};

use crate::support::{Fault, instantly, sent};

#[derive(Default)]
struct Shop {
    parked: Vec<u32>,
}

#[enable_retry]
#[allow(clippy::unused_self, clippy::unnecessary_wraps, reason = "the signatures are what is tested")]
impl Shop {
    #[retryable]
    async fn pay(&mut self, _order: u32) -> Result<String, Fault> {
        Err(Fault::Busy)
    }

    #[retryable]
    fn price(&self, _item: &str) -> io::Result<u32> {
        Err(io::ErrorKind::TimedOut.into())
    }

    #[retryable]
    fn stock(&self, _item: char, _shelf: u8) -> Result<u32, io::Error> {
        Err(io::ErrorKind::NotFound.into())
    }

    #[retryable]
    fn weight(&self, _item: u64) -> io::Result<u32> {
        Err(io::ErrorKind::NotFound.into())
    }

    #[retryable]
    fn name(&self, _item: &str) -> Result<String, Fault> {
        Err(Fault::Denied)
    }

    #[retryable(recover = Self::listed)]
    fn own(&self, kind: io::ErrorKind) -> io::Result<u32> {
        Err(kind.into())
    }

    #[retryable]
    fn open() -> Result<bool, Fault> {
        Err(Fault::Busy)
    }

    #[recover(Fault::Busy)]
    async fn park(&mut self, _: Fault, order: u32) -> Result<String, Fault> {
        tokio::task::yield_now().await;
        self.parked.push(order);
        Ok("parked".to_owned())
    }

    #[recover]
    fn guess(&self, _: &io::Error, item: &str) -> io::Result<u32> {
        Ok(item.len().try_into().unwrap())
    }

    #[recover(io::ErrorKind::Interrupted)]
    fn listed(&self, _: io::Error) -> u32 {
        99
    }

    #[recover]
    fn closed() -> bool {
        false
    }

    #[cfg(not(test))]
    #[recover(Fault::Denied)]
    fn absent(&self) -> String {
        String::new()
    }
}

#[test]
fn an_impl_pairs_what_fits() {
    let mut shop = Shop::default();
    assert_eq!((sent(shop.pay(7)).unwrap().as_str(), &shop.parked[..]), ("parked", &[7][..]));
    instantly(|| {
        assert_eq!((shop.price("tea").unwrap(), shop.own(io::ErrorKind::Interrupted).unwrap()), (3, 99));
        assert!(shop.own(io::ErrorKind::TimedOut).is_err() && shop.stock('c', 1).is_err());
        assert_eq!(shop.weight(1).unwrap_err().kind(), io::ErrorKind::NotFound);
        assert_eq!((shop.name("tea"), Shop::open()), (Err(Fault::Denied), Ok(false)));
    });
}

#[enable_retry]
mod service {
    use retry_runtime::{recover, retryable};

    use crate::support::Fault;

    pub struct Client;

    #[retryable]
    pub fn count(_name: &str) -> Result<usize, Fault> {
        Err(Fault::Busy)
    }

    #[retryable]
    pub async fn text(_name: &str) -> Result<String, Fault> {
        Err(Fault::Busy)
    }

    impl Client {
        #[retryable]
        pub fn count(_shelf: u8, error: Fault) -> Result<usize, Fault> {
            Err(error)
        }

        #[recover(Fault::Denied)]
        fn denied() -> usize {
            0
        }
    }

    #[recover]
    fn length(_: Fault, name: &str) -> usize {
        name.len()
    }

    #[recover]
    fn echo(_: &Fault, name: &str) -> String {
        name.to_owned()
    }
}

#[test]
fn a_module_pairs_its_functions_and_methods() {
    assert_eq!(instantly(|| service::count("abc")), Ok(3));
    assert_eq!(sent(service::text("abc")).unwrap(), "abc");
    assert_eq!(
        [Fault::Busy, Fault::Denied].map(|error| instantly(|| service::Client::count(2, error))),
        [Err(Fault::Busy), Ok(0)]
    );
}

struct Cache<'a, T>(&'a T);

#[enable_retry]
#[allow(clippy::unused_self, reason = "the signatures are what is tested")]
impl<T: Clone> Cache<'_, T> {
    #[retryable]
    fn get(&self) -> Result<T, Fault> {
        Err(Fault::Busy)
    }

    #[retryable]
    fn describe<K: Display>(&self, _key: K) -> Result<String, Fault> {
        Err(Fault::Busy)
    }

    #[retryable]
    fn size(&self, _key: u8) -> Result<usize, Fault> {
        Err(Fault::Busy)
    }

    #[recover]
    fn stale(&self) -> T {
        self.0.clone()
    }

    #[recover(Fault::Busy)]
    fn key_itself<K: Display>(&self, _: Fault, key: K) -> String {
        key.to_string()
    }
}

#[test]
fn generic_impls_and_methods() {
    instantly(|| {
        let cache = Cache(&1.5);
        assert_eq!((cache.get(), cache.describe('k'), cache.size(0)), (Ok(1.5), Ok("k".to_owned()), Err(Fault::Busy)));
    });
}

trait Lookup<Key> {
    type Found;

    fn find(&self, key: Key) -> Result<Self::Found, Fault>;
    fn count(&self) -> Result<usize, Fault>;
}

#[enable_retry]
impl<Key, T: Clone> Lookup<Key> for Cache<'_, T> {
    type Found = Option<T>;

    #[retryable]
    fn find(&self, _key: Key) -> Result<Self::Found, Fault> {
        Err(Fault::Busy)
    }

    #[retryable]
    fn count(&self) -> Result<usize, Fault> {
        Err(Fault::Busy)
    }

    #[recover]
    fn last_seen(&self) -> Option<T> {
        Some(self.0.clone())
    }
}

#[async_trait]
trait Gateway {
    type Receipt;

    async fn charge(&self, order: String) -> Result<Self::Receipt, Fault>;
    async fn refund(&mut self, order: String) -> Result<u32, Fault>;
}

#[enable_retry]
#[async_trait]
impl Gateway for Shop {
    type Receipt = String;

    #[retryable]
    async fn charge(&self, order: String) -> Result<Self::Receipt, Fault> {
        drop(order);
        Err(Fault::Busy)
    }

    #[retryable]
    async fn refund(&mut self, _order: String) -> Result<u32, Fault> {
        Err(Fault::Busy)
    }

    #[recover]
    async fn queue(&self, _: Fault, order: String) -> Self::Receipt {
        tokio::task::yield_now().await;
        format!("{order} behind {}", self.parked.len())
    }
}

#[test]
fn trait_impls() {
    assert_eq!(instantly(|| Cache(&5).find("key")), Ok(Some(5)));
    assert_eq!(instantly(|| Lookup::<u8>::count(&Cache(&5))), Err(Fault::Busy));
    assert_eq!(sent(Shop::default().charge("order".into())).unwrap(), "order behind 0");
    assert_eq!(sent(Shop::default().refund("order".into())), Err(Fault::Busy));
}

#[enable_retry]
mod futures {
    use std::pin::Pin;

    use super::{Fault, recover, retryable};

    type Later<T> = Pin<Box<dyn Future<Output = T> + Send>>;

    #[retryable]
    pub fn prepared(id: u16) -> impl Future<Output = Result<u16, Fault>> {
        let status = id + 500;
        async move { Err(Fault::Status(status)) }
    }

    #[retryable]
    pub fn aliased(id: u16) -> Later<Result<u32, Fault>> {
        Box::pin(async move { Err(Fault::Status(id)) })
    }

    #[retryable(recover = [])]
    pub async fn opted_out(id: u16) -> Result<u16, Fault> {
        Err(Fault::Status(id))
    }

    #[recover]
    async fn echo(_: Fault, id: u16) -> u16 {
        std::future::ready(id).await
    }

    #[recover]
    fn widen(_: Fault, id: u16) -> u32 {
        id.into()
    }
}

#[test]
fn functions_that_return_a_future_are_paired_unless_they_opt_out() {
    assert_eq!((sent(futures::prepared(7)), sent(futures::aliased(8))), (Ok(7), Ok(8)));
    assert_eq!(sent(futures::opted_out(9)), Err(Fault::Status(9)));
}
#[test]
fn a_fallback_that_one_function_names_serves_no_other() {
    struct Db;
    #[enable_retry(backoff(delay = 0))]
    #[allow(clippy::unused_self, reason = "the signatures are what is tested")]
    impl Db {
        #[retryable(recover = Self::ignore)]
        fn ping(&self) -> Result<(), Fault> {
            Err(Fault::Busy)
        }

        #[retryable]
        fn save(&self, _row: &str) -> Result<(), Fault> {
            Err(Fault::Denied)
        }

        #[recover]
        fn ignore(&self, _: Fault) {}
    }
    assert_eq!([Db.ping(), Db.save("the only copy")], [Ok(()), Err(Fault::Denied)]);
}

#[test]
fn nor_does_one_that_a_block_names() {
    #[enable_retry(backoff(delay = 0))]
    mod db {
        use retry_runtime::{recover, retryable, retrying};

        use crate::support::Fault;

        pub fn ping() -> Result<(), Fault> {
            retrying!(recover = ignore, max_attempts = 1, || -> Result<(), Fault> { Err(Fault::Busy) })
        }

        #[retryable]
        pub fn save() -> Result<(), Fault> {
            Err(Fault::Denied)
        }

        #[recover]
        fn ignore(_: Fault) {}
    }
    assert_eq!([db::ping(), db::save()], [Ok(()), Err(Fault::Denied)]);
}

#[test]
fn an_async_fallback_can_call_another_retried_method() {
    struct Signer;
    #[enable_retry]
    impl Signer {
        #[retryable]
        async fn sign(&self, _contract: u32) -> io::Result<usize> {
            Err(io::ErrorKind::TimedOut.into())
        }

        #[recover]
        async fn alert(&self, _: io::Error, contract: u32) -> usize {
            self.mail(contract.to_string()).await.unwrap().into()
        }

        #[retryable]
        async fn mail(&self, text: String) -> Result<u8, Fault> {
            Ok(text.len().try_into().unwrap())
        }
    }
    assert_eq!(sent(Signer.sign(170)).unwrap(), 3);
}

#[test]
fn naming_a_fallback_leaves_its_namesakes_paired() {
    #[enable_retry(max_attempts = 1)]
    mod shop {
        use super::{Fault, recover, retryable};

        pub struct Prices;
        pub struct Stock;

        impl Prices {
            #[retryable(recover = Self::fallback)]
            pub fn own() -> Result<u32, Fault> {
                Err(Fault::Busy)
            }

            #[retryable(recover = fallback)]
            pub fn free() -> Result<u32, Fault> {
                Err(Fault::Busy)
            }

            #[recover]
            fn fallback() -> u32 {
                1
            }
        }

        impl Stock {
            #[retryable]
            pub fn paired() -> Result<u32, Fault> {
                Err(Fault::Busy)
            }

            #[recover]
            fn fallback() -> u32 {
                3
            }
        }

        #[recover]
        fn fallback() -> u32 {
            2
        }
    }
    assert_eq!([shop::Prices::own(), shop::Prices::free(), shop::Stock::paired()], [Ok(1), Ok(2), Ok(3)]);
}
