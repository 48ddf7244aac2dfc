//! Finding the store in the attribute's `store = ..`, which may be of either kind, behind references and `LazyLock`s.
//!
//! As in `specialization.rs`, a method call goes down a chain of types until one has the method. Here the chain is: the
//! type as the kind that the function prefers, then as the other kind, then the same for what it dereferences to.
//! At its end is a method that can never be called, whose bound words the error.

use std::{marker::PhantomData, ops::Deref};

use crate::idempotency::{
    AsyncIdempotencyStore, IdempotencyBuilder, IdempotencyStore, StoreHandle, TransactionalStore,
};

pub fn with_store(builder: IdempotencyBuilder, store: StoreHandle) -> IdempotencyBuilder {
    builder.store_handle(store)
}

/// Starts the search for a sync function. It prefers a blocking driver, since it may have no runtime.
pub fn blocking_store_in<S: ?Sized>(_: &S) -> FirstChoice<Blocking, Async, S> {
    FirstChoice(PhantomData)
}

pub fn async_store_in<S: ?Sized>(_: &S) -> FirstChoice<Async, Blocking, S> {
    FirstChoice(PhantomData)
}

/// Starts the search for `transaction = tx`, which takes only one kind.
pub fn transactional_store_in<S: ?Sized>(_: &S) -> FirstChoice<(), (), S> {
    FirstChoice(PhantomData)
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

/// A count as a type: `()` is 0, and `(N,)` is one more than `N`.
type MaxDerefs = ((((((((((((),),),),),),),),),),),);

/// A type that can be dereferenced `Count` times.
pub trait Derefs<Count> {
    type Target: ?Sized;
}

impl<S: ?Sized> Derefs<()> for S {
    type Target = S;
}

impl<S: Deref<Target: Derefs<Count>> + ?Sized, Count> Derefs<(Count,)> for S {
    type Target = <S::Target as Derefs<Count>>::Target;
}

/// Tries `S`, dereferenced `Done` times, as the kind `Preferred`. `Left` more dereferences are to be tried.
pub struct FirstChoice<Preferred, Other, S: ?Sized, Done = (), Left = MaxDerefs>(
    PhantomData<(Preferred, Other, Done, Left, S)>,
);

/// Tries the same as the kind `Other`.
pub struct SecondChoice<Preferred, Other, S: ?Sized, Done, Left>(PhantomData<(Preferred, Other, Done, Left, S)>);

pub struct NoStore;

impl<Preferred: KindOf<Store>, Other, S: Derefs<Done, Target = Store> + ?Sized, Store, Done, Left>
    FirstChoice<Preferred, Other, S, Done, Left>
{
    pub fn share_idempotency_store(&self, store: &Store) -> StoreHandle {
        Preferred::handle(store)
    }
}

impl<Preferred, Other: KindOf<Store>, S: Derefs<Done, Target = Store> + ?Sized, Store, Done, Left>
    SecondChoice<Preferred, Other, S, Done, Left>
{
    pub fn share_idempotency_store(&self, store: &Store) -> StoreHandle {
        Other::handle(store)
    }
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the `store` of `idempotent`",
    label = "a store is `Clone`, and an `IdempotencyStore` or an `AsyncIdempotencyStore`",
    note = "put a store of your own in an `Arc`; for Redis, keep a `RedisStore::new(client)`"
)]
pub trait UsableStore<Case> {
    fn handle(&self) -> StoreHandle;
}

impl NoStore {
    pub fn share_idempotency_store<C>(&self, store: &(impl UsableStore<C> + ?Sized)) -> StoreHandle {
        store.handle()
    }
}

impl<S: Derefs<Done, Target = Store> + ?Sized, Store: TransactionalStore + Clone, Done, Left>
    FirstChoice<(), (), S, Done, Left>
{
    pub fn share_transactional_store(&self, store: &Store) -> Store {
        store.clone()
    }
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` has no transactions, so it cannot commit a key together with the body's writes",
    label = "`transaction` needs a store that is `Clone` and a `TransactionalStore`",
    note = "use the `SqlStore` of retry-sqlx, or remove `transaction`"
)]
pub trait HasTransactions<Case> {
    type Store;

    fn store(&self) -> Self::Store;
}

impl NoStore {
    pub fn share_transactional_store<S: HasTransactions<C> + ?Sized, C>(&self, store: &S) -> S::Store {
        store.store()
    }
}

impl<Preferred, Other, S: ?Sized, Done, Left> Deref for FirstChoice<Preferred, Other, S, Done, Left> {
    type Target = SecondChoice<Preferred, Other, S, Done, Left>;

    fn deref(&self) -> &Self::Target {
        &SecondChoice(PhantomData)
    }
}

impl<Preferred, Other, S: ?Sized, Done, Left> Deref for SecondChoice<Preferred, Other, S, Done, (Left,)> {
    type Target = FirstChoice<Preferred, Other, S, (Done,), Left>;

    fn deref(&self) -> &Self::Target {
        &FirstChoice(PhantomData)
    }
}

impl<Preferred, Other, S: ?Sized, Done> Deref for SecondChoice<Preferred, Other, S, Done, ()> {
    type Target = NoStore;

    fn deref(&self) -> &NoStore {
        &NoStore
    }
}
