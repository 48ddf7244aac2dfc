//! A hedged call whose first attempt succeeds: at once, or after it has had to wait, which starts a timer.

use std::{hint::black_box, pin::pin, sync::LazyLock, task::Poll, time::Duration};

use retry_runtime::{Hedge, RetryTemplate, retryable};
use tower::{Service, ServiceExt, service_fn};

use crate::{Answer, comparison::Contender, runtime};

/// It is long enough that no hedge starts, under callgrind too.
const PERIOD: Duration = Duration::from_mins(1);

/// With `waits`, it is not ready at its first poll, as no call over a network is.
async fn fetch(waits: bool) -> Answer {
    let mut is_ready = !black_box(waits);
    std::future::poll_fn(|cx| {
        if std::mem::replace(&mut is_ready, true) {
            return Poll::Ready(Ok(1));
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}

#[retryable(hedge(after = "1m"))]
async fn after_a_minute(waits: bool) -> Answer {
    fetch(waits).await
}

#[retryable(hedge())]
async fn learning(waits: bool) -> Answer {
    fetch(waits).await
}

static TEMPLATE: LazyLock<RetryTemplate> =
    LazyLock::new(|| RetryTemplate::builder().hedge(Hedge::new()).build().unwrap());

static TIMED_TEMPLATE: LazyLock<RetryTemplate> =
    LazyLock::new(|| RetryTemplate::builder().hedge(Hedge::new()).timeout(PERIOD).build().unwrap());

#[derive(Clone)]
struct Always;

impl tower::hedge::Policy<bool> for Always {
    fn clone_request(&self, waits: &bool) -> Option<bool> {
        Some(*waits)
    }

    fn can_retry(&self, _: &bool) -> bool {
        true
    }
}

fn repeat<F: Future<Output = Answer>>(calls: u32, call: impl Fn() -> F) {
    runtime().block_on(async {
        for _ in 0..calls {
            assert!(black_box(pin!(call())).await.is_ok());
        }
    });
}

/// It starts with latencies to go by, as it has once it has run for a period. Its cost grows with them, by 3
/// instructions for each millisecond.
fn through_tower(calls: u32, waits: bool) {
    runtime().block_on(async {
        let latencies_in_millis = [50; 100];
        let mut hedged = tower::hedge::Hedge::new_with_mock_latencies(
            service_fn(fetch),
            Always,
            20,
            0.95,
            PERIOD,
            &latencies_in_millis,
        );
        for _ in 0..calls {
            assert!(black_box(pin!(hedged.ready().await.unwrap().call(waits))).await.is_ok());
        }
    });
}

fn contenders<const WAITS: bool>(case: &'static str) -> [Contender; 6] {
    let contender = |name, run| Contender { case, name, run, future_bytes: None };
    [
        contender("no hedging", |calls| repeat(calls, || fetch(WAITS))),
        contender("`hedge(after = ..)`", |calls| repeat(calls, || after_a_minute(WAITS))),
        contender("`hedge()`", |calls| repeat(calls, || learning(WAITS))),
        contender("template", |calls| repeat(calls, || TEMPLATE.execute_async(|| fetch(WAITS)))),
        contender("template with `timeout`", |calls| repeat(calls, || TIMED_TEMPLATE.execute_async(|| fetch(WAITS)))),
        contender("tower's hedge", |calls| through_tower(calls, WAITS)),
    ]
}

pub(crate) fn all() -> impl Iterator<Item = Contender> {
    contenders::<false>("hedged, succeeds at once").into_iter().chain(contenders::<true>("hedged, waits and succeeds"))
}
