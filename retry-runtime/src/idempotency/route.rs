//! How the runtime reaches a store.

use std::sync::Arc;

use super::dispatch::{self, Dispatcher, OpenLink, StoreIdentity};
use crate::error::StoreError;

/// What a hidden method of each store trait answers. Only our own stores override that.
pub struct Route(pub(super) Way);

pub(super) enum Way {
    /// The store answers at once, on the caller's thread.
    InProcess,
    /// The store has a dispatcher of its own.
    #[cfg_attr(not(feature = "redis"), allow(dead_code))]
    Linked(Arc<dyn OpenLink>),
    /// It is a user's store, whose dispatcher is in the registry.
    Registered(StoreIdentity),
}

impl Route {
    pub(super) fn of_users_store<S: ?Sized + 'static>() -> Self {
        Self(Way::Registered(StoreIdentity::of::<S>()))
    }

    /// The route to the same store, now that it is known to be in `arc`.
    pub(super) fn inside<S: ?Sized>(self, arc: &Arc<S>) -> Self {
        match self.0 {
            Way::Registered(identity) => Self(Way::Registered(identity.inside(arc))),
            other => Self(other),
        }
    }

    /// Waits for the store's pending saves and releases.
    pub(super) async fn flush(self) -> Result<(), StoreError> {
        match self.0 {
            Way::InProcess => Ok(()),
            Way::Linked(store) => Dispatcher::flush(&[store.open().dispatcher()]).await,
            Way::Registered(identity) => dispatch::flush(identity).await,
        }
    }
}
