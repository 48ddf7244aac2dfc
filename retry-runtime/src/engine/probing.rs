//! An async attempt that may be a breaker's probe.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use super::{call::Call, memory::Memory, plan::Plan};
use crate::{CircuitBreaker, shared::breaker::Permit};

impl<P: Plan, M: Memory, const BLOCKING: bool> Call<P, M, BLOCKING> {
    /// Lets the calls that `attempt` makes through the breaker, if it is the probe.
    #[inline]
    pub fn probing<F: Future>(&mut self, attempt: F) -> Probing<F> {
        let permit = self.memory.permit().copied().filter(|permit| permit.is_probe());
        Probing { attempt, probe: permit.and_then(|permit| Some((self.plan.breaker()?.clone(), permit))) }
    }
}

pin_project_lite::pin_project! {
    pub struct Probing<F> {
        #[pin]
        attempt: F,
        probe: Option<(CircuitBreaker, Permit)>,
    }
}

impl<F: Future> Future for Probing<F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        match this.probe {
            Some((breaker, permit)) => breaker.as_probe(*permit, || this.attempt.poll(cx)),
            None => this.attempt.poll(cx),
        }
    }
}
