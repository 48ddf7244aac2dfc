//! What is kept of a response. It is the result in an idempotency record, so every later release must read it.

use bytes::Bytes;
use http::{
    HeaderMap, HeaderName, HeaderValue, Response, StatusCode,
    header::{CONNECTION, SET_COOKIE, TRANSFER_ENCODING},
};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{
    buffered::{Buffered, Rest},
    problem::{Problem, Wording},
};
use crate::{body::Body, names::REPLAYED};

/// The longest body that is kept. It leaves room for the headers in a record of 1 MiB.
pub(super) const LONGEST_BODY: usize = 1_000_000;

/// A cookie is for its first receiver alone, and the other two describe one connection.
const NOT_KEPT: [HeaderName; 3] = [SET_COOKIE, CONNECTION, TRANSFER_ENCODING];

type Fields = Vec<(String, ByteBuf)>;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Stored {
    Response {
        status: u16,
        headers: Fields,
        body: ByteBuf,
        trailers: Option<Fields>,
    },
    /// The handler has run, but has failed or has given a body that was too large.
    Lost,
}

impl Stored {
    pub(super) fn of(response: &Response<Buffered>) -> Self {
        let Buffered { data, rest: Rest::Complete(trailers) } = response.body() else { return Self::Lost };
        Self::Response {
            status: response.status().as_u16(),
            headers: to_fields(response.headers()),
            body: ByteBuf::from(data.to_vec()),
            trailers: trailers.as_ref().map(to_fields),
        }
    }

    pub(super) fn replay(self, wording: &Wording) -> Response<Body> {
        let mut response = self.into_response().unwrap_or_else(|| Problem::ResponseLost.response(wording));
        response.headers_mut().insert(REPLAYED, HeaderValue::from_static("true"));
        response
    }

    fn into_response(self) -> Option<Response<Body>> {
        let Self::Response { status, headers, body, trailers } = self else { return None };
        let trailers = match trailers {
            Some(fields) => Some(from_fields(fields)?),
            None => None,
        };
        let body = Buffered { data: Bytes::from(body.into_vec()), rest: Rest::Complete(trailers) };
        let mut response = Response::new(Body::new(body));
        *response.status_mut() = StatusCode::from_u16(status).ok()?;
        *response.headers_mut() = from_fields(headers)?;
        Some(response)
    }
}

fn to_fields(headers: &HeaderMap) -> Fields {
    let kept = headers.iter().filter(|(name, _)| !NOT_KEPT.contains(name));
    kept.map(|(name, value)| (name.to_string(), ByteBuf::from(value.as_bytes()))).collect()
}

fn from_fields(fields: Fields) -> Option<HeaderMap> {
    let mut headers = HeaderMap::new();
    for (name, value) in fields {
        headers.try_append(HeaderName::try_from(name).ok()?, HeaderValue::from_bytes(&value).ok()?).ok()?;
    }
    Some(headers)
}
