//! Finding the store in the attribute's `store = ..`, which may be behind references, locks and `LazyLock`s.
//!
//! As in `specialization.rs`, a method call goes down a chain of types until one has the method. Each link stands for one
//! more dereference. At its end is a method that can never be called, whose bound words the error.

use std::{marker::PhantomData, ops::Deref};

use crate::idempotency::{Store, TransactionalStore};

/// Starts the search.
pub fn store_in<S: ?Sized>(_: &S) -> Search<S> {
    Search(PhantomData)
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

/// Tries `S`, dereferenced `Done` times. `Left` more dereferences are to be tried.
pub struct Search<S: ?Sized, Done = (), Left = MaxDerefs>(PhantomData<(Done, Left, S)>);

pub struct NoStore;

impl<S: Derefs<Done, Target = Store> + ?Sized, Done, Left> Search<S, Done, Left> {
    pub fn share_idempotency_store(&self, store: &Store) -> Store {
        store.clone()
    }
}

impl<S: Derefs<Done, Target = Found> + ?Sized, Found: TransactionalStore + Clone, Done, Left> Search<S, Done, Left> {
    pub fn share_transactional_store(&self, store: &Found) -> Found {
        store.clone()
    }
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the `store` of `idempotent`",
    label = "give a `Store`, a `MemoryStore`, a `RedisStore` or a `SqlStore`",
    note = "wrap a store of your own once, in `Store::new(backend)` or `Store::from_async(backend)`, and keep that"
)]
pub trait UsableStore<Case> {
    fn store(&self) -> Store;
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
    pub fn share_idempotency_store<C>(&self, store: &(impl UsableStore<C> + ?Sized)) -> Store {
        store.store()
    }

    pub fn share_transactional_store<S: HasTransactions<C> + ?Sized, C>(&self, store: &S) -> S::Store {
        store.store()
    }
}

impl<S: ?Sized, Done, Left> Deref for Search<S, Done, (Left,)> {
    type Target = Search<S, (Done,), Left>;

    fn deref(&self) -> &Self::Target {
        &Search(PhantomData)
    }
}

impl<S: ?Sized, Done> Deref for Search<S, Done, ()> {
    type Target = NoStore;

    fn deref(&self) -> &NoStore {
        &NoStore
    }
}
