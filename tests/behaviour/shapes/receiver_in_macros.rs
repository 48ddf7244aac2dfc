//! Macros and format strings see the `self` that the attempt works on, under that name.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::SeqCst},
};

use retry_runtime::{CircuitBreaker, RetryContext, RetryListener, recover, retryable};

use crate::support::{Fault, instantly, sent};

#[derive(Clone, Debug)]
struct Draft(u32);

fn bump(mut counter: impl AsMut<u32>) {
    *counter.as_mut() += 1;
}

impl AsMut<u32> for Draft {
    fn as_mut(&mut self) -> &mut u32 {
        &mut self.0
    }
}

impl Draft {
    #[retryable]
    fn local_macro(mut self) -> Result<(), String> {
        macro_rules! bump {
            () => {
                self.0 += 1
            };
        }
        bump!();
        Err(format!("{self:?}"))
    }

    #[retryable]
    async fn quoted(mut self) -> anyhow::Result<()> {
        self.0 += 1;
        anyhow::ensure!(self.0 == 0);
        Ok(())
    }

    #[retryable(when = |_| self.0 == 0, recover = Self::park)]
    fn seen_from_outside(mut self, runs: &mut u32) -> Result<String, String> {
        self.0 += 1;
        *runs += 1;
        Err(format!("{self:?}"))
    }

    #[recover]
    fn park(self, error: String) -> String {
        format!("{error} {self:?}")
    }

    #[retryable]
    async fn passed_on(&mut self) -> anyhow::Result<()> {
        bump(self);
        let shown = format!("{self:?}");
        anyhow::ensure!(self.0 == 0 || shown.is_empty());
        Ok(())
    }

    #[retryable]
    fn captured(&mut self) -> Result<(), u32> {
        let mut add = move || {
            self.0 += 1;
            self.0
        };
        Err(add())
    }
}

#[test]
fn an_owned_self_is_the_attempts_clone() {
    assert_eq!(instantly(|| Draft(0).local_macro()), Err("Draft(1)".into()));
    assert_eq!(sent(Draft(0).quoted()).unwrap_err().to_string(), "Condition failed: `self.0 == 0` (1 vs 0)");
}

#[test]
fn options_and_recovery_see_the_callers_value() {
    let mut runs = 0;
    assert_eq!((instantly(|| Draft(0).seen_from_outside(&mut runs)).unwrap().as_str(), runs), ("Draft(1) Draft(0)", 3));
}

#[test]
fn a_mut_reference_that_is_passed_on_can_be_in_a_format_string() {
    let mut draft = Draft(0);
    let message = sent(draft.passed_on()).unwrap_err().to_string();
    assert_eq!((message.as_str(), draft.0), ("Condition failed: `self.0 == 0 || shown.is_empty()`", 3));
    assert_eq!(instantly(|| draft.captured()), Err(6));
}

#[test]
fn a_listener_in_a_cloned_self_need_not_be_clone() {
    #[derive(Default)]
    struct Errors(AtomicU32);
    impl RetryListener for Errors {
        fn on_error(&self, _: &RetryContext, _: &dyn std::fmt::Display) {
            self.0.fetch_add(1, SeqCst);
        }
    }
    #[derive(Default)]
    struct Client {
        errors: Errors,
        breaker: CircuitBreaker,
    }
    impl Client {
        #[retryable(listeners = self.errors, circuit_breaker = self.breaker)]
        async fn give_away(self: Arc<Self>) -> Result<(), Fault> {
            drop(self);
            Err(Fault::Busy)
        }
    }
    let client = Arc::new(Client::default());
    assert_eq!(sent(Arc::clone(&client).give_away()), Err(Fault::Busy));
    assert_eq!((client.errors.0.load(SeqCst), Arc::strong_count(&client)), (3, 1));
}

#[test]
fn a_mut_self_that_is_passed_on_is_borrowed_only_as_the_callee_asks() {
    struct Counter(u32, Vec<u32>);
    fn add(counter: &mut Counter, amount: u32) {
        counter.0 += amount;
    }
    fn weights(counter: &Counter) -> &[u32] {
        &counter.1
    }
    impl Counter {
        #[retryable]
        fn run(&mut self) -> Result<u32, ()> {
            add(self, self.0);
            let view = weights(self);
            Ok(self.1.iter().map(|weight| weight * weights(self)[0]).sum::<u32>() + self.0 + view[0])
        }
    }
    assert_eq!(Counter(1, vec![3]).run(), Ok(14));
}

#[test]
fn a_listener_in_a_cloned_self_is_the_callers_own() {
    #[derive(Default)]
    struct Errors(AtomicU32);
    impl Clone for Errors {
        fn clone(&self) -> Self {
            Self(self.0.load(SeqCst).into())
        }
    }
    impl RetryListener for Errors {
        fn on_error(&self, _: &RetryContext, _: &dyn std::fmt::Display) {
            self.0.fetch_add(1, SeqCst);
        }
    }
    impl Errors {
        #[retryable(listeners = self)]
        fn seen(mut self) -> Result<(), u32> {
            Err(*self.0.get_mut())
        }
    }
    assert_eq!(instantly(|| Errors::default().seen()), Err(2));
}
