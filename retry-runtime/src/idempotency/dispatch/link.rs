//! What the steps of a lease need from a store that is not in this process.

use std::{pin::Pin, sync::Arc, time::Instant};

use super::{dispatcher::Dispatcher, operation::Operation};
use crate::idempotency::swap::Answer;

pub(in crate::idempotency) type Try<'a> = Pin<Box<dyn Future<Output = Answer> + Send + 'a>>;

/// A store, together with its dispatcher in this process.
pub(in crate::idempotency) trait Link: Send + Sync {
    fn dispatcher(&self) -> &Dispatcher;

    /// Makes one try, in a task of the dispatcher's. It waits for its turn until `start_by`, and from then on has a
    /// time limit of its own.
    fn try_swap<'a>(&'a self, operation: &'a Arc<Operation>, start_by: Instant) -> Try<'a>;
}

/// A store whose link is looked up for each call, since a `fork` may have come between two.
pub(in crate::idempotency) trait OpenLink: Send + Sync {
    fn open(self: Arc<Self>) -> Arc<dyn Link>;
}
