//! Waits, for any settings.

use std::time::Duration;

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use retry_runtime::{BackOffPolicy, BackOffStep, Backoff, Jitter, retryable, test_util::VirtualClock};

use crate::support::{ms, secs, timed};

/// Any duration, with each order of magnitude as likely as the next.
fn any_duration(rng: &mut StdRng) -> Duration {
    match rng.random_range(0..20) {
        0 => Duration::ZERO,
        1 => Duration::MAX,
        2 => secs(rng.random()),
        _ => Duration::from_nanos(rng.random::<u64>() >> rng.random_range(0..64)),
    }
}

fn any_number(rng: &mut StdRng) -> f64 {
    let edges =
        [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, f64::MAX, f64::MIN_POSITIVE, -1.0, 0.0, 1.0, 1.0 + f64::EPSILON];
    if rng.random_bool(0.3) { *edges.choose(rng).unwrap() } else { rng.random_range(0.0..4.0) }
}

fn any_step(rng: &mut StdRng) -> BackOffStep {
    BackOffStep::new(rng.random::<u32>() >> rng.random_range(0..32), rng.random_bool(0.5).then(|| any_duration(rng)))
}

fn draws(backoff: Backoff, step: BackOffStep, count: usize) -> (Duration, Duration) {
    let waits: Vec<_> = VirtualClock::with_seed(1).run(|| (0..count).map(|_| backoff.wait(step)).collect());
    (*waits.iter().min().unwrap(), *waits.iter().max().unwrap())
}

#[test]
fn no_settings_panic_pass_the_cap_or_collapse_to_zero() {
    let rng = &mut StdRng::seed_from_u64(1);
    for _ in 0..50_000 {
        let (delay, max_delay, multiplier) =
            (any_duration(rng), rng.random_bool(0.7).then(|| any_duration(rng)), any_number(rng));
        let jitter = *[
            None,
            None,
            Some(Jitter::Full),
            Some(Jitter::Equal),
            Some(Jitter::Decorrelated),
            Some(Jitter::Fraction(any_number(rng))),
        ]
        .choose(rng)
        .unwrap();
        let backoff = Backoff::fixed().delay(delay).multiplier(multiplier).random(rng.random());
        let backoff = jitter.into_iter().fold(max_delay.into_iter().fold(backoff, Backoff::max_delay), Backoff::jitter);
        let step = any_step(rng);
        let (least, most) = draws(backoff, step, 2);
        let default_cap =
            if multiplier > 0.0 || jitter == Some(Jitter::Decorrelated) { secs(30).max(delay) } else { Duration::MAX };
        assert!(
            most <= max_delay.filter(|cap| !cap.is_zero()).unwrap_or(default_cap),
            "{backoff:?} {step:?}: {most:?}"
        );
        assert!(!least.is_zero() || delay.is_zero(), "{backoff:?} {step:?}");
    }
}

#[test]
#[cfg_attr(default_build, ignore = "only `test-util` seeds the random waits")]
fn random_waits_stay_spread_at_the_cap() {
    let rng = &mut StdRng::seed_from_u64(2);
    for _ in 0..300 {
        let (delay, multiplier) = (ms(rng.random_range(1..5000)), rng.random_range(1.5..10.0));
        let cap = delay * rng.random_range(2..1000);
        let growing = Backoff::fixed().delay(delay).max_delay(cap).multiplier(multiplier);
        let decorrelated = Backoff::fixed().delay(delay).max_delay(cap).jitter(Jitter::Decorrelated);
        for backoff in [
            growing.random(true),
            growing.jitter(Jitter::Full),
            growing.jitter(Jitter::Equal),
            growing.jitter(Jitter::Fraction(0.2)),
            decorrelated,
        ] {
            backoff.validate().unwrap();
            let (least, most) = draws(backoff, BackOffStep::new(rng.random_range(30..=u32::MAX), Some(cap)), 100);
            assert!(
                most <= cap && most > cap.mul_f64(0.9) && least < cap.mul_f64(0.75),
                "{backoff:?}: {least:?} to {most:?}"
            );
        }
    }
}

#[test]
fn each_range() {
    let second = Backoff::fixed();
    let doubling = second.multiplier(2.0).max_delay(secs(10));
    let ranges = [
        (second.jitter(Jitter::Full), 9, (0, 1000)),
        (second.jitter(Jitter::Equal), 9, (500, 1000)),
        (second.jitter(Jitter::Fraction(0.5)), 9, (500, 1500)),
        (second.jitter(Jitter::Fraction(0.0)), 9, (1000, 1000)),
        (second.jitter(Jitter::Fraction(0.5)).max_delay(secs(60)), 9, (500, 1500)),
        (second.jitter(Jitter::Fraction(0.5)).max_delay(ms(1200)), 9, (400, 1200)),
        (second.delay(secs(50)).jitter(Jitter::Fraction(0.1)), 9, (45_000, 55_000)),
        (second.max_delay(secs(3)), 9, (1000, 3000)),
        (doubling.jitter(Jitter::Full), 3, (0, 4000)),
        (doubling.jitter(Jitter::Equal), 9, (5000, 10_000)),
        (doubling.random(true), 3, (4000, 8000)),
        (doubling.random(true), 4, (5000, 10_000)),
        (doubling.random(true).max_delay(ms(1500)), 4, (1000, 1500)),
        (second.jitter(Jitter::Decorrelated), 9, (1000, 6000)),
        (second.jitter(Jitter::Decorrelated).max_delay(secs(5)), 9, (1000, 5000)),
    ];
    for (backoff, number, (low, high)) in ranges {
        let (least, most) = draws(backoff, BackOffStep::new(number, Some(secs(2))), 2000);
        let slack = ms(high - low) / 100;
        assert!(
            (ms(low)..=ms(low) + slack).contains(&least) && (ms(high).saturating_sub(slack)..=ms(high)).contains(&most),
            "{backoff:?}: {least:?} to {most:?}"
        );
    }
}

