//! The kinds of function that can hedge. Each first attempt hangs, so each result is a hedge's.

use std::{cell::Cell, fmt::Display, future::pending, rc::Rc, sync::Arc};

use retry_runtime::{RetryContext, enable_retry, retryable, retrying};

use crate::support::{Fault, sent};

async fn hang_at_first(context: &RetryContext) {
    if context.attempt() == 1 {
        pending::<()>().await;
    }
}

#[test]
fn each_attempt_gets_the_arguments_as_they_were_passed() {
    struct Order {
        name: String,
    }
    fn consume(text: String) -> String {
        text
    }
    #[retryable(hedge(after = "1ms"), context = ctx)]
    async fn join(lent: &str, moved: String, mut list: Vec<u8>, mut count: u8, order: Order) -> Result<String, Fault> {
        list.push(count);
        count += 1;
        let parts = [consume(moved), consume(order.name)];
        hang_at_first(ctx).await;
        Ok(format!("{lent} {parts:?} {list:?} {count}"))
    }
    let joined = sent(join("a", "b".to_owned(), vec![1], 2, Order { name: "c".to_owned() }));
    assert_eq!(joined.unwrap(), r#"a ["b", "c"] [1, 2] 3"#);
}

#[test]
fn a_function_may_be_generic_return_a_borrow_or_use_an_alias() {
    type Answer<T> = Result<T, Fault>;

    #[retryable(hedge(after = "1ms"), context = ctx, attempt_timeout = "1s")]
    async fn first<'a, T: Sync>(items: &'a [T], name: impl Display + Sync) -> Answer<(&'a T, String)> {
        hang_at_first(ctx).await;
        Ok((items.first().ok_or(Fault::Denied)?, name.to_string()))
    }
    #[retryable(hedge(after = "1ms"), context = ctx)]
    #[allow(clippy::manual_async_fn, reason = "this shape is what is tested")]
    fn later(text: String) -> impl Future<Output = anyhow::Result<usize>> + Send {
        async move {
            hang_at_first(ctx).await;
            Ok(text.len())
        }
    }
    assert_eq!(sent(first(&[7], 'x')), Ok((&7, "x".to_owned())));
    assert_eq!(sent(later("four".to_owned())).unwrap(), 4);
}

#[test]
fn methods_can_hedge_in_a_block_and_under_async_trait() {
    struct Client(u32);

    #[enable_retry(max_attempts = 2, context = ctx, in_doubt = Fault::Denied)]
    impl Client {
        #[retryable(hedge(after = "1ms"), in_doubt = None)]
        async fn lent(&self) -> Result<u32, Fault> {
            hang_at_first(ctx).await;
            Ok(self.0)
        }

        #[retryable(hedge(after = "1ms"), in_doubt = None)]
        async fn shared(self: Arc<Self>) -> Result<u32, Fault> {
            hang_at_first(ctx).await;
            self.lent().await
        }
    }

    #[async_trait::async_trait]
    trait Source {
        async fn read(&self, key: String) -> Result<String, Fault>;
    }

    #[async_trait::async_trait]
    impl Source for Client {
        #[retryable(hedge(after = "1ms"), context = ctx)]
        async fn read(&self, key: String) -> Result<String, Fault> {
            hang_at_first(ctx).await;
            Ok(key + &self.0.to_string())
        }
    }
    assert_eq!(sent(Arc::new(Client(7)).shared()), Ok(7));
    assert_eq!(sent(Client(7).read("k".to_owned())).unwrap(), "k7");
}

#[tokio::test(start_paused = true)]
async fn nothing_is_spawned_so_the_body_need_not_be_send() {
    let runs = Rc::new(Cell::new(0));
    let result = retrying!(hedge(after = "1ms"), async |ctx| -> Result<_, Rc<str>> {
        runs.set(runs.get() + 1);
        hang_at_first(ctx).await;
        Ok(Rc::clone(&runs))
    });
    assert_eq!(result.await.unwrap().get(), 2);
}

#[test]
fn the_delay_goes_by_the_sleeper() {
    #[retryable(hedge(after = "1h"), context = ctx, sleeper = |_| async {})]
    async fn fetch() -> Result<u32, Fault> {
        hang_at_first(ctx).await;
        Ok(ctx.attempt())
    }
    assert_eq!(smol::block_on(fetch()), Ok(2));
}
