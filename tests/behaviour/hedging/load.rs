//! Many calls: the learned delay, and the cap on the extra load.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use retry_runtime::{Hedge, RetryTemplate, retryable};
use tokio::{task::JoinSet, time::sleep};

use super::{OK, Scripted, duration_of};
use crate::support::{Fault, ms, secs};

/// 1% of its attempts take 1,800 ms and the rest 5 to 35 ms, times the `slowdown`.
struct LongTail {
    slowdown: u32,
    draws: Mutex<(StdRng, usize)>,
}

impl LongTail {
    fn new(seed: u64, slowdown: u32) -> Arc<Self> {
        Arc::new(Self { slowdown, draws: Mutex::new((StdRng::seed_from_u64(seed), 0)) })
    }

    fn call(&self) -> impl Future<Output = Result<(), Fault>> + use<> {
        let (rng, attempts) = &mut *self.draws.lock().unwrap();
        *attempts += 1;
        let latency = ms(if rng.random_bool(0.01) { 1800 } else { rng.random_range(5..=35) }) * self.slowdown;
        async move {
            sleep(latency).await;
            Ok(())
        }
    }

    fn attempts(&self) -> usize {
        self.draws.lock().unwrap().1
    }
}

fn hedging(hedge: Hedge) -> RetryTemplate {
    RetryTemplate::builder().hedge(hedge).build().unwrap()
}

/// Starts a call after each `gap`, and gives their durations, sorted.
async fn run(template: &RetryTemplate, service: &Arc<LongTail>, calls: usize, gap: Duration) -> Vec<Duration> {
    let mut tasks = JoinSet::new();
    for _ in 0..calls {
        let (template, service) = (template.clone(), Arc::clone(service));
        tasks.spawn(async move { duration_of(template.execute_async(|| service.call())).await });
        if !gap.is_zero() {
            sleep(gap).await;
        }
    }
    let mut durations = tasks.join_all().await;
    durations.sort();
    durations
}

fn p999(sorted: &[Duration]) -> Duration {
    sorted[sorted.len() * 999 / 1000]
}

/// When a call that hangs gets its hedge.
async fn delay_of(template: &RetryTemplate) -> u64 {
    let service = Scripted::new([(1_000_000, OK), (1, OK)]);
    template.execute_async(|| service.call()).await.unwrap();
    service.times().0[1]
}

#[tokio::test(start_paused = true)]
async fn the_defaults_cut_the_tail_of_calls_made_one_by_one() {
    #[retryable(hedge())]
    async fn fetch(service: &LongTail) -> Result<(), Fault> {
        service.call().await
    }
    let (service, mut durations) = (LongTail::new(0, 1), Vec::new());
    for _ in 0..10_000 {
        durations.push(duration_of(fetch(&service)).await);
    }
    durations.sort();
    assert!(p999(&durations) < ms(90), "{:?}", p999(&durations));
    assert!((10_100..=10_500).contains(&service.attempts()), "{}", service.attempts());
}

#[tokio::test(start_paused = true)]
async fn the_defaults_cut_the_tail_at_any_rate() {
    for (seed, gap) in [(1, ms(1)), (2, ms(10)), (3, secs(60))] {
        let service = LongTail::new(seed, 1);
        let durations = run(&hedging(Hedge::new()), &service, 10_000, gap).await;
        assert!(p999(&durations) < ms(90), "{gap:?}: {:?}", p999(&durations));
        assert!(service.attempts() <= 10_500, "{gap:?}: {}", service.attempts());
    }
}

#[tokio::test(start_paused = true)]
async fn the_slow_calls_of_a_burst_spend_what_all_of_it_has_earned() {
    let service = LongTail::new(4, 1);
    let durations = run(&hedging(Hedge::new().after(ms(40))), &service, 10_000, Duration::ZERO).await;
    assert!(p999(&durations) < ms(90), "{:?}", p999(&durations));
}

