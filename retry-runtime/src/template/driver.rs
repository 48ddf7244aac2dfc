//! The loop behind a template's call that does not hedge, unless it is a plain `execute`. The attribute expands to the same steps.

use super::hooks::{ContextOf, Hooks};
use crate::{
    call::{Call, HookedReport, Next, Report, needs::Needs, options::Plan},
    error::RetryError,
    matching::Covers,
};

/// Runs `operation` until `call` ends. A sync call runs this through `poll_once`.
#[inline]
pub(super) async fn drive<'a, P, N, T, E, H, Body, const BLOCKING: bool>(
    call: &mut Call<'a, P, N, T, E, BLOCKING>,
    mut hooks: H,
    mut operation: impl FnMut(ContextOf<H, T, E>) -> Body,
) -> Result<T, E>
where
    P: Plan<'a, T, Kind: Covers<E>>,
    N: Needs,
    H: Hooks<T, E>,
    Body: Future<Output = Result<T, E>>,
{
    if BLOCKING {
        call.pass_hedge_by("it is sync");
    }
    loop {
        let wait = 'attempt: {
            let retry = {
                let mut attempt = match call.next() {
                    Next::Attempt(attempt) => attempt,
                    Next::Wait(wait) => break 'attempt wait,
                    Next::Done(result) => return result,
                    Next::Refused(error) => return Err(convert(call, &hooks, error)),
                };
                let context = call.context_if(H::WantsContext::default());
                let outcome = {
                    // A sync operation does all its work here, and an async one may do some.
                    let body = attempt.run_guarded(|| operation(context.clone()));
                    let running = attempt.run_with_deadline(body);
                    running.await.unwrap_or_else(|timed_out| Err(convert(call, &hooks, timed_out)))
                };
                let assessment = hooks.assess(&attempt, &context, &outcome);
                match call.report_before_hook(attempt, assessment, outcome, hooks.has_before_retry()) {
                    HookedReport::Hook(retry) => retry,
                    HookedReport::Wait(wait) => break 'attempt wait,
                    HookedReport::Done(result) => return result,
                }
            };
            let hook = hooks.start_before_retry(retry.error()).unwrap_or_else(|| call.start_template_hook(&retry));
            let hook = if BLOCKING { hook.finish_now() } else { hook.finish().await };
            match call.resume(retry, hook) {
                Report::Wait(wait) => wait,
                Report::Done(result) => return result,
            }
        };
        call.wait(wait).await;
    }
}

pub(super) fn convert<'a, P: Plan<'a, T, Kind: Covers<E>>, T, E, const BLOCKING: bool>(
    call: &Call<'a, P, impl Needs, T, E, BLOCKING>,
    hooks: &impl Hooks<T, E>,
    error: RetryError,
) -> E {
    hooks.map_error(error).or_else(|error| call.map_error(error)).unwrap_or_else(missing_map_error)
}

/// The conversion for a `RetryError` that no `map_error` has taken, which the builder makes impossible.
#[allow(clippy::needless_pass_by_value, clippy::must_use_candidate, reason = "it has the signature of a conversion")]
pub fn missing_map_error<E>(_: RetryError) -> E {
    unreachable!("a template that can make an error is only built with `map_error`")
}
