//! An HTTP/1.1 server that sends whatever bytes it is told to, and ends each connection in the way that it is told to.

use std::{
    io,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpSocket, TcpStream},
};

#[derive(Clone, Copy)]
pub enum End {
    Close,
    Reset,
    /// Says no more, until the client closes.
    Stall,
}

#[derive(Clone)]
pub struct Reply {
    bytes: Vec<u8>,
    end: End,
}

impl Reply {
    /// Takes a head such as `200|content-length: 5`, and adds nothing to it but `connection: close`.
    pub fn raw(head: &str, body: impl AsRef<[u8]>) -> Self {
        let head = format!("HTTP/1.1 {} X{}\r\nconnection: close\r\n\r\n", &head[..3], head[3..].replace('|', "\r\n"));
        Self { bytes: [head.as_bytes(), body.as_ref()].concat(), end: End::Close }
    }

    pub fn whole(head: &str, body: &str) -> Self {
        Self::raw(&format!("{head}|content-length: {}", body.len()), body)
    }

    pub fn nothing(end: End) -> Self {
        Self::bytes("", end)
    }

    pub fn bytes(bytes: &str, end: End) -> Self {
        Self { bytes: bytes.into(), end }
    }

    pub fn then(self, end: End) -> Self {
        Self { end, ..self }
    }
}

/// Gives each reply of its script in turn, and then the last for ever.
pub struct RawServer {
    pub url: String,
    state: Arc<State>,
}

struct State {
    script: Vec<Reply>,
    /// The head of each request in lower case, and its body.
    requests: Mutex<Vec<(String, Vec<u8>)>>,
    open_connections: AtomicUsize,
}

/// A socket that holds a port on which nothing listens, and its URL.
pub fn closed_port() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    (socket, url)
}

impl RawServer {
    pub async fn start(script: impl Into<Vec<Reply>>) -> Self {
        Self::on(TcpListener::bind("127.0.0.1:0").await.unwrap(), script)
    }

    pub fn on(listener: TcpListener, script: impl Into<Vec<Reply>>) -> Self {
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(State { script: script.into(), requests: Mutex::default(), open_connections: 0.into() });
        let shared = Arc::clone(&state);
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let state = Arc::clone(&shared);
                state.open_connections.fetch_add(1, SeqCst);
                tokio::spawn(async move {
                    let _client_has_gone = state.answer(BufReader::new(socket)).await;
                    state.open_connections.fetch_sub(1, SeqCst);
                });
            }
        });
        Self { url, state }
    }

    pub fn count(&self) -> usize {
        self.state.requests.lock().unwrap().len()
    }

    pub fn open_connections(&self) -> usize {
        self.state.open_connections.load(SeqCst)
    }

    /// This header of each request, or `-`.
    pub fn headers(&self, name: &str) -> Vec<String> {
        self.state.requests.lock().unwrap().iter().map(|(head, _)| header(head, name).unwrap_or("-").into()).collect()
    }

    pub fn bodies(&self) -> Vec<Vec<u8>> {
        self.state.requests.lock().unwrap().iter().map(|(_, body)| body.clone()).collect()
    }
}

fn header<'a>(head: &'a str, name: &str) -> Option<&'a str> {
    head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
}

async fn line(socket: &mut BufReader<TcpStream>) -> io::Result<String> {
    let mut line = String::new();
    if socket.read_line(&mut line).await? == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(line) }
}

async fn bytes(socket: &mut BufReader<TcpStream>, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    socket.read_exact(&mut bytes).await?;
    Ok(bytes)
}

impl State {
    async fn answer(&self, mut socket: BufReader<TcpStream>) -> io::Result<()> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            head += &line(&mut socket).await?.to_lowercase();
        }
        let mut body = bytes(&mut socket, header(&head, "content-length").map_or(0, |n| n.parse().unwrap())).await?;
        while header(&head, "transfer-encoding").is_some() {
            let length = usize::from_str_radix(line(&mut socket).await?.trim(), 16).unwrap();
            body.extend(&bytes(&mut socket, length + 2).await?[..length]);
            if length == 0 {
                break;
            }
        }
        let reply = {
            let mut requests = self.requests.lock().unwrap();
            requests.push((head, body));
            &self.script[requests.len().min(self.script.len()) - 1]
        };
        socket.write_all(&reply.bytes).await?;
        match reply.end {
            End::Close => socket.shutdown().await,
            End::Reset => socket.get_ref().set_zero_linger(),
            End::Stall => socket.read_u8().await.map(drop),
        }
    }
}
