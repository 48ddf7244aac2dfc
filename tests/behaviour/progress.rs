//! `ctx.progressed()`.

use std::{thread, time::Duration};

use retry_runtime::{Backoff, Jitter, RetryContext, RetryError, RetryTemplate, policy::Simple, retryable, retrying};

use crate::support::{Fault, ms, secs, timed};

/// Always fails with its number, and gets somewhere in the attempts that are listed.
fn download(ctx: &RetryContext, progress: &[u32]) -> Result<(), u32> {
    if progress.contains(&ctx.attempt()) {
        ctx.progressed();
    }
    Err(ctx.attempt())
}

#[retryable(context = ctx, backoff(delay = 100, multiplier = 2))]
fn sync(progress: &[u32]) -> Result<(), u32> {
    download(ctx, progress)
}

#[retryable(context = ctx, backoff(delay = 100, multiplier = 2))]
async fn asynchronous(progress: &[u32]) -> Result<(), u32> {
    download(ctx, progress)
}

#[test]
fn an_attempt_with_progress_counts_as_the_first() {
    let builder = || RetryTemplate::builder().backoff(Backoff::exponential());
    let (template, with_policy) = (builder().build().unwrap(), builder().policy(Simple::new(3)).build().unwrap());
    let cases: [(&[u32], _, &[u64]); 4] = [
        (&[], 3, &[100, 200]),
        (&[1], 3, &[100, 200]),
        (&[3], 5, &[100, 200, 100, 200]),
        (&[2, 3, 5], 7, &[100, 100, 100, 200, 100, 200]),
    ];
    for (progress, last, waits) in cases {
        let runs = [
            timed(|| sync(progress)),
            #[cfg(not(default_build))]
            timed(|| smol::block_on(asynchronous(progress))),
            timed(|| retrying!(template = template, |ctx| download(ctx, progress))),
            timed(|| template.call().execute(|ctx| download(&ctx, progress))),
            timed(|| with_policy.call().execute(|ctx| download(&ctx, progress))),
            #[cfg(not(default_build))]
            timed(|| smol::block_on(template.call().execute_async(|ctx| async move { download(&ctx, progress) }))),
        ];
        assert_eq!(
            runs.to_vec(),
            vec![(Err(last), waits.iter().copied().map(ms).collect()); runs.len()],
            "{progress:?}"
        );
    }
}

#[test]
fn the_timeout_still_holds() {
    let (result, waits) = timed(|| retrying!(timeout = "5500ms", |ctx| download(ctx, &[ctx.attempt()])));
    assert_eq!((result, waits), (Err(6), vec![secs(1); 5]));
}

#[test]
#[cfg_attr(default_build, ignore = "only `test-util` seeds the random waits")]
fn a_backoff_with_a_memory_starts_again_too() {
    let decorrelated = Backoff::fixed().jitter(Jitter::Decorrelated).max_delay(Duration::MAX);
    let (_, waits) = timed(|| retrying!(max_attempts = 30, backoff = decorrelated, |ctx| download(ctx, &[25])));
    assert!(waits[23] > secs(3) && waits[24] <= secs(3), "{waits:?}");
}

#[test]
fn a_clone_on_another_thread_speaks_for_its_own_attempt_only() {
    let mut first = None;
    let (result, _) = timed(|| {
        retrying!(|ctx| {
            let reporter =
                if ctx.attempt() == 2 { ctx.clone() } else { first.get_or_insert_with(|| ctx.clone()).clone() };
            thread::spawn(move || reporter.progressed()).join().unwrap();
            Err::<(), _>(ctx.attempt())
        })
    });
    assert_eq!(result, Err(4));
}

#[test]
fn it_holds_across_stateful_calls() {
    #[retryable(stateful(key = 1), max_attempts = 2, context = ctx)]
    fn consume() -> Result<(), Fault> {
        download(ctx, &[2]).map_err(|_| Fault::Busy)
    }
    let errors = timed(|| [(); 4].map(|()| consume().unwrap_err())).0;
    assert!(
        matches!(
            errors,
            [Fault::Busy, Fault::Busy, Fault::Busy, Fault::Retry(RetryError::Exhausted { attempts: 3, .. })]
        ),
        "{errors:?}"
    );
}
