//! A server stream of tonic's, whose request and items are numbers.

use std::{convert::Infallible, net::SocketAddr, time::Duration};

use bytes::{Buf, BufMut};
use futures_util::{Stream, stream};
use retry_runtime::retryable;
use tonic::{
    Request, Response, Status,
    codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder},
    transport::{Channel, Endpoint, Server, server::TcpIncoming},
};
use tower::service_fn;

struct Numbers;

impl Codec for Numbers {
    type Encode = u64;
    type Decode = u64;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Numbers {
    type Item = u64;
    type Error = Status;

    fn encode(&mut self, number: u64, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        buffer.put_u64(number);
        Ok(())
    }
}

impl Decoder for Numbers {
    type Item = u64;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<u64>, Status> {
        Ok(Some(buffer.get_u64()))
    }
}

#[allow(clippy::unused_async, reason = "it needs a runtime")]
async fn serve(last: u64) -> SocketAddr {
    let count = service_fn(move |after: Request<u64>| async move {
        Ok(Response::new(stream::iter((after.into_inner() + 1..=last).map(Ok))))
    });
    let service = service_fn(move |request: http::Request<tonic::body::Body>| async move {
        Ok::<_, Infallible>(tonic::server::Grpc::new(Numbers).server_streaming(count, request).await)
    });
    let incoming = TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap().with_nodelay(Some(true));
    let address = incoming.local_addr().unwrap();
    tokio::spawn(Server::builder().serve_with_incoming(service, incoming));
    address
}

#[retryable(resume = |number| after = *number, max_attempts = 50, backoff(delay = 1))]
async fn watch(channel: Channel, mut after: u64) -> Result<impl Stream<Item = Result<u64, Status>>, Status> {
    let mut client = tonic::client::Grpc::new(channel);
    client.ready().await.map_err(|error| Status::unavailable(error.to_string()))?;
    Ok(client.server_streaming(Request::new(after), "/Counter/Watch".parse().unwrap(), Numbers).await?.into_inner())
}

#[test]
fn each_item_comes_once_and_in_order() {
    crate::check(serve, async |address| {
        // A channel keeps its connection from one attempt to the next, so only its pings can end one that has stalled.
        let (ping, endpoint) = (Duration::from_millis(100), Endpoint::try_from(format!("http://{address}")).unwrap());
        let endpoint = endpoint.http2_keep_alive_interval(ping).keep_alive_timeout(ping).keep_alive_while_idle(true);
        watch(endpoint.initial_stream_window_size(16_384).connect_lazy(), 0).await.unwrap()
    });
}
