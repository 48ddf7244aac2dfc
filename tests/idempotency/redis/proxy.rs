//! A loopback proxy that counts, and can lose a reply.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
};

use crate::support::Charges;

#[derive(Default)]
pub struct Proxy {
    pub url: String,
    pub connections: Charges,
    pub replies: Charges,
    /// The server runs the next script, and its caller's connection breaks.
    pub loses_next_reply: AtomicBool,
}

impl Proxy {
    pub fn before(port: u16) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Arc::new(Self { url: format!("redis://{}", listener.local_addr().unwrap()), ..Self::default() });
        let shared = Arc::clone(&proxy);
        thread::spawn(move || {
            for client in listener.incoming().map(Result::unwrap) {
                shared.connections.make();
                let server = TcpStream::connect(("127.0.0.1", port)).unwrap();
                let (mut requests, mut to_server, proxy) =
                    (client.try_clone().unwrap(), server.try_clone().unwrap(), Arc::clone(&shared));
                thread::spawn(move || std::io::copy(&mut requests, &mut to_server));
                thread::spawn(move || proxy.relay_replies(server, client));
            }
        });
        proxy
    }

    fn relay_replies(&self, mut server: TcpStream, mut client: TcpStream) -> std::io::Result<()> {
        let mut reply = [0; 4096];
        while let length @ 1.. = server.read(&mut reply)? {
            self.replies.make();
            // Only our script answers with a pair.
            if reply.starts_with(b"*2") && self.loses_next_reply.swap(false, SeqCst) {
                break;
            }
            client.write_all(&reply[..length])?;
        }
        client.shutdown(Shutdown::Both)
    }
}
