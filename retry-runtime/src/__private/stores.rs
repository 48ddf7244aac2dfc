//! Finding the store in the attribute's `store = ..`, which may be of either kind, behind references and `LazyLock`s.
//!
//! As in `specialization.rs`, a method call goes down a chain of types until one has the method. Here the chain is: the
//! type as the kind that the function prefers, then as the other kind, then the same for what it dereferences to.

use std::{marker::PhantomData, ops::Deref};

use crate::idempotency::{AsyncIdempotencyStore, IdempotencyBuilder, IdempotencyStore, StoreHandle};

pub fn with_store(builder: IdempotencyBuilder, store: StoreHandle) -> IdempotencyBuilder {
    builder.store_handle(store)
}

/// Starts the search for a sync function. It prefers a blocking driver, since it may have no runtime.
pub fn blocking_store_in<S: ?Sized>(_: &S) -> StoreSearch<Blocking, Async, S> {
    StoreSearch(PhantomData)
}

pub fn async_store_in<S: ?Sized>(_: &S) -> StoreSearch<Async, Blocking, S> {
    StoreSearch(PhantomData)
}

pub struct Blocking;
pub struct Async;

/// A kind of store that `S` is.
pub trait KindOf<S> {
    fn handle(store: &S) -> StoreHandle;
}

impl<S: IdempotencyStore + Clone> KindOf<S> for Blocking {
    fn handle(store: &S) -> StoreHandle {
        StoreHandle::of_blocking(store.clone(), Some(store))
    }
}

impl<S: AsyncIdempotencyStore + Clone> KindOf<S> for Async {
    fn handle(store: &S) -> StoreHandle {
        StoreHandle::of_async(store.clone(), Some(store))
    }
}

/// Tries `S` as the kind `Preferred`.
pub struct StoreSearch<Preferred, Other, S: ?Sized>(PhantomData<(Preferred, Other, S)>);

/// Tries `S` as the kind `Other`.
pub struct SecondChoice<Preferred, Other, S: ?Sized>(PhantomData<StoreSearch<Preferred, Other, S>>);

impl<Preferred: KindOf<S>, Other, S> StoreSearch<Preferred, Other, S> {
    pub fn share_idempotency_store(&self, store: &S) -> StoreHandle {
        Preferred::handle(store)
    }
}

impl<Preferred, Other: KindOf<S>, S> SecondChoice<Preferred, Other, S> {
    pub fn share_idempotency_store(&self, store: &S) -> StoreHandle {
        Other::handle(store)
    }
}

impl<Preferred, Other, S: ?Sized> Deref for StoreSearch<Preferred, Other, S> {
    type Target = SecondChoice<Preferred, Other, S>;

    fn deref(&self) -> &Self::Target {
        &SecondChoice(PhantomData)
    }
}

impl<Preferred, Other, S: Deref + ?Sized> Deref for SecondChoice<Preferred, Other, S> {
    type Target = StoreSearch<Preferred, Other, S::Target>;

    fn deref(&self) -> &Self::Target {
        &StoreSearch(PhantomData)
    }
}