#[tokio::test(start_paused = true)]
async fn when_all_turns_slower_the_load_stays_within_the_cap_and_the_delay_follows() {
    let template = hedging(Hedge::new());
    run(&template, &LongTail::new(5, 1), 3000, ms(10)).await;
    assert!((33..=35).contains(&delay_of(&template).await));

    let slow = LongTail::new(6, 10);
    for calls in (1..=6).map(|step| step * 500) {
        run(&template, &slow, 500, ms(10)).await;
        assert!(slow.attempts() <= calls + calls / 20 + 10, "{} for {calls}", slow.attempts());
    }
    assert!((330..=350).contains(&delay_of(&template).await));
    assert!(p999(&run(&template, &slow, 5000, ms(10)).await) < ms(900));

    run(&template, &LongTail::new(7, 1), 1500, ms(10)).await;
    assert!((33..=35).contains(&delay_of(&template).await));
}

#[tokio::test(start_paused = true)]
async fn a_healthy_day_saves_up_no_more_than_the_reserve() {
    let template = hedging(Hedge::new().after(secs(2)));
    run(&template, &LongTail::new(8, 1), 5000, ms(10)).await;
    sleep(secs(10)).await;

    let slow = LongTail::new(9, 1000);
    run(&template, &slow, 1000, Duration::ZERO).await;
    assert_eq!(slow.attempts(), 1000 + 50 + 10);
}

#[tokio::test(start_paused = true)]
async fn without_a_share_there_is_only_the_reserve() {
    let service = LongTail::new(10, 1);
    run(&hedging(Hedge::new().after(ms(1)).extra_load(0.0)), &service, 100, secs(1)).await;
    assert_eq!(service.attempts(), 110);
}

#[tokio::test(start_paused = true)]
async fn attempts_that_lose_keep_the_delay_from_sinking() {
    // Every fifth call is slow and loses to its hedge. Without those, the delay would be learned from the others alone.
    let template = hedging(Hedge::new().extra_load(0.2));
    for call in 0..1000 {
        let service = Scripted::new([(if call % 5 == 0 { 200 } else { 10 }, OK), (10, OK)]);
        template.execute_async(|| service.call()).await.unwrap();
    }
    let delay = delay_of(&template).await;
    assert!((20..=200).contains(&delay), "{delay}");
}

#[tokio::test(start_paused = true)]
async fn there_is_no_hedge_until_twenty_attempts_have_been_timed() {
    let template = hedging(Hedge::new());
    let winner = async |millis| {
        let service = Scripted::new([(millis, OK), (1, OK)]);
        template.execute_async(|| service.call()).await.unwrap()
    };
    for _ in 0..19 {
        assert_eq!(winner(10).await, 1);
    }
    assert_eq!([winner(50).await, winner(50).await, winner(100).await], [1, 1, 2]);
}

#[tokio::test(start_paused = true)]
async fn the_delay_is_a_latency_of_exactly_the_rank_that_the_cap_asks_for() {
    // This cap asks for 3 in 16 of the latest 213 to be slower, and has the delay worked out again within 7 calls.
    let template = hedging(Hedge::new().extra_load(0.25));
    let exceeded_by_the_share = |latencies: &[u64]| {
        let mut recent = latencies[latencies.len().saturating_sub(213)..].to_vec();
        recent.sort_unstable();
        recent[recent.len() - 1 - recent.len() * 3 / 16]
    };
    let (mut rng, mut latencies, mut hedges) = (StdRng::seed_from_u64(11), Vec::new(), 0);
    // The latencies rise, fall, and are often or always the same.
    for range in [1..1000, 5000..9000, 1..4, 50..51, 1..100_000, 1..300] {
        for _ in 0..400 {
            let latency = rng.random_range(range.clone());
            let service = Scripted::new([(latency, OK), (1_000_000, OK)]);
            template.execute_async(|| service.call()).await.unwrap();
            if let Some(&delay) = service.times().0.get(1) {
                let lately = (0..7).map(|lag| exceeded_by_the_share(&latencies[..latencies.len() - lag]));
                let lately: Vec<_> = lately.collect();
                assert!(lately.contains(&delay), "after {} calls: {delay} is none of {lately:?}", latencies.len());
                hedges += 1;
            }
            latencies.push(latency);
        }
    }
    assert!(hedges > 200, "{hedges}");
}

#[tokio::test(start_paused = true)]
async fn a_delay_past_the_end_of_time_starts_no_hedge() {
    for after in [Duration::MAX, secs(u64::MAX / 2), secs(99 * 365 * 24 * 3600)] {
        let service = Scripted::new([(1000, OK)]);
        assert_eq!(hedging(Hedge::new().after(after)).execute_async(|| service.call()).await, Ok(1));
    }
}
