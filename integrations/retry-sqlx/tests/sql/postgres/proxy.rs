//! A proxy that delays all that it carries, and decides the fate of each `COMMIT`, and of each statement on the key `fated`.

use std::{
    io,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream, UnixStream},
};

#[derive(Clone, Copy, Debug)]
pub enum Fate {
    Pass,
    /// The server commits, and the client's connection is closed in place of the reply.
    LoseReply,
    /// The client's connection is closed. The server's stays open, and never gets the `COMMIT`.
    LoseRequest,
    /// Both stay open, and nothing more passes.
    Freeze,
}

/// Gives the URL of the database through the proxy.
pub async fn start(socket: PathBuf, delay: Duration, fate: impl FnMut() -> Fate + Send + 'static) -> String {
    let (listener, fate) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(Mutex::new(fate)));
    let url = format!("postgres://bank@{}/postgres?sslmode=disable", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let fate = Arc::clone(&fate);
            tokio::spawn(relay(client, socket.clone(), delay, move || fate.lock().unwrap()()));
        }
    });
    url
}

async fn relay(mut client: TcpStream, socket: PathBuf, delay: Duration, fate: impl Fn() -> Fate) -> io::Result<()> {
    client.set_nodelay(true)?;
    let mut server = UnixStream::connect(socket).await?;
    let (mut request, mut reply) = (vec![0; 8192], vec![0; 8192]);
    loop {
        tokio::select! {
            length = server.read(&mut reply) => match length? {
                0 => return Ok(()),
                length => client.write_all(&reply[..length]).await?,
            },
            length = client.read(&mut request) => {
                let request @ [_, ..] = &request[..length?] else { return Ok(()) };
                tokio::time::sleep(delay).await;
                let is_fated = request.ends_with(b"COMMIT\0") || request.windows(6).any(|part| part == b":fated");
                match if is_fated { fate() } else { Fate::Pass } {
                    Fate::Pass => server.write_all(request).await?,
                    Fate::LoseReply => {
                        server.write_all(request).await?;
                        return server.read_u8().await.map(drop);
                    }
                    Fate::LoseRequest => {
                        drop(client);
                        return server.read_u8().await.map(drop);
                    }
                    Fate::Freeze => std::future::pending().await,
                }
            }
        }
    }
}