#[test]
#[cfg_attr(default_build, ignore = "only `test-util` seeds the random waits")]
fn decorrelated_waits_follow_the_one_before() {
    #[retryable(max_attempts = 200, backoff(delay = 100, max_delay = "1m", jitter = decorrelated))]
    fn fail() -> Result<(), ()> {
        Err(())
    }
    let waits = timed(fail).1;
    assert!(waits[0] <= ms(300) && waits.iter().any(|wait| *wait > secs(10)));
    assert!(waits.windows(2).all(|pair| (ms(100)..=pair[0] * 3).contains(&pair[1])));
}

#[test]
fn real_randomness_differs_between_calls() {
    let backoff = Backoff::uniform();
    let waits: std::collections::HashSet<_> = (0..100).map(|_| backoff.wait(BackOffStep::new(1, None))).collect();
    assert!(waits.len() > 90);
}

#[test]
fn durations_as_numbers_strings_and_expressions() {
    const STEP: Duration = Duration::from_micros(1500);
    macro_rules! wait_for {
        ($delay:expr) => {{
            #[retryable(max_attempts = 2, backoff(delay = $delay))]
            fn fail() -> Result<(), ()> {
                Err(())
            }
            timed(fail).1[0]
        }};
    }
    assert_eq!(
        [
            wait_for!(1_500),
            wait_for!("1.5s"),
            wait_for!("1m 30s"),
            wait_for!("250"),
            wait_for!(STEP),
            wait_for!(2 * 8_usize)
        ],
        [ms(1500), ms(1500), secs(90), ms(250), STEP, ms(16)]
    );
}

#[test]
#[cfg_attr(default_build, ignore = "only `test-util` records a wait of zero")]
fn a_wrong_expression_is_moved_to_the_nearest_safe_value() {
    #[retryable(max_attempts = attempts, backoff(delay = delay, max_delay = max_delay, multiplier = multiplier))]
    fn fail(attempts: i64, delay: i64, max_delay: i64, multiplier: f64) -> Result<(), ()> {
        Err(())
    }
    let waits = |attempts, delay, max_delay, multiplier| timed(|| fail(attempts, delay, max_delay, multiplier)).1;
    assert_eq!([waits(0, 100, 0, 0.0), waits(-3, 100, 0, 0.0)], [[]; 2]);
    assert_eq!(waits(3, 100, 0, 2.0), [ms(100), ms(200)]);
    assert_eq!(waits(3, 100, 40, 2.0), [ms(40), ms(40)]);
    assert_eq!(waits(3, 100, 40, 0.0), [ms(40), ms(40)]);
    assert_eq!(waits(3, 100, 900, 0.5), [ms(100), ms(100)]);
    assert_eq!(waits(3, 60_000, 0, 2.0), [secs(60), secs(60)]);
    assert_eq!(waits(3, -100, 0, f64::NAN), [ms(0), ms(0)]);
    assert_eq!(waits(3, 0, 0, 2.0), [ms(1), ms(2)]);
    assert_eq!(waits(3, 100, 0, f64::INFINITY), [ms(100), secs(30)]);
}

#[test]
fn expressions_are_read_once_on_entry() {
    struct Client {
        attempts: u32,
        calls: u32,
    }
    impl Client {
        #[retryable(max_attempts = self.attempts, backoff(delay = u64::from(self.attempts), jitter = Jitter::Fraction(0.0)))]
        fn fail(&mut self) -> Result<(), ()> {
            self.attempts = 100;
            self.calls += 1;
            Err(())
        }
    }
    let mut client = Client { attempts: 3, calls: 0 };
    assert_eq!((timed(|| client.fail()).1, client.calls), (vec![ms(3); 2], 3));
}

#[test]
fn reset_after_starts_again_after_a_long_attempt() {
    #[retryable(max_attempts = 4, context = ctx, backoff(delay = "1s", multiplier = 2, reset_after = "1m"))]
    fn connect(clock: &VirtualClock) -> Result<(), ()> {
        clock.advance(secs([0, 0, 59, 60, 0, 0, 0][ctx.attempt() as usize - 1]));
        Err(())
    }
    let clock = VirtualClock::new();
    assert_eq!((clock.run(|| connect(&clock)), clock.waits()), (Err(()), [1, 2, 4, 1, 2, 4].map(secs).to_vec()));
}

#[test]
fn unlimited_attempts_go_on() {
    #[retryable(max_attempts = unlimited, backoff(delay = "1s", multiplier = 10))]
    fn count(calls: &mut u32) -> Result<u32, ()> {
        *calls += 1;
        if *calls < 1000 { Err(()) } else { Ok(*calls) }
    }
    let (result, waits) = timed(|| count(&mut 0));
    assert_eq!((result, waits.len(), waits[998]), (Ok(1000), 999, secs(30)));
}
