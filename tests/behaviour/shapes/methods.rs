//! Each receiver, in inherent impls, trait impls and default methods.

use std::{cell::Cell, pin::Pin, rc::Rc, sync::Arc};

use retry_runtime::retryable;

use crate::support::{Fault, instantly, sent};

/// Succeeds on its third tick. Clones share the count, and it is `Send` but not `Sync`.
#[derive(Clone, Default)]
struct Counter {
    shared: Arc<std::sync::Mutex<u32>>,
    own: Cell<u32>,
}

impl Counter {
    fn tick(&self) -> Result<u32, Fault> {
        self.own.set(self.own.get() + 1);
        let mut shared = self.shared.lock().unwrap();
        *shared += 1;
        if *shared < 3 { Err(Fault::Busy) } else { Ok(*shared) }
    }

    fn into_own(self) -> u32 {
        self.own.get()
    }

    #[retryable]
    fn by_ref(&self) -> Result<u32, Fault> {
        self.tick()
    }

    #[retryable]
    async fn by_mut(&mut self) -> Result<u32, Fault> {
        tokio::task::yield_now().await;
        self.tick()
    }

    #[retryable]
    fn by_mut_given_away(&mut self) -> Result<u32, Fault> {
        let this = self;
        this.tick()
    }

    #[retryable]
    fn borrowed_value(self) -> Result<u32, Fault> {
        self.tick()?;
        Ok(self.own.get())
    }

    #[retryable]
    fn consumed(self) -> Result<String, Fault> {
        struct Inner;
        impl Inner {
            fn name(&self) -> &'static str {
                std::any::type_name_of_val(self).rsplit(':').next().unwrap()
            }
        }
        Ok(format!("{} {} {}", Inner.name(), self.tick()?, self.into_own()))
    }

    #[retryable(keep = self)]
    async fn kept(self) -> Result<u32, Fault> {
        tokio::task::yield_now().await;
        self.tick()?;
        Ok(self.own.get())
    }

    #[retryable]
    fn mutable(mut self) -> Result<u32, Fault> {
        *self.own.get_mut() += 10;
        self.tick()?;
        Ok(self.own.get())
    }

    #[retryable]
    fn boxed(self: Box<Self>) -> Result<u32, Fault> {
        let moved = self;
        moved.tick()
    }

    #[retryable]
    fn counted(self: Rc<Self>) -> Result<u32, Fault> {
        Rc::into_inner(self).map_or(Ok(()), |_| Err(Fault::Denied))?;
        Err(Fault::Busy)
    }

    #[retryable]
    fn pinned(self: Pin<&mut Self>) -> Result<u32, Fault> {
        self.get_mut().tick()
    }

    #[retryable]
    fn make(source: &Self) -> Result<Self, Fault> {
        source.tick().map(|_| source.clone())
    }
}

#[test]
fn references() {
    assert_eq!(instantly(|| Counter::default().by_ref()), Ok(3));
    assert_eq!(sent(Counter::default().by_mut()), Ok(3));
    assert_eq!(instantly(|| Counter::default().by_mut_given_away()), Ok(3));
    assert_eq!(instantly(|| Pin::new(&mut Counter::default()).pinned()), Ok(3));
    assert_eq!(instantly(|| Counter::make(&Counter::default())).unwrap().own.get(), 3);
}

#[test]
fn a_value_is_shared_unless_it_is_given_away_or_mut() {
    assert_eq!(instantly(|| Counter::default().borrowed_value()), Ok(3));
    assert_eq!(sent(Counter::default().kept()), Ok(3));
    assert_eq!(instantly(|| Counter::default().consumed()).unwrap(), "Inner 3 1");
    assert_eq!(instantly(|| Counter::default().mutable()), Ok(11));
}

#[test]
fn smart_pointers() {
    assert_eq!(instantly(|| Box::new(Counter::default()).boxed()), Ok(3));
    let (result, waits) = crate::support::timed(|| Rc::new(Counter::default()).counted());
    assert_eq!((result, waits.len()), (Err(Fault::Busy), 2));
}

trait Source {
    type Error;

    fn next(&mut self) -> Result<u32, Self::Error>;
    async fn next_later(&mut self) -> Result<u32, Self::Error>;

    #[retryable(max_attempts = 2)]
    fn insist(&mut self) -> Result<u32, Self::Error> {
        self.next()
    }
}

impl Source for Counter {
    type Error = Fault;

    #[retryable(max_attempts = 2, include = Fault::Busy)]
    fn next(&mut self) -> Result<u32, Self::Error> {
        self.tick()
    }

    #[retryable]
    async fn next_later(&mut self) -> Result<u32, Self::Error> {
        tokio::task::yield_now().await;
        self.tick()
    }
}

#[test]
fn trait_impls_and_default_methods() {
    let mut counter = Counter::default();
    assert_eq!((instantly(|| counter.next()), counter.own.get()), (Err(Fault::Busy), 2));
    assert_eq!(instantly(|| Counter::default().insist()), Ok(3));
    assert_eq!(sent(Counter::default().next_later()), Ok(3));
}
