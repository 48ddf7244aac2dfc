//! A first attempt that a way in makes by itself. Most requests succeed at once, and then need no call.

use http::{HeaderMap, Method, StatusCode};
use retry_runtime::{FirstAttempt, HashedKey};

use super::{
    failure::Failure,
    grpc,
    kinds::{Call, Template},
    message::Head,
    peer::{Peer, label},
    policy::Settings,
    rules::Rules,
};

pub(super) struct First {
    attempt: Attempt,
    is_grpc: bool,
}

enum Attempt {
    ForAnyError(FirstAttempt),
    ForFailures(FirstAttempt<Failure>),
}

impl First {
    /// It gives `None` if the template has a part in the attempt, or the request has a deadline.
    #[inline]
    pub(super) fn begin(settings: &Settings, head: &impl Head, service: Option<u64>) -> Option<Self> {
        let is_grpc = head.is_grpc();
        if is_grpc && grpc::timeout(head.headers()).is_some() {
            return None;
        }
        let key = settings.per_host.then(|| match head.authority() {
            Some(authority) => settings.known_hosts.key_of(authority),
            None => HashedKey::new(Peer::Service(service)),
        });
        let attempt = match &settings.template {
            Template::ForAnyError(template) => Attempt::ForAnyError(template.first_attempt(key)?),
            Template::ForFailures(template) => Attempt::ForFailures(template.first_attempt(key)?),
        };
        Some(Self { attempt, is_grpc })
    }

    /// Takes and ends `first` if this response is a success, and says whether it has.
    #[inline]
    pub(super) fn succeeds_with(first: &mut Option<Self>, status: StatusCode, headers: &HeaderMap) -> bool {
        match first.take_if(|first| Rules::is_success(first.is_grpc, status, headers)).map(|first| first.attempt) {
            Some(Attempt::ForAnyError(attempt)) => attempt.succeed(),
            Some(Attempt::ForFailures(attempt)) => attempt.succeed(),
            None => return false,
        }
        true
    }

    pub(super) fn call<T>(&self) -> Call<'_, T> {
        match &self.attempt {
            Attempt::ForAnyError(attempt) => Call::ForAnyError(attempt.call()),
            Attempt::ForFailures(attempt) => Call::ForFailures(attempt.call()),
        }
    }

    pub(super) fn cancel(self, method: &Method, authority: Option<&str>) {
        let label = || label(method, self.is_grpc, authority);
        match self.attempt {
            Attempt::ForAnyError(attempt) => attempt.cancel(label),
            Attempt::ForFailures(attempt) => attempt.cancel(label),
        }
    }
}

/// Reports the cancellation of a first attempt that is dropped.
#[cfg(feature = "reqwest")]
pub(super) struct UnderWay<'a, H: Head> {
    pub(super) first: Option<First>,
    pub(super) head: &'a H,
}

#[cfg(feature = "reqwest")]
impl<H: Head> Drop for UnderWay<'_, H> {
    #[inline]
    fn drop(&mut self) {
        if let Some(first) = self.first.take() {
            first.cancel(self.head.method(), self.head.authority());
        }
    }
}
