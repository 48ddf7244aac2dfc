#![allow(unused_variables)]

use retry_runtime::{RetryError, enable_retry, idempotency::MemoryStore, retryable, retrying};

#[retryable(idempotent(key = order))]
fn says_nothing_of_its_effect(order: u64) -> Result<(), RetryError> {
    Ok(())
}

#[retryable(idempotent(key = order), repeatable = false)]
fn says_only_what_it_is_not(order: u64) -> Result<(), RetryError> {
    Ok(())
}

#[retryable(idempotent(key = order, in_doubt = RetryError))]
fn has_it_inside(order: u64) -> Result<(), RetryError> {
    Ok(())
}

#[retryable(in_doubt = [], repeatable = true)]
fn says_two_things() -> Result<(), RetryError> {
    Ok(())
}

#[retryable(idempotent(key = order), repeatable = true)]
fn has_no_fingerprint(order: u64, cents: u32) -> Result<(), RetryError> {
    Ok(())
}

#[retryable(idempotent(key = (account, order.0), store = &store, name = "pay"), repeatable = true)]
fn has_only_part_of_an_argument(store: MemoryStore, account: u64, order: (u64, u32), note: &str) -> Result<(), RetryError> {
    Ok(())
}

#[retryable(exclude = not(RetryError::CircuitOpen))]
fn negates_another_list() -> Result<(), RetryError> {
    Ok(())
}

#[retryable(in_doubt = not(RetryError::CircuitOpen, RetryError::KeyReused))]
fn has_no_brackets() -> Result<(), RetryError> {
    Ok(())
}

struct Shop(u32);

#[enable_retry(in_doubt = RetryError::AttemptTimedOut)]
impl Shop {
    #[retryable(idempotent(key = order))]
    fn names_no_store(&self, order: u64) -> Result<(), RetryError> {
        Ok(())
    }

    fn has_a_block_with_no_store(&self, order: u64) -> Result<u32, RetryError> {
        retrying!(idempotent(key = order, name = "pay", fingerprint = None), repeatable = true, || Ok(self.0))
    }

    #[retryable(repeatable = true)]
    fn inherits_the_other(&self) -> Result<(), RetryError> {
        Ok(())
    }
}

fn charge(_order: u64, _cents: u32) -> Result<(), RetryError> {
    Ok(())
}

fn has_a_block_with_no_fingerprint(order: u64, cents: u32) -> Result<(), RetryError> {
    retrying!(idempotent(key = order, name = "pay"), in_doubt = [], |ctx| charge(order, cents + ctx.attempt()))
}

fn main() {}
