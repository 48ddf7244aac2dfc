//! A future whose reports somebody needs before the attempt around it has ended.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use pin_project_lite::pin_project;

use super::reports::{Mark, Reports};

pin_project! {
    /// It copies to `reports` what the calls inside `body` report, as that is polled, panics or is dropped.
    pub struct Watched<'r, F> {
        #[pin]
        body: Option<F>,
        reports: &'r mut Reports,
    }

    impl<F> PinnedDrop for Watched<'_, F> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            let _collecting = Collecting { reports: this.reports, since: Mark::now() };
            this.body.set(None);
        }
    }
}

impl<'r, F> Watched<'r, F> {
    pub(crate) fn new(body: F, reports: &'r mut Reports) -> Self {
        Self { body: Some(body), reports }
    }
}

impl<F: Future> Future for Watched<'_, F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let _collecting = Collecting { reports: this.reports, since: Mark::now() };
        this.body.as_pin_mut().map_or(Poll::Pending, |body| body.poll(cx))
    }
}

struct Collecting<'r> {
    reports: &'r mut Reports,
    since: Mark,
}

impl Drop for Collecting<'_> {
    fn drop(&mut self) {
        self.reports.collect(self.since);
    }
}
