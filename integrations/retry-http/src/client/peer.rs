//! Whom a request goes to: its key under `per_host`, and its name in logs and metrics.

use std::{
    borrow::Cow,
    hash::{Hash, Hasher},
};

use http::{HeaderMap, HeaderName, Method, header};

/// Whose breaker and budget a request has.
pub(super) enum Peer<'a> {
    Host(Cow<'a, str>),
    Service(Option<u64>),
}

/// A host's key is its name alone, so that users can ask a breaker about it.
impl Hash for Peer<'_> {
    fn hash<S: Hasher>(&self, state: &mut S) {
        match self {
            Self::Host(host) => host.hash(state),
            Self::Service(number) => number.hash(state),
        }
    }
}

static CREDENTIALS: [HeaderName; 6] = [
    header::AUTHORIZATION,
    header::COOKIE,
    HeaderName::from_static("api-key"),
    HeaderName::from_static("private-token"),
    HeaderName::from_static("x-api-key"),
    HeaderName::from_static("x-goog-api-key"),
];

/// Who is asking, since a rate limit is mostly an account's. It can only be hashed.
pub(super) struct Credential<'a>(pub(super) &'a HeaderMap);

impl Hash for Credential<'_> {
    fn hash<S: Hasher>(&self, state: &mut S) {
        for (place, name) in (0_u8..).zip(&CREDENTIALS) {
            if let Some(value) = self.0.get(name) {
                (place, value).hash(state);
            }
        }
    }
}

/// The host in lower case, with the port if one is written. It never has a user or a password.
pub(super) fn host_in(authority: &str) -> Cow<'_, str> {
    let is_plain = !authority.bytes().any(|byte| byte == b'@' || byte.is_ascii_uppercase());
    if is_plain {
        authority.into()
    } else {
        authority.rsplit('@').next().unwrap_or_default().to_ascii_lowercase().into()
    }
}

pub(super) fn label(method: &Method, is_grpc: bool, host: Option<&str>) -> String {
    // A proxy's peer can make up any number of methods, and each label is a series of metrics.
    let is_standard = method.is_idempotent() || matches!(*method, Method::POST | Method::PATCH | Method::CONNECT);
    let method = match method.as_str() {
        _ if is_grpc => "gRPC",
        name if is_standard => name,
        _ => "OTHER",
    };
    host.map_or_else(|| method.to_owned(), |host| [method, " ", host].concat())
}
