//! A subscription that reconnects for ever in the background, and shuts down gracefully.

use std::{io, net::SocketAddr};

use retry_examples::Narrator;
use retry_runtime::{StopSignal, retryable};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    sync::mpsc,
};

/// `reset_after` forgets earlier trouble once a connection has lasted a minute.
#[retryable(
    max_attempts = unlimited,
    backoff(delay = "50ms", multiplier = 2, max_delay = "30s", jitter = equal, reset_after = "1m"),
    stop = shutdown,
    listeners = [Narrator],
)]
async fn subscribe(address: SocketAddr, news: mpsc::UnboundedSender<String>, shutdown: StopSignal) -> io::Result<()> {
    let mut lines = BufReader::new(TcpStream::connect(address).await?).lines();
    loop {
        tokio::select! {
            line = lines.next_line() => news.send(line?.ok_or(io::ErrorKind::UnexpectedEof)?).map_err(io::Error::other)?,
            () = shutdown.stopped() => return Ok(()),
        }
    }
}

async fn run() -> anyhow::Result<Vec<String>> {
    let server = TcpListener::bind("127.0.0.1:0").await?;
    let (shutdown, (sender, mut news)) = (StopSignal::new(), mpsc::unbounded_channel());
    let subscriber = tokio::spawn(subscribe(server.local_addr()?, sender, shutdown.clone()));

    let mut heard = Vec::new();
    for edition in 1..=3 {
        // The server hangs up after each line.
        server.accept().await?.0.write_all(format!("edition {edition}\n").as_bytes()).await?;
        heard.extend(news.recv().await.inspect(|line| println!("{line}")));
    }
    shutdown.stop();
    // Stopped in a wait, it gives its last error; stopped while connected, `Ok`.
    println!("shut down: {:?}", subscriber.await?);
    Ok(heard)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    run().await.map(drop)
}

#[tokio::test]
async fn it_hears_each_edition_and_ends() {
    assert_eq!(run().await.unwrap(), ["edition 1", "edition 2", "edition 3"]);
}
