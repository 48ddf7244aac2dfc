//! Real server-sent events and a real gRPC stream, through a proxy that cuts and stalls them.

mod grpc;
mod proxy;
mod sse;

use std::{fmt::Debug, net::SocketAddr};

use futures_util::{Stream, StreamExt, stream};
use retry_runtime::retryable;
use tokio::runtime::{Builder, Runtime};

/// Reads the numbers from 1 to `last`, and gives the most bytes that this thread has held meanwhile.
fn read_up_to<E: Debug>(
    last: u64,
    subscribe: impl Future<Output: Stream<Item = Result<u64, E>> + Send + Unpin>,
) -> u64 {
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let memory = allocation_counter::measure(|| {
        runtime.block_on(async {
            let (mut numbers, mut expected) = (subscribe.await, 1..=last);
            while let Some(number) = numbers.next().await {
                assert_eq!(Some(number.unwrap()), expected.next());
            }
            assert_eq!(expected.next(), None);
        });
    });
    memory.bytes_max
}

/// Reads 100,000 numbers through 50 faults. `serve` starts a server that counts up to its argument.
fn check<E: Debug, Numbers: Stream<Item = Result<u64, E>> + Send + Unpin>(
    serve: impl AsyncFn(u64) -> SocketAddr,
    subscribe: impl AsyncFn(SocketAddr) -> Numbers,
) {
    let servers = Runtime::new().unwrap();
    let (address, connections) = servers.block_on(async { proxy::start(serve(100_000).await, 50).await });
    let bytes = read_up_to(100_000, subscribe(address));
    // hyper's read buffers can take 1.3 MB of that.
    assert!(bytes < 1_500_000 && connections() > 50, "{bytes} bytes, {} connections", connections());
}

#[test]
fn memory_grows_with_neither_items_nor_breaks() {
    #[retryable(resume = |number| after = *number, backoff(delay = 0), attempt_timeout = "1h")]
    fn count(last: u64, mut after: u64) -> impl Stream<Item = anyhow::Result<u64>> {
        let cut = (after + 10 < last).then(|| Err(std::io::Error::other("cut").into()));
        stream::iter((after + 1..=after + 10).map(Ok).chain(cut))
    }
    let [few, many] = [1000, 100_000].map(|last| read_up_to(last, async { count(last, 0) }));
    assert!(many <= few, "{few} bytes, and then {many}");
}
