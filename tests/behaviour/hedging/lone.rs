//! A template that only hedges starts its calls in a shorter way, which must not change their results or times.

use rand::{RngExt, SeedableRng, rngs::StdRng};
use retry_runtime::{Backoff, Hedge, RetryBudget, RetryTemplate};
use tokio::time::timeout;

use super::{BUSY, DENIED, OK, Scripted};
use crate::support::{Fault, ms};

/// A call's result unless it was cancelled, when its attempts began, and when it ended.
type Ending = (Option<Result<usize, Fault>>, (Vec<u64>, u64));

/// 200 calls through one template. `call()` always takes the long way.
async fn endings(seed: u64, takes_long_way: bool) -> Vec<Ending> {
    let mut random = StdRng::seed_from_u64(seed);
    let hedge = Hedge::new().max(random.random_range(2..5)).extra_load(0.3);
    let hedge = [hedge, hedge.after(ms(0)), hedge.after(ms(20))][random.random_range(0..3)];
    let budget = RetryBudget::builder().share(random.random_range(0.2..1.0)).floor_per_second(0).build().unwrap();
    let builder = RetryTemplate::builder_for::<Fault>().hedge(hedge).budget(budget).when(|fault| *fault == Fault::Busy);
    let builder = builder.max_attempts(random.random_range(1..6)).backoff(Backoff::fixed().delay(ms(7)));
    let template = builder.build().unwrap();
    let mut endings = Vec::new();
    for _ in 0..200 {
        let mut attempt = || {
            let millis = [0, 3, 10, 20, 21, 90][random.random_range(0..6)];
            (millis, [OK, OK, OK, BUSY, BUSY, DENIED][random.random_range(0..6)].clone())
        };
        let service = Scripted::new([(); 5].map(|()| attempt()));
        let patience = ms([5, 25, 1000, 1000][random.random_range(0..4)]);
        let result = if takes_long_way {
            timeout(patience, template.call().execute_async(|_| service.call())).await
        } else {
            timeout(patience, template.execute_async(|| service.call())).await
        };
        endings.push((result.ok(), service.times()));
    }
    endings
}

#[tokio::test(start_paused = true)]
async fn its_attempts_begin_and_end_as_those_of_any_other_call() {
    let mut won_by_later_attempts = 0;
    for seed in 0..40 {
        let (short, long) = (endings(seed, false).await, endings(seed, true).await);
        won_by_later_attempts += short.iter().filter(|(result, _)| matches!(result, Some(Ok(2..)))).count();
        for (number, (short, long)) in short.into_iter().zip(long).enumerate() {
            assert_eq!(short, long, "seed {seed}, call {number}");
        }
    }
    assert!(won_by_later_attempts > 500, "{won_by_later_attempts}");
}
