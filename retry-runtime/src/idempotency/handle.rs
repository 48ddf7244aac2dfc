//! A store of any kind, as a call holds it.

use std::{fmt, ptr, sync::Arc};

use super::{
    adapter::{AsyncDriver, BlockingDriver, UsersStore},
    dispatch::OpenLink,
    route::Way,
    store::{AsyncIdempotencyStore, IdempotencyStore},
    swap::{Answer, Swap},
};
use crate::time::poll_once;

#[derive(Clone)]
pub struct StoreHandle(pub(super) Reach);

#[derive(Clone)]
pub(super) enum Reach {
    InProcess(Arc<InProcessStore>),
    Remote(Arc<dyn OpenLink>),
}

pub(super) type InProcessStore = dyn Fn(&Swap<'_>) -> Answer + Send + Sync;

impl StoreHandle {
    /// `original` is the user's value that `store` is a clone of, if it is one.
    pub(crate) fn of_blocking<S: IdempotencyStore>(store: S, original: Option<&S>) -> Self {
        Self(match store.__route().0 {
            Way::InProcess => Reach::InProcess(Arc::new(move |swap: &Swap<'_>| store.swap(swap))),
            Way::Linked(store) => Reach::Remote(store),
            Way::Registered(identity) => Reach::Remote(Arc::new(UsersStore {
                driver: BlockingDriver(store),
                identity,
                kept_at: original.map(address),
            })),
        })
    }

    /// As [`Self::of_blocking`].
    pub(crate) fn of_async<S: AsyncIdempotencyStore>(store: S, original: Option<&S>) -> Self {
        Self(match store.__async_route().0 {
            Way::InProcess => Reach::InProcess(Arc::new(move |swap: &Swap<'_>| poll_once(store.swap_async(swap)))),
            Way::Linked(store) => Reach::Remote(store),
            Way::Registered(identity) => Reach::Remote(Arc::new(UsersStore {
                driver: AsyncDriver(store),
                identity,
                kept_at: original.map(address),
            })),
        })
    }
}

fn address<S>(store: &S) -> usize {
    ptr::from_ref(store).addr()
}

impl fmt::Debug for StoreHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("dyn IdempotencyStore")
    }
}
