//! A listener that prints each attempt and wait.

use std::{fmt::Display, time::Duration};

use retry_runtime::{RetryContext, RetryListener};

pub struct Narrator;

impl RetryListener for Narrator {
    fn on_error(&self, context: &RetryContext, error: &dyn Display) {
        println!("  attempt {} failed: {error}", context.attempt());
    }

    fn on_wait(&self, _: &RetryContext, wait: Duration) {
        println!("  waiting {wait:.0?}");
    }

    fn on_success(&self, context: &RetryContext) {
        println!("  attempt {} succeeded", context.attempt());
    }
}
