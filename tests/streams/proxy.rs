//! A proxy that spoils its first connections midway.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use tokio::{
    io::{self, AsyncReadExt},
    net::{TcpListener, TcpStream},
};

/// Gives its address, and a way to count its connections. Of the first `faults`, every other one is cut, and the rest stall for ever.
pub async fn start(server: SocketAddr, faults: u32) -> (SocketAddr, impl Fn() -> u32) {
    let (listener, connections) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(AtomicU32::new(0)));
    let (address, counted, mut random) =
        (listener.local_addr().unwrap(), connections.clone(), StdRng::seed_from_u64(7));
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let number = counted.fetch_add(1, SeqCst);
            let bytes = if number < faults { random.random_range(1..20_000) } else { u64::MAX };
            tokio::spawn(relay(client, server, bytes, number % 2 == 0));
        }
    });
    (address, move || connections.load(SeqCst))
}

async fn relay(mut client: TcpStream, server: SocketAddr, bytes: u64, stalls: bool) -> io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let ((mut requests, mut to_client), (replies, mut to_server)) = (client.split(), server.split());
    let replying = async {
        io::copy(&mut replies.take(bytes), &mut to_client).await?;
        if stalls { std::future::pending().await } else { Ok(()) }
    };
    tokio::select! {
        ended = io::copy(&mut requests, &mut to_server) => ended.map(drop),
        ended = replying => ended,
    }
}
