//! rustc proves that a future is `Send` only to a certain depth, and each nested call uses up some of that.

use retry_runtime::RetryTemplate;

use crate::support::sent;

/// Defines each function but the first as a call through the template to the one before it.
macro_rules! nested {
    (|$template:ident, $body:ident| $run:expr; $inner:ident) => {};
    (|$template:ident, $body:ident| $run:expr; $inner:ident $outer:ident $($rest:ident)*) => {
        async fn $outer($template: &RetryTemplate) -> Result<u32, ()> {
            let $body = || async { Ok($inner($template).await? + 1) };
            $run.await
        }
        nested!(|$template, $body| $run; $outer $($rest)*);
    };
}

async fn leaf(_: &RetryTemplate) -> Result<u32, ()> {
    std::future::ready(Ok(0)).await
}

#[test]
fn execute_async_nests_seven_deep() {
    nested!(|template, body| template.execute_async(body); leaf a b c d e f g);
    assert_eq!(sent(g(&RetryTemplate::default())), Ok(7));
}

#[test]
fn a_call_with_options_nests_five_deep() {
    nested!(|template, body| template.call().execute_async(|_| body()); leaf a b c d e);
    assert_eq!(sent(e(&RetryTemplate::default())), Ok(5));
}
