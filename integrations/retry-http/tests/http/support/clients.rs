//! The three ways to send a request, behind one function.

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full, combinators::BoxBody};
use hyper_util::{client::legacy, rt::TokioExecutor};
use retry_http::{HttpRetry, SendRetrying};
use tower::{ServiceBuilder, ServiceExt};

use super::BoxError;

pub type StreamBody = BoxBody<Bytes, BoxError>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Client {
    Reqwest,
    Middleware,
    Hyper,
}

pub fn reqwest_client() -> reqwest::ClientBuilder {
    reqwest::Client::builder().no_proxy()
}

/// Serves `app` in the background, and gives its URL.
pub async fn serve(app: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, app).into_future());
    url
}

impl Client {
    pub const ALL: [Self; 3] = [Self::Reqwest, Self::Middleware, Self::Hyper];
    pub const RESUMING: [Self; 2] = [Self::Reqwest, Self::Hyper];

    pub async fn send(self, policy: &HttpRetry, method: &str, url: &str) -> Result<Response<StreamBody>, BoxError> {
        self.send_bytes(policy, Request::builder().method(method).uri(url).body(Bytes::new())?).await
    }

    pub async fn send_bytes(
        self,
        policy: &HttpRetry,
        request: Request<Bytes>,
    ) -> Result<Response<StreamBody>, BoxError> {
        match self {
            Self::Hyper => through_hyper(policy, request.map(Full::new)).await,
            _ => self.through_reqwest(policy, request.try_into()?).await,
        }
    }

    pub async fn upload(
        self,
        policy: &HttpRetry,
        url: &str,
        body: StreamBody,
    ) -> Result<Response<StreamBody>, BoxError> {
        self.send_stream(policy, Request::put(url).body(body)?).await
    }

    pub async fn send_stream(
        self,
        policy: &HttpRetry,
        request: Request<StreamBody>,
    ) -> Result<Response<StreamBody>, BoxError> {
        match self {
            Self::Hyper => through_hyper(policy, request).await,
            _ => self.through_reqwest(policy, request.map(reqwest::Body::wrap).try_into()?).await,
        }
    }

    async fn through_reqwest(
        self,
        policy: &HttpRetry,
        request: reqwest::Request,
    ) -> Result<Response<StreamBody>, BoxError> {
        let client = reqwest_client().build()?;
        let response = match self {
            Self::Reqwest => reqwest::RequestBuilder::from_parts(client, request).send_retrying(policy).await?,
            _ => reqwest_middleware::ClientBuilder::new(client).with(policy.clone()).build().execute(request).await?,
        };
        Ok(Response::from(response).map(|body| body.map_err(Into::into).boxed()))
    }
}

async fn through_hyper<B>(policy: &HttpRetry, request: Request<B>) -> Result<Response<StreamBody>, BoxError>
where
    B: retry_http::RequestBody + http_body::Body<Data = Bytes, Error: Into<BoxError>> + Unpin,
{
    let client = legacy::Client::builder(TokioExecutor::new()).build_http();
    Ok(ServiceBuilder::new().layer(policy.layer()).service(client).oneshot(request).await?.map(BodyExt::boxed))
}
