//! What the earlier attempts at one request mean for the next.

use std::{
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll, Waker},
};

use bytes::Bytes;
use http_body::Body as _;
use http_body_util::Full;

use super::{
    failure::Failure,
    message::{Response, failing},
};
use crate::body::{Body, lock};

/// The most bytes of a failed response's body that are kept through a wait.
const KEPT_BYTES: usize = 64 * 1024;

pub(super) struct Earlier {
    /// The latest failure, while its response still holds a connection.
    unreleased: Mutex<Option<Failure>>,
    /// It knows the type of the responses.
    release: fn(&Failure),
    /// The latest failure of a write that may have had its effect all the same.
    may_have_run: Mutex<Option<Failure>>,
    has_used_free_resend: AtomicBool,
    has_been_resent_by_client: AtomicBool,
}

impl Earlier {
    pub(super) fn new<H, R: Response<H>>() -> Self {
        Self::releasing(|failure| failure.map_response(|response: R| response.map_body(what_has_come)))
    }

    pub(super) fn releasing(release: fn(&Failure)) -> Self {
        Self {
            unreleased: Mutex::default(),
            release,
            may_have_run: Mutex::default(),
            has_used_free_resend: AtomicBool::new(false),
            has_been_resent_by_client: AtomicBool::new(false),
        }
    }

    pub(super) fn note(&self, failure: &Failure, may_have_run: bool) {
        *lock(&self.unreleased) = Some(failure.share());
        if may_have_run {
            *lock(&self.may_have_run) = Some(failure.share());
        }
    }

    /// Frees the connection of the latest response. The call keeps that through its wait, in case no retry follows.
    pub(super) fn release_connection(&self) {
        lock(&self.unreleased).take().inspect(self.release);
    }

    pub(super) fn may_have_run(&self) -> bool {
        lock(&self.may_have_run).is_some()
    }

    /// That failure, for a later attempt which may have met its write.
    pub(super) fn take_in_doubt(&self) -> Option<Failure> {
        lock(&self.may_have_run).take().map(Failure::into_doubt)
    }

    /// A request that never left is sent again at once, and not counted, but only one time.
    pub(super) fn take_free_resend(&self) -> bool {
        !self.has_used_free_resend.swap(true, Relaxed)
    }

    /// The client's own tries count as the free one. Later attempts give it a stream, which it can send only once.
    pub(super) fn note_resent_by_client(&self) {
        self.has_used_free_resend.store(true, Relaxed);
        self.has_been_resent_by_client.store(true, Relaxed);
    }

    pub(super) fn has_been_resent_by_client(&self) -> bool {
        self.has_been_resent_by_client.load(Relaxed)
    }
}

/// A copy of `body` if all of that has come, and otherwise one that fails.
fn what_has_come(mut body: Body) -> Body {
    let mut kept = Vec::new();
    while !body.is_end_stream() {
        match body.poll_next(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(None) => break,
            Poll::Ready(Some(Ok(frame))) if kept.len() + frame.data_ref().map_or(0, Bytes::len) <= KEPT_BYTES => {
                kept.extend_from_slice(&frame.into_data().unwrap_or_default());
            }
            _ => {
                return failing(
                    "the body was dropped to free its connection, for a retry that then did not follow".into(),
                );
            }
        }
    }
    Body::new(Full::new(Bytes::from(kept)))
}
