//! The `http` crate's requests and responses, as an exchange sees them.

use http::{Extensions, HeaderMap, Method, Request, StatusCode, uri::Authority};

use crate::{
    body::Body,
    client::message::{BareHead, Head, Response, ResponseHead},
};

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

impl ResponseHead<Request<()>> for http::Response<Body> {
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
}

impl Response<Request<()>> for http::Response<Body> {
    fn into_body(self) -> Body {
        self.into_body()
    }

    fn map_body(self, map: impl FnOnce(Body) -> Body) -> Self {
        self.map(map)
    }
}
