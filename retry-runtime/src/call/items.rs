//! The rest of an attempt that has opened a stream: its items go to the reader, and each starts the call's clocks again.

use core::{
    future::poll_fn,
    pin::{Pin, pin},
    task::{Context, Poll, ready},
    time::Duration,
};

use futures_core::Stream;

use super::{
    attempt::{Attempt, AttemptState},
    protocol::Call,
    state::State,
};
use crate::{breaker::Permit, error::RetryError, stream::Outlet, throttle::Answer};

/// A stream that ends cleanly after this long is a quiet feed, whose server closes idle connections. One that ends sooner may be broken.
const HEALTHY_AFTER: Duration = Duration::from_secs(1);

/// Reads `stream` to its end or its first error. The outer error says that it has been silent for too long.
pub async fn read_items<'a, T, E>(
    call: &mut Call<'a>,
    attempt: &mut Attempt<'a>,
    outlet: &Outlet<Result<T, E>>,
    stream: impl Stream<Item = Result<T, E>>,
    mut resume: impl FnMut(&T),
) -> Result<Result<(), E>, RetryError> {
    let mut stream = pin!(Some(stream));
    poll_fn(|cx| poll_items(call, attempt, outlet, stream.as_mut(), &mut resume, cx)).await
}

/// One poll of [`read_items`], which reads one item at most.
pub(crate) fn poll_items<'a, T, E>(
    call: &mut Call<'a>,
    attempt: &mut Attempt<'a>,
    outlet: &Outlet<Result<T, E>>,
    mut stream: Pin<&mut Option<impl Stream<Item = Result<T, E>>>>,
    resume: impl FnOnce(&T),
    cx: &mut Context<'_>,
) -> Poll<Result<Result<(), E>, RetryError>> {
    let (state, mut handover) = (call.state(), outlet.handover());
    if core::mem::take(&mut handover.awaits_opening) {
        handover.uncounted_from = Some(state.now());
        return Poll::Pending;
    }
    if let Some(moment) = handover.uncounted_from.take() {
        state.leave_out_time(moment, attempt.state());
    }
    drop(handover);
    let opened = *attempt.state().opened.get_or_insert_with(|| state.now());
    let next = ready!({
        let next = poll_fn(|cx| stream.as_mut().as_pin_mut().map_or(Poll::Ready(None), |stream| stream.poll_next(cx)));
        attempt.poll_with_deadline(pin!(Some(next)), cx)
    });
    let ended = match next {
        Ok(Some(Ok(item))) => {
            resume(&item);
            state.record_item(attempt.state());
            let mut handover = outlet.handover();
            (handover.item, handover.uncounted_from) = (Some(Ok(item)), Some(state.context.started));
            return Poll::Pending;
        }
        Ok(Some(Err(error))) => Ok(Err(error)),
        Ok(None) => {
            if state.now().saturating_sub(opened) >= HEALTHY_AFTER {
                attempt.state().progress.get_or_insert_default().set();
            }
            Ok(Ok(()))
        }
        Err(timed_out) => Err(timed_out),
    };
    attempt.drop_body(stream);
    Poll::Ready(ended)
}

impl<'a> Call<'a> {
    /// Notes that the service has accepted the stream, which only an opening that could have failed shows. As after an item,
    /// `attempt_timeout` starts again.
    pub fn note_opened(&mut self, attempt: &mut Attempt<'a>) {
        let (state, attempt) = (self.state(), attempt.state());
        state.make_way(attempt);
        attempt.deadline = state.time_limits().0;
    }
}

impl<'a> State<'a> {
    /// A stream can last for days, so it keeps neither a place at the throttle nor a breaker's only probe.
    fn make_way(&mut self, attempt: &mut AttemptState<'a>) {
        if let Some(place) = attempt.place.take() {
            place.end(self.now(), Answer::Taken);
        }
        if attempt.permit.as_ref().is_some_and(Permit::is_probe) {
            self.tell_breaker_of_success(attempt);
        }
    }

    fn record_item(&mut self, attempt: &mut AttemptState<'a>) {
        self.make_way(attempt);
        self.tell_breaker_of_success(attempt);
        attempt.progress.get_or_insert_default().set();
    }

    /// Has `timeout` skip the time since `moment`, and `attempt_timeout` start again.
    fn leave_out_time(&mut self, moment: Duration, attempt: &mut AttemptState<'a>) {
        self.context.started = self.context.started.saturating_add(self.now().saturating_sub(moment));
        // The stream may have left the guard whose deadline it began with.
        self.context.timeout = self.options.limits.timeout;
        (attempt.deadline, attempt.guard) = self.time_limits();
    }
}
