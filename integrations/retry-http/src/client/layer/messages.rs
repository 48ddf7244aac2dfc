//! The `http` crate's requests and responses, as an exchange sees them.

use http::{Extensions, HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode, Uri, Version, uri::Authority};

use crate::{
    body::Body,
    client::message::{BareHead, Head, Response},
};

/// A request's head, kept in case there is a second attempt.
///
/// Most copies are never read, so the headers are a list. That takes one allocation, where a `HeaderMap` takes two.
#[derive(Default)]
pub(super) struct HeadCopy {
    method: Method,
    uri: Uri,
    version: Version,
    headers: Vec<(HeaderName, HeaderValue)>,
    extensions: Extensions,
}

impl HeadCopy {
    #[inline]
    pub(super) fn of<B>(request: &Request<B>) -> Self {
        let mut headers = Vec::with_capacity(request.headers().len());
        for (name, value) in request.headers() {
            headers.push((name.clone(), value.clone()));
        }
        Self {
            headers,
            method: request.method().clone(),
            version: request.version(),
            extensions: request.extensions().clone(),
            uri: request.uri().clone(),
        }
    }

    pub(super) fn method(&self) -> &Method {
        &self.method
    }

    pub(super) fn authority(&self) -> Option<&str> {
        self.uri.authority().map(Authority::as_str)
    }

    pub(super) fn into_head(self) -> Request<()> {
        let (mut head, ()) = Request::new(()).into_parts();
        (head.method, head.uri, head.version, head.extensions) = (self.method, self.uri, self.version, self.extensions);
        for (name, value) in self.headers {
            head.headers.append(name, value);
        }
        Request::from_parts(head, ())
    }
}

impl<B> Head for Request<B> {
    fn method(&self) -> &Method {
        self.method()
    }

    fn authority(&self) -> Option<&str> {
        self.uri().authority().map(Authority::as_str)
    }

    fn path(&self) -> &str {
        self.uri().path()
    }

    fn headers(&self) -> &HeaderMap {
        self.headers()
    }

    fn headers_mut(&mut self) -> &mut HeaderMap {
        self.headers_mut()
    }
}

impl BareHead for Request<()> {
    fn duplicate(&self) -> Self {
        self.clone()
    }
}

impl Response<Request<()>> for http::Response<Body> {
    fn status(&self) -> StatusCode {
        self.status()
    }

    fn headers(&self) -> &HeaderMap {
        self.headers()
    }

    fn extensions_mut(&mut self) -> &mut Extensions {
        self.extensions_mut()
    }

    fn redirected_to(&self, _: &Request<()>) -> Option<&str> {
        None
    }

    fn into_body(self) -> Body {
        self.into_body()
    }

    fn map_body(self, map: impl FnOnce(Body) -> Body) -> Self {
        self.map(map)
    }
}
