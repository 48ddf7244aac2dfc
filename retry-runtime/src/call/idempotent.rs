//! Around the loop: claiming the idempotency key before it, and telling the store afterwards how it ended.

use super::protocol::Call;
use crate::{
    decision::StopReason,
    error::RetryError,
    idempotency::{Acquired, Idempotent, KeyedRequest, acquire},
};

/// Gives `None` if the call now holds its key and may run. Else the call is over, with a stored result or a refusal.
pub async fn claim<T>(call: &mut Call<'_>, idempotent: Idempotent<'_, T>) -> Option<Result<T, RetryError>> {
    // The box keeps the store's futures out of the caller's.
    let acquiring: std::pin::Pin<Box<dyn Future<Output = _> + Send>> = Box::pin(acquire_for(call, idempotent.request));
    let replayed = match acquiring.await {
        Ok(Acquired::Claimed(claim)) => {
            call.state().claim = Some(Box::new(claim));
            return None;
        }
        Ok(Acquired::Stored(result)) => (idempotent.codec.decode)(result.as_slice()).map_err(RetryError::Store),
        Err(error) => Err(error),
    };
    call.is_under_way = false;
    let state = call.state();
    state.context.stop_reason = Some(StopReason::Replayed);
    Some(replayed.map_err(|error| state.refuse(error)))
}

async fn acquire_for(call: &mut Call<'_>, request: &KeyedRequest) -> Result<Acquired, RetryError> {
    let state = call.state();
    state.check_option_conflicts()?;
    state.context.idempotency_key = state.shows_context.then(|| request.key());
    acquire(request, state.options.has_in_doubt, &state.context.clock, state.context.remaining(), state.options.stop)
        .await
}

/// Saves the result or releases the key. If this is never awaited, dropping the call does the same.
pub async fn save(call: &mut Call<'_>) {
    let state = call.state();
    state.skips_recovery |= state.has_lost_lease();
    if let Some(claim) = state.claim.take() {
        claim.finish().await;
    }
}
