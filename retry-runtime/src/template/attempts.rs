//! The template's loop. The attribute expands to the same steps.

use std::{
    fmt::Debug,
    future::poll_fn,
    task::{Context, Poll},
};

use super::{hooks::CallHooks, settings::Settings};
use crate::{
    call::{Attempt, Call, Decision, hooks::DecidedRetry},
    error::RetryError,
    matching::Covers,
};

/// An attempt that has ended, with its outcome unless it was cut off; or else the error that has refused it.
type Ended<'a, T, E> = Poll<Result<(Attempt<'a>, Result<Result<T, E>, RetryError>), RetryError>>;

/// Gives a closure the signature that [`run`] takes.
#[cfg(feature = "stream")]
pub(super) fn polled_by<'a, T, E, F: FnMut(&mut Call<'a>, &mut Context<'_>) -> Ended<'a, T, E>>(next: F) -> F {
    next
}

/// Makes attempts until `call` ends. `next` begins one, and polls it. A sync call runs this through `poll_once`.
///
/// The caller owns the user's future. rustc follows nested futures only so deep.
pub(super) async fn run<'a, T, E: Debug, Kind: Covers<E>>(
    call: &mut Call<'a>,
    template: &Settings<Kind>,
    hooks: &mut CallHooks<'_, T, E>,
    mut next: impl FnMut(&mut Call<'a>, &mut Context<'_>) -> Ended<'a, T, E>,
) -> Result<T, E> {
    call.wait_for_turn().await;
    loop {
        let (delay, kept) = 'attempt: {
            let retry = {
                let (attempt, outcome) = match poll_fn(|cx| next(call, cx)).await {
                    Ok(ended) => ended,
                    Err(refusal) => return Err(hooks.convert(template, refusal)),
                };
                let outcome = outcome.unwrap_or_else(|timed_out| Err(hooks.convert(template, timed_out)));
                let verdict = hooks.verdict(template, call, &attempt, &outcome);
                let has_hook = hooks.before_retry.is_some() || template.has_before_retry();
                match (call.finish(attempt, verdict), outcome) {
                    (Decision::Stop, outcome) => return outcome,
                    (Decision::Retry(delay), Err(error)) if has_hook && delay.leads_to_retry() => {
                        DecidedRetry::new(delay, error, template.formatter(hooks.formatter))
                    }
                    (Decision::Retry(delay), outcome) => break 'attempt (delay, call.keep(delay, outcome)),
                }
            };
            let hook = match &mut hooks.before_retry {
                Some(own) => own(retry.error()),
                None => template.start_before_retry(retry.error()),
            };
            let hook = if call.is_blocking() { hook.finish_now() } else { hook.finish().await };
            let (delay, error) = retry.resume(call, hook)?;
            (delay, call.keep(delay, Err(error)))
        };
        call.wait(delay).await;
        if let Some(outcome) = call.ends_with(kept) {
            return outcome;
        }
    }
}
