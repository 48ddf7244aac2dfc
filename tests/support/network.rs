//! A loopback proxy that delays, freezes and cuts, as a network does.

#![allow(dead_code, reason = "each test program uses a part of it")]

use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU16, AtomicU32, AtomicUsize, Ordering::SeqCst},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

#[derive(Default)]
pub struct Network {
    pub port: u16,
    round_trip: Mutex<Duration>,
    /// For each connection and direction, or 0 for no limit.
    bytes_per_second: AtomicU32,
    server_port: AtomicU16,
    is_frozen: AtomicBool,
    /// Connections are numbered from 0, and those below this carry nothing any more.
    first_living: AtomicUsize,
    connections: AtomicUsize,
    sockets: Mutex<Vec<TcpStream>>,
}

impl Network {
    pub fn before(server_port: u16, round_trip: Duration) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let network = Arc::new(Self {
            port,
            round_trip: Mutex::new(round_trip),
            server_port: server_port.into(),
            ..Self::default()
        });
        let shared = Arc::clone(&network);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let number = shared.connections.fetch_add(1, SeqCst);
                // A server that is down closes the client's connection.
                let Ok(server) = TcpStream::connect(("127.0.0.1", shared.server_port.load(SeqCst))) else { continue };
                shared.relay(number, client.try_clone().unwrap(), server.try_clone().unwrap());
                shared.relay(number, server, client);
            }
        });
        network
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub fn connections(&self) -> usize {
        self.connections.load(SeqCst)
    }

    pub fn set_round_trip(&self, round_trip: Duration) {
        *self.round_trip.lock().unwrap() = round_trip;
    }

    pub fn limit_each_connection(&self, bytes_per_second: u32) {
        self.bytes_per_second.store(bytes_per_second, SeqCst);
    }

    /// New connections go to another server, as when a name moves in a failover.
    pub fn lead_to(&self, server_port: u16) {
        self.server_port.store(server_port, SeqCst);
    }

    /// While it is frozen, connections are accepted and bytes are held back.
    pub fn set_frozen(&self, is_frozen: bool) {
        self.is_frozen.store(is_frozen, SeqCst);
    }

    /// The connections made so far stay open and never carry another byte, as when a firewall forgets them.
    pub fn forget_connections(&self) {
        self.first_living.store(self.connections(), SeqCst);
    }

    /// Closes every connection, and loses what is on its way.
    pub fn cut(&self) {
        for socket in self.sockets.lock().unwrap().drain(..) {
            let _already_closed = socket.shutdown(Shutdown::Both);
        }
    }

    /// Carries one direction of a connection.
    fn relay(self: &Arc<Self>, number: usize, mut from: TcpStream, mut to: TcpStream) {
        to.set_nodelay(true).unwrap();
        self.sockets.lock().unwrap().push(to.try_clone().unwrap());
        let (sender, on_the_way) = mpsc::channel();
        let network = Arc::clone(self);
        thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(length @ 1..) = from.read(&mut buffer) {
                let due = Instant::now() + *network.round_trip.lock().unwrap() / 2;
                let _closed = sender.send((due, buffer[..length].to_vec()));
            }
        });
        let network = Arc::clone(self);
        thread::spawn(move || -> io::Result<()> {
            let is_forgotten = || number < network.first_living.load(SeqCst);
            for (due, bytes) in on_the_way {
                thread::sleep(due.saturating_duration_since(Instant::now()));
                let at_one_byte_per_second = Duration::from_secs(bytes.len() as u64);
                thread::sleep(
                    at_one_byte_per_second.checked_div(network.bytes_per_second.load(SeqCst)).unwrap_or_default(),
                );
                while network.is_frozen.load(SeqCst) {
                    thread::sleep(Duration::from_millis(5));
                }
                if !is_forgotten() {
                    to.write_all(&bytes)?;
                }
            }
            if is_forgotten() { Ok(()) } else { to.shutdown(Shutdown::Both) }
        });
    }
}
