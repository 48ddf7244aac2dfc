//! The idempotency layer around a call's attempts.

use super::{call::Call, memory::Detailed, plan::Plan};
use crate::{
    RetryError, StopReason,
    idempotency::{Acquired, Codec, Ending, KeyedRequest, acquire},
};

impl<P: Plan, const BLOCKING: bool> Call<P, Detailed, BLOCKING> {
    /// Asks the store about the key. The answer goes to [`Self::enter`].
    pub fn acquire(
        &mut self,
        request: KeyedRequest,
    ) -> impl Future<Output = Result<Acquired, RetryError>> + Send + use<P, BLOCKING> {
        let stop = self.plan.stop().cloned();
        let context = &mut self.detail().context;
        context.idempotency_key = Some(request.key());
        acquire(request, context.clock.clone(), context.remaining(), stop)
    }

    /// The call's result, if the body is not to run.
    pub fn enter<T>(
        &mut self,
        acquired: Result<Acquired, RetryError>,
        codec: Codec<T>,
    ) -> Option<Result<T, RetryError>> {
        let replayed = match acquired {
            Ok(Acquired::Claimed(claim)) => {
                self.detail().claim = Some(claim);
                return None;
            }
            Ok(Acquired::Stored(bytes)) => (codec.decode)(&bytes).map_err(RetryError::Store),
            Err(error) => Err(error),
        };
        self.detail().reason = StopReason::Replayed;
        Some(replayed.map_err(|error| self.refuse(error)))
    }

    /// Tells the store how the attempts ended.
    pub fn leave<T, E>(
        &mut self,
        result: &Result<T, E>,
        codec: Codec<T>,
    ) -> impl Future<Output = ()> + Send + use<P, BLOCKING, T, E> {
        let detail = self.detail();
        let ending = match result {
            Ok(value) => Ending::Succeeded((codec.encode)(value)),
            Err(_) if detail.reason == StopReason::InDoubt => Ending::InDoubt,
            Err(_) => Ending::Failed,
        };
        detail.skips_recovery |= detail.has_lost_lease();
        let claim = detail.claim.take();
        async move {
            if let Some(claim) = claim {
                claim.finish(ending).await;
            }
        }
    }
}
