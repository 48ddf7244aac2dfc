//! Many callers and one server that limits or fails, through retry-http and through its peers.

use std::{
    fs,
    process::{Child, Command},
    sync::{
        Arc, Mutex,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use backon::{ExponentialBuilder, Retryable};
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware, Middleware, Next};
use reqwest_retry::{RetryTransientMiddleware, policies::ExponentialBackoff};
use retry_benches::{
    harness::{is_wanted, sized},
    runtime,
};
use retry_http::HttpRetry;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpSocket,
    task::JoinSet,
};

const DAY: Duration = Duration::from_hours(24);
const LIMITED: &str = "429 Slow\r\nretry-after: 1";
const DOWN: &str = "503 Down";

#[derive(Clone, Copy)]
enum Server {
    /// It admits 50 in each second of the clock, and from this second on half of that.
    Window {
        halves_at: u64,
    },
    /// It admits 50 in each second too, and sends no `Retry-After`.
    SilentWindow,
    /// It gains 50 tokens a second, and holds 20.
    Bucket,
    Nginx,
    Flaky,
    /// It tells 5% to wait, however few come.
    Shedding,
    DownFor(Duration),
}

#[derive(Clone, Copy)]
struct Load {
    name: &'static str,
    server: Server,
    callers: u32,
    calls: u32,
    /// The time between the starts of two callers.
    stagger: Duration,
    has_unlimited_attempts: bool,
}

const BURST: Load = Load {
    name: "admits 50 a second",
    server: Server::Window { halves_at: u64::MAX },
    callers: 200,
    calls: 500,
    stagger: Duration::ZERO,
    has_unlimited_attempts: false,
};

const LOADS: [Load; 9] = [
    BURST,
    Load { name: "the same, with no `Retry-After`", server: Server::SilentWindow, ..BURST },
    Load { name: "a token bucket", server: Server::Bucket, ..BURST },
    Load { name: "the limit halves", server: Server::Window { halves_at: 5 }, ..BURST },
    Load { name: "nginx's `limit_req`", server: Server::Nginx, ..BURST },
    Load { name: "fails 30% at random", server: Server::Flaky, callers: 3000, calls: 3000, ..BURST },
    Load {
        name: "tells 5% to wait",
        server: Server::Shedding,
        callers: 2000,
        calls: 2000,
        stagger: Duration::from_millis(10),
        ..BURST
    },
    Load {
        name: "dead",
        server: Server::DownFor(DAY),
        callers: 3000,
        calls: 3000,
        stagger: Duration::from_micros(3333),
        ..BURST
    },
    Load {
        name: "down for 3 s",
        server: Server::DownFor(Duration::from_secs(3)),
        callers: 500,
        has_unlimited_attempts: true,
        ..BURST
    },
];

impl Server {
    /// Gives a function from the time to the status of the next request.
    fn statuses(self) -> impl FnMut(Duration) -> &'static str + Send {
        let (mut window, mut bucket_full_at) = ((0, 0), Duration::ZERO);
        move |now| {
            window = (now.as_secs(), if window.0 == now.as_secs() { window.1 + 1 } else { 1 });
            let (is_served, refusal) = match self {
                Self::Window { halves_at } => (window.1 <= if window.0 < halves_at { 50 } else { 25 }, LIMITED),
                Self::SilentWindow => (window.1 <= 50, "429 Slow"),
                Self::Shedding => (rand::random_bool(0.95), LIMITED),
                Self::Bucket => {
                    let later = bucket_full_at.max(now) + Duration::from_millis(20);
                    let has_token = later <= now + Duration::from_millis(400);
                    bucket_full_at = if has_token { later } else { bucket_full_at };
                    (has_token, LIMITED)
                }
                Self::Flaky => (rand::random_bool(0.7), DOWN),
                Self::DownFor(time) => (now >= time, DOWN),
                Self::Nginx => (true, DOWN),
            };
            if is_served { "200 OK" } else { refusal }
        }
    }

    fn start(self) -> u16 {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let (listener, began, statuses) =
            (socket.listen(4096).unwrap(), Instant::now(), Arc::new(Mutex::new(self.statuses())));
        let port = listener.local_addr().unwrap().port();
        tokio::spawn(async move {
            loop {
                let (mut lines, statuses) =
                    (BufReader::new(listener.accept().await.unwrap().0).lines(), Arc::clone(&statuses));
                tokio::spawn(async move {
                    while let Some(line) = lines.next_line().await? {
                        if line.is_empty() {
                            let reply = format!(
                                "HTTP/1.1 {}\r\ncontent-length: 0\r\n\r\n",
                                statuses.lock().unwrap()(began.elapsed())
                            );
                            lines.get_mut().write_all(reply.as_bytes()).await?;
                        }
                    }
                    std::io::Result::Ok(())
                });
            }
        });
        port
    }
}

