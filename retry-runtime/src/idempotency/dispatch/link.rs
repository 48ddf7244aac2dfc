//! What the steps of a lease need from a store that is not in this process.

use std::{pin::Pin, sync::Arc, time::Instant};

use super::{dispatcher::Dispatcher, operation::Operation};
use crate::{
    error::StoreError,
    idempotency::{page::Page, swap::Swapped},
};

pub(in crate::idempotency) type Try<'a, T = Swapped> = Pin<Box<dyn Future<Output = Result<T, StoreError>> + Send + 'a>>;

/// A store, together with its dispatcher in this process.
pub(in crate::idempotency) trait Link: Send + Sync {
    fn dispatcher(&self) -> &Dispatcher;

    /// Makes one try, in a task of the dispatcher's. It waits for its turn until `start_by`, and from then on has a
    /// time limit of its own.
    fn try_swap<'a>(&'a self, operation: &'a Arc<Operation>, start_by: Instant) -> Try<'a>;

    /// As [`Self::try_swap`], for one page of the records whose keys start with `prefix`.
    fn try_scan<'a>(&'a self, prefix: &'a str, cursor: Option<&'a str>, start_by: Instant) -> Try<'a, Page>;
}

/// A store whose link is looked up for each call, since a `fork` may have come between two.
pub(in crate::idempotency) trait OpenLink: Send + Sync {
    fn open(self: Arc<Self>) -> Arc<dyn Link>;
}
