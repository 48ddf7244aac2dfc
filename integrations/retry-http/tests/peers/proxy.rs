//! A proxy that decides the fate of each piece of a reply. It runs on a thread of its own.

use std::{
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpSocket, TcpStream},
};

pub enum Fate {
    PassAfter(Duration),
    /// Closes the connection after this many of the piece's bytes.
    CutAt(usize),
    /// Holds the connection open and passes nothing more.
    Freeze,
}

/// Leads each connection to the next of `ports` in turn, and gives its own URL. `fate` is told the size of each piece.
pub fn start(ports: Vec<u16>, fate: impl FnMut(usize) -> Fate + Send + 'static) -> String {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let fate = Arc::new(Mutex::new(fate));
    let listener = {
        let _in_its_runtime = runtime.enter();
        socket.listen(4096).unwrap()
    };
    std::thread::spawn(move || {
        runtime.block_on(async {
            for port in ports.into_iter().cycle() {
                let (client, fate) = (listener.accept().await.unwrap().0, Arc::clone(&fate));
                tokio::spawn(relay(client, port, move |length| fate.lock().unwrap()(length)));
            }
        });
    });
    url
}

async fn relay(mut client: TcpStream, port: u16, fate: impl Fn(usize) -> Fate) -> io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) = (client.split(), server.split());
    let replies = async {
        let mut piece = vec![0; 1 << 16];
        loop {
            let length @ 1.. = from_server.read(&mut piece).await? else { return Ok(()) };
            match fate(length) {
                Fate::PassAfter(Duration::ZERO) => {}
                Fate::PassAfter(delay) => tokio::time::sleep(delay).await,
                Fate::CutAt(end) => return to_client.write_all(&piece[..end]).await,
                Fate::Freeze => std::future::pending().await,
            }
            to_client.write_all(&piece[..length]).await?;
        }
    };
    tokio::select! {
        requests = tokio::io::copy(&mut from_client, &mut to_server) => requests.map(drop),
        replies = replies => replies,
    }
}
