//! One request under a policy: its rules, and the options of its call through the template.

use std::{sync::Arc, time::Duration};

use http::{Method, StatusCode};
use retry_runtime::{ErrorClass, Matcher, RetryCall, Throttle};

use super::{
    earlier::Earlier,
    failure::Failure,
    grpc,
    message::{Head, ResponseHead},
    peer::{Credential, Peer, host_in, label},
    policy::{HttpRetry, Settings},
    rules::Rules,
};
use crate::{body::BoxError, names::REPLAYED};

/// What the way in knows of a request beyond its head.
#[derive(Clone, Copy, Default)]
pub(super) struct Sender {
    /// Whether the request is safe to repeat, if it is marked either way.
    pub(super) marked_safety: Option<bool>,
    /// The number of a tower service. It stands for the host of a request that names none, as tonic's do not.
    pub(super) service: Option<u64>,
}

/// What differs between the call that sends a request and one that resumes its response.
#[derive(Clone, Copy, Default)]
pub(super) struct CallOptions {
    pub(super) may_hedge: bool,
    pub(super) timeout: Option<Duration>,
}

#[allow(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub(super) struct Outgoing<H> {
    pub(super) head: H,
    pub(super) is_grpc: bool,
    pub(super) settings: Arc<Settings>,
    sender: Sender,
    is_safe: bool,
    has_key: bool,
    /// Whether it is safe only by a key that was made for it, so that a new call would have another.
    relies_on_own_key: bool,
}

impl<H: Head + Sync> Outgoing<H> {
    pub(super) fn new(policy: &HttpRetry, mut head: H, sender: Sender) -> Self {
        let (settings, is_grpc) = (Arc::clone(&policy.0), head.is_grpc());
        let has_own_key = settings.adds_keys && head.add_key();
        let has_key = !is_grpc && head.has_key();
        let is_listed = is_grpc && settings.grpc_methods.iter().any(|name| grpc::covers(name, head.path()));
        let marked = sender.marked_safety.or(settings.all_are_idempotent.then_some(true));
        let is_safe = marked.unwrap_or(head.method().is_idempotent() || has_key || is_listed);
        Self { head, is_grpc, settings, sender, is_safe, has_key, relies_on_own_key: has_own_key && marked.is_none() }
    }

    pub(super) fn rules(&self) -> Rules<'_> {
        let Self { is_grpc, ref settings, sender, is_safe, has_key, .. } = *self;
        Rules {
            is_safe,
            has_key,
            // tonic follows no redirects.
            may_be_redirected: settings.follows_redirects.or((is_grpc && sender.service.is_some()).then_some(false)),
            hides_redirects: sender.service.is_some() && settings.follows_redirects == Some(true),
            may_have_run_before: false,
            more_statuses: &settings.more_statuses,
            grpc_codes: is_grpc.then_some(settings.grpc_codes),
        }
    }

    pub(super) fn is_read(&self) -> bool {
        matches!(*self.head.method(), Method::GET | Method::HEAD | Method::OPTIONS) && self.is_safe
    }

    /// Whether sending it in a new call could have its effect again.
    fn is_repeated_by_a_new_call(&self) -> bool {
        !self.is_safe || self.relies_on_own_key
    }

    /// Whether a caller that fails to read this reply could repeat the effect by trying again.
    pub(super) fn needs_reply_watched(&self, status: StatusCode) -> bool {
        status.is_success() && self.is_repeated_by_a_new_call() && !self.is_grpc
    }

    /// Turns what the client has given into the outcome of an attempt.
    pub(super) fn judge<R: ResponseHead<H>>(&self, sent: Result<R, BoxError>, earlier: &Earlier) -> Result<R, Failure> {
        // A conditional write that meets its own effect would look as if another writer had won.
        if sent.as_ref().is_ok_and(|response| response.status() == StatusCode::PRECONDITION_FAILED) {
            earlier.take_in_doubt().map_or(Ok(()), Err)?;
        }
        let response = Rules { may_have_run_before: earlier.may_have_run(), ..self.rules() }.judge(&self.head, sent)?;
        if !self.is_refused_too_late(&response, earlier) {
            return Ok(response);
        }
        let status = response.status();
        let failure = Failure::of_response(response, status, None, ErrorClass::NotRetryable).hiding_effect(true);
        failure.remark("the request may have had its effect before that");
        Err(failure)
    }

    /// Whether a refusal, such as a 401, may have come after the request has had an effect that a new call would repeat.
    fn is_refused_too_late(&self, response: &impl ResponseHead<H>, earlier: &Earlier) -> bool {
        if response.status().as_u16() < 400 || !self.is_repeated_by_a_new_call() {
            return false;
        }
        let follows_lost_reply =
            self.relies_on_own_key && earlier.may_have_run() && !response.headers().contains_key(REPLAYED);
        follows_lost_reply || self.rules().was_redirected(&self.head, response)
    }

    /// Gives the class of a failure, and keeps that for the attempts that follow. `obstacle` is asked only if a retry may follow,
    /// and says why the body cannot be sent again.
    pub(super) fn classify(
        &self,
        failure: &Failure,
        earlier: &Earlier,
        obstacle: impl FnOnce() -> Option<&'static str>,
    ) -> ErrorClass {
        // Only here is an attempt seen that the template has cut off.
        earlier.note(failure, !self.is_read() && self.rules().may_have_run(failure));
        let class = failure.class().unwrap_or_else(|| self.rules().class_of_timeout());
        let without_retry = match class {
            ErrorClass::Retryable | ErrorClass::RetryAfter(_) | ErrorClass::InProgress(_) => ErrorClass::NotRetryable,
            ErrorClass::StillRunning(_) => ErrorClass::InDoubt,
            ErrorClass::InDoubt => {
                failure.remark("the request may have had its effect, and is not safe to repeat");
                return class;
            }
            _ => return class,
        };
        obstacle().inspect(|why| failure.remark(why)).map_or(class, |_| without_retry)
    }

    /// Gives `call` this request's label, host and rules.
    pub(super) fn with_options<'a, T, Kind>(
        &'a self,
        call: RetryCall<'a, T, Failure, Kind>,
        options: CallOptions,
    ) -> RetryCall<'a, T, Failure, Kind> {
        let host = self.head.authority().map(host_in);
        let call = call.default_label(label(self.head.method(), self.is_grpc, host.as_deref())).display_errors();
        let peer = host.map_or(Peer::Service(self.sender.service), Peer::Host);
        let call = call.throttle(self.throttle(&peer), Failure::from).retry_after(Failure::pause);
        let mut call = call.slow_down(|failure| failure.status() == Some(StatusCode::TOO_MANY_REQUESTS));
        if !self.is_safe {
            // The class says which failures are in doubt. This adds an attempt that is dropped.
            call = call.in_doubt(Matcher::from_fn(|_| false)).may_have_run(Failure::hides_effect);
        } else if self.relies_on_own_key {
            call = call.may_have_run(|failure| self.rules().may_have_run(failure));
        }
        if self.settings.per_host {
            call = call.per(peer);
        }
        if let Some(timeout) = options.timeout {
            call = call.timeout(timeout);
        }
        if options.may_hedge { call } else { call.no_hedge() }
    }

    fn throttle(&self, peer: &Peer<'_>) -> Throttle {
        let Settings { throttle, is_throttle_the_templates, per_host, .. } = &*self.settings;
        if *is_throttle_the_templates && !per_host {
            return throttle.clone();
        }
        throttle.per((peer, Credential(self.head.headers())))
    }
}