struct Nginx {
    process: Child,
    port: u16,
    _directory: tempfile::TempDir,
}

impl Nginx {
    fn in_front_of(server: u16) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let paths =
            ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|name| format!("{name}_temp_path temp;")).concat();
        let config = format!(
            "daemon off; master_process off; pid pid; error_log log; events {{ worker_connections 2000; }}
            http {{ access_log off; {paths} limit_req_zone $server_port zone=all:1m rate=50r/s;
                server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass http://127.0.0.1:{server};
                    limit_req zone=all burst=10 nodelay; limit_req_status 429; add_header Retry-After 1 always; }} }} }}"
        );
        fs::write(directory.path().join("config"), config).unwrap();
        let mut process = Command::new("nginx")
            .args(["-e", "log", "-c", "config", "-p"])
            .arg(directory.path())
            .spawn()
            .expect("install nginx");
        // It writes this once it listens. A connection would also succeed if something else had taken the port.
        while !directory.path().join("pid").exists() {
            assert!(process.try_wait().unwrap().is_none(), "nginx has ended");
            std::thread::sleep(Duration::from_millis(10));
        }
        Self { process, port, _directory: directory }
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Library {
    Ours,
    ReqwestRetry,
    Backon,
}

/// Counts the requests that are sent.
struct Counter(Arc<AtomicU32>);

#[async_trait::async_trait]
impl Middleware for Counter {
    async fn handle(
        &self,
        request: reqwest::Request,
        extensions: &mut http::Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        self.0.fetch_add(1, Relaxed);
        next.run(request, extensions).await
    }
}

impl Load {
    fn retries(self) -> u32 {
        if self.has_unlimited_attempts { u32::MAX } else { 2 }
    }

    fn client(self, library: Library, requests: Arc<AtomicU32>) -> ClientWithMiddleware {
        let builder = ClientBuilder::new(reqwest::Client::builder().no_proxy().build().unwrap());
        let patient =
            || HttpRetry::new(HttpRetry::template_builder().unlimited_attempts().timeout(DAY).build().unwrap());
        let builder = match library {
            Library::Ours => builder.with(if self.has_unlimited_attempts { patient() } else { HttpRetry::default() }),
            Library::ReqwestRetry => builder.with(RetryTransientMiddleware::new_with_policy(
                ExponentialBackoff::builder().build_with_max_retries(self.retries()),
            )),
            Library::Backon => builder,
        };
        builder.with(Counter(requests)).build()
    }

    /// The calls that are served, the requests that are sent, and the seconds that it takes.
    async fn run(self, library: Library) -> String {
        let port = self.server.start();
        let nginx = matches!(self.server, Server::Nginx).then(|| Nginx::in_front_of(port));
        let url = format!("http://127.0.0.1:{}/", nginx.as_ref().map_or(port, |nginx| nginx.port));
        let (requests, began) = (Arc::default(), Instant::now());
        let client = self.client(library, Arc::clone(&requests));
        let backoff = ExponentialBuilder::default().with_max_times(if library == Library::Backon {
            self.retries() as usize
        } else {
            0
        });
        let callers = (0..self.callers).map(|caller| (caller, client.clone(), url.clone()));
        let callers = callers.map(|(caller, client, url)| async move {
            tokio::time::sleep(self.stagger * caller).await;
            let mut served = 0;
            for _ in (caller..self.calls).step_by(self.callers as usize) {
                let get = || async { client.get(&url).send().await.map_err(drop)?.error_for_status().map_err(drop) };
                served += u32::from(get.retry(backoff).await.is_ok());
            }
            served
        });
        let served: u32 = callers.collect::<JoinSet<_>>().join_all().await.into_iter().sum();
        format!("{served}, {}, {:.1}", requests.load(Relaxed), began.elapsed().as_secs_f64())
    }
}

fn main() {
    println!("| Server | Calls | retry-http | reqwest-retry | backon |\n|---|--:|--:|--:|--:|");
    for load in LOADS.into_iter().filter(|load| is_wanted(load.name)) {
        let load = sized(load, Load { callers: 1, calls: 1, ..load });
        // Each library has a thread and a server of its own, and mostly waits.
        let start = |library| std::thread::spawn(move || runtime().block_on(load.run(library)));
        let cells =
            [Library::Ours, Library::ReqwestRetry, Library::Backon].map(start).map(|thread| thread.join().unwrap());
        println!("| {} | {} | {} |", load.name, load.calls, cells.join(" | "));
    }
}
