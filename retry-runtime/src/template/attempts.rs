//! The template's loop. The attribute expands to the same steps.

use std::{fmt::Debug, future::poll_fn, pin::Pin};

use super::{hooks::CallHooks, settings::Settings};
use crate::{
    call::{Attempt, Call, Decision, Round, hooks::DecidedRetry},
    matching::Covers,
};

/// Makes attempts until `call` ends. `start` makes the future of each. A sync call runs this through `poll_once`.
///
/// The caller owns the `round`, which has the user's future in it. rustc follows nested futures only so deep.
pub(super) async fn run<'a, T, E: Debug, Kind: Covers<E>, Body: Future<Output = Result<T, E>>>(
    call: &mut Call<'a>,
    mut round: Pin<&mut Round<'a, Body>>,
    template: &Settings<Kind>,
    hooks: &mut CallHooks<'_, T, E>,
    mut start: impl FnMut(&mut Call<'a>, &mut Attempt<'a>) -> Body,
) -> Result<T, E> {
    call.wait_for_turn().await;
    loop {
        let (delay, kept) = 'attempt: {
            let retry = {
                let (attempt, outcome) = match poll_fn(|cx| round.as_mut().poll_next(call, &mut start, cx)).await {
                    Ok(ended) => ended,
                    Err(refusal) => return Err(hooks.convert(template, refusal)),
                };
                let outcome = outcome.unwrap_or_else(|timed_out| Err(hooks.convert(template, timed_out)));
                let verdict = hooks.verdict(template, call, &attempt, &outcome);
                let has_hook = hooks.before_retry.is_some() || template.has_before_retry();
                match (call.finish(attempt, verdict), outcome) {
                    (Decision::Stop, outcome) => return outcome,
                    (Decision::Retry(delay), Err(error)) if has_hook && delay.leads_to_retry() => {
                        DecidedRetry::new(delay, error, template.formatter())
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
