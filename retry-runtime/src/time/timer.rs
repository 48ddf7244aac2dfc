//! A timer that its owner keeps in place, so that tokio's needs no allocation.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use pin_project_lite::pin_project;

use super::sleeper::Sleep;

#[cfg(feature = "tokio")]
type TokioSleep = tokio::time::Sleep;
#[cfg(not(feature = "tokio"))]
type TokioSleep = std::future::Pending<()>;

pin_project! {
    #[project = Pinned]
    #[allow(dead_code, reason = "not every build has tokio's timer")]
    pub(crate) enum Timer {
        Unset,
        Tokio { #[pin] sleep: TokioSleep },
        Other { sleep: Sleep },
    }
}

impl Timer {
    #[inline]
    pub(crate) fn is_set(&self) -> bool {
        !matches!(self, Self::Unset)
    }
}

impl Future for Timer {
    type Output = ();

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        match self.project() {
            Pinned::Unset => Poll::Pending,
            Pinned::Tokio { sleep } => sleep.poll(cx),
            Pinned::Other { sleep } => sleep.as_mut().poll(cx),
        }
    }
}
