//! Ranges, validators, rate limits, GOAWAY and a bad certificate, from a real nginx.

use std::{
    fs::{self, File},
    io::Write,
    net::TcpStream,
    path::PathBuf,
    process::{Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
    time::{Duration, SystemTime},
};

use rand::{Rng, SeedableRng, rngs::StdRng};
use retry_http::{Attempts, HttpRetry, SendRetrying};
use retry_runtime::Backoff;
use tokio::task::JoinSet;
use tonic::transport::{Channel, Server, server::TcpIncoming};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tower::{Layer, util::MapRequestLayer};

use crate::{
    Running, client,
    proxy::{self, Fate},
    server::{free_port, wait_until},
};

const CONFIG: &str = "
daemon off;
master_process off;
pid pid;
events { worker_connections 2000; }
http {
    access_log off;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
    limit_req_zone $server_port zone=all:1m rate=2r/s;
    server {
        listen 127.0.0.1:PLAIN;
        listen 127.0.0.1:SECURE ssl;
        ssl_certificate certificate; ssl_certificate_key key;
        location = /file { alias file; }
        location = /by_date { alias file; etag off; }
        location = /no_ranges { alias file; max_ranges 0; }
        location = /compressed { alias file; gzip on; gzip_types *; }
        location = /limited { alias file; limit_req zone=all; limit_req_status 429; add_header Retry-After 1 always; }
    }
    server {
        listen 127.0.0.1:FRONT http2;
        location / { grpc_pass grpc://127.0.0.1:BACK; }
    }
}";

struct Nginx {
    _process: Running,
    port: u16,
    secure_port: u16,
    /// It passes gRPC calls from the first port to the second.
    grpc_ports: [u16; 2],
    directory: tempfile::TempDir,
}

impl Nginx {
    /// Serves a file of random bytes, which was last changed an hour ago.
    fn serving(megabytes: usize) -> Self {
        let (directory, port, secure_port) = (tempfile::tempdir().unwrap(), free_port(), free_port());
        let config = CONFIG.replace("PLAIN", &port.to_string()).replace("SECURE", &secure_port.to_string());
        let grpc_ports = [free_port(), free_port()];
        let config = config.replace("FRONT", &grpc_ports[0].to_string()).replace("BACK", &grpc_ports[1].to_string());
        fs::write(directory.path().join("config"), config).unwrap();
        let certificate = "req -x509 -newkey rsa:2048 -nodes -subj /CN=shop -keyout key -out certificate".split(' ');
        assert!(Command::new("openssl").args(certificate).current_dir(&directory).output().unwrap().status.success());

        // The size of the block is prime, so bytes in the wrong place change the hash.
        let (mut block, mut file) = (vec![0; 1_000_003], File::create(directory.path().join("file")).unwrap());
        StdRng::seed_from_u64(1).fill_bytes(&mut block);
        for number in 0..megabytes {
            block[..8].copy_from_slice(&number.to_le_bytes());
            file.write_all(&block).unwrap();
        }
        file.set_modified(SystemTime::now() - Duration::from_hours(1)).unwrap();

        let process = Command::new("nginx").args(["-e", "stderr", "-c", "config", "-p"]).arg(directory.path()).spawn();
        let process = Running(process.expect("install nginx"));
        wait_until("nginx listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        Self { _process: process, port, secure_port, grpc_ports, directory }
    }

    fn file(&self) -> PathBuf {
        self.directory.path().join("file")
    }

    /// The URL of a proxy that cuts the connection after each `stretch` of bytes, and the number of its cuts.
    fn cut_every(&self, stretch: usize, most_cuts: u32) -> (String, Arc<AtomicU32>) {
        let (cuts, mut left) = (Arc::new(AtomicU32::new(0)), stretch);
        let counter = Arc::clone(&cuts);
        let fate = move |length| {
            if length < left || counter.load(SeqCst) == most_cuts {
                left = left.saturating_sub(length);
                return Fate::PassAfter(Duration::ZERO);
            }
            counter.fetch_add(1, SeqCst);
            Fate::CutAt(std::mem::replace(&mut left, stretch))
        };
        (proxy::start(vec![self.port], fate), cuts)
    }
}

fn quick() -> HttpRetry {
    HttpRetry::new(HttpRetry::template_builder().backoff(Backoff::none()).no_budget().build().unwrap())
}

#[test]
fn a_download_of_100_mb_that_is_cut_50_times_has_the_right_hash_and_takes_little_memory() {
    let nginx = Nginx::serving(100);
    let (url, cuts) = nginx.cut_every(1_912_345, 50);
    let mut hasher = Command::new("sha256sum").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (runtime, client) =
        (tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap(), client().build().unwrap());
    let allocations = allocation_counter::measure(|| {
        runtime.block_on(async {
            let mut response = client.get(format!("{url}/file")).send_retrying(&HttpRetry::default()).await.unwrap();
            while let Some(chunk) = response.chunk().await.unwrap() {
                hasher.stdin.as_ref().unwrap().write_all(&chunk).unwrap();
            }
        });
    });
    drop(hasher.stdin.take());
    let expected = Command::new("sha256sum").stdin(File::open(nginx.file()).unwrap()).output().unwrap().stdout;
    assert_eq!((hasher.wait_with_output().unwrap().stdout, cuts.load(SeqCst)), (expected, 50));
    println!("at most {} bytes on the heap", allocations.bytes_max);
    assert!(allocations.bytes_max < 4_000_000);
}

#[tokio::test]
async fn it_resumes_by_tag_or_by_date_and_not_without_ranges_or_with_compression() {
    let nginx = Nginx::serving(1);
    for (path, is_resumed) in [("file", true), ("by_date", true), ("no_ranges", false), ("compressed", false)] {
        let (url, cuts) = nginx.cut_every(300_000, 2);
        let response = client().build().unwrap().get(format!("{url}/{path}")).send_retrying(&quick()).await.unwrap();
        let body = response.bytes().await.ok();
        assert!(body.as_deref() == is_resumed.then_some(&fs::read(nginx.file()).unwrap()), "{path}");
        assert!(cuts.load(SeqCst) > u32::from(is_resumed), "{path}");
    }
}

#[tokio::test]
async fn a_file_that_changes_in_between_is_an_error() {
    for path in ["file", "by_date"] {
        let nginx = Nginx::serving(1);
        let (url, _) = nginx.cut_every(300_000, 1);
        let response = client().build().unwrap().get(format!("{url}/{path}")).send_retrying(&quick()).await.unwrap();
        fs::write(nginx.directory.path().join("new"), vec![0; 1_000_003]).unwrap();
        fs::rename(nginx.directory.path().join("new"), nginx.file()).unwrap();
        let error = anyhow::Error::from(response.bytes().await.unwrap_err());
        assert!(format!("{error:#}").contains("the resource has changed"), "{error:#}");
    }
}

#[tokio::test]
async fn it_waits_out_a_rate_limit() {
    let nginx = Nginx::serving(0);
    let (client, url, policy) =
        (client().build().unwrap(), format!("http://127.0.0.1:{}/limited", nginx.port), quick());
    // The policy has no backoff, so only `Retry-After` can make the attempts last for all three.
    let responses = futures_util::future::try_join_all([(); 3].map(|()| client.get(&url).send_retrying(&policy)));
    let responses = responses.await.unwrap();
    assert!(responses.iter().all(|response| response.status() == 200));
    assert!(responses.iter().any(|response| Attempts::of(response.extensions()).count() > 1));
}

#[tokio::test]
async fn a_bad_certificate_is_not_retried_with_either_back_end() {
    #[allow(deprecated, reason = "it builds much sooner than the default provider")]
    rustls::crypto::ring::default_provider().install_default().unwrap();
    let nginx = Nginx::serving(0);
    let cut = proxy::start(vec![nginx.secure_port], |_| Fate::CutAt(0)).replace("http", "https");
    // native-tls gives no cause for a handshake that ends early, so that cannot be told from a bad certificate.
    for (name, client, after_cut) in [("native", client(), 0), ("rustls", client().tls_backend_rustls(), 2)] {
        let client = client.build().unwrap();
        for (url, expected) in [(&format!("https://127.0.0.1:{}/file", nginx.secure_port), 0), (&cut, after_cut)] {
            let retries = Arc::new(AtomicU32::new(0));
            let counter = Arc::clone(&retries);
            let template = HttpRetry::template_builder().backoff(Backoff::none()).before_retry(move |_| {
                counter.fetch_add(1, SeqCst);
            });
            let error = client.get(url).send_retrying(&HttpRetry::new(template.build().unwrap())).await.unwrap_err();
            assert_eq!(retries.load(SeqCst), expected, "{name}: {error:?}");
            assert_eq!(format!("{error:?}").to_lowercase().contains("certificate"), *url != cut, "{error:?}");
        }
    }
}

/// nginx closes a connection after 1,000 requests, and hyper then cancels those that it has yet to send.
#[tokio::test(flavor = "multi_thread")]
async fn no_grpc_call_is_lost_or_repeated_at_a_goaway() {
    let (nginx, seen) = (Nginx::serving(0), Arc::new(AtomicU32::new(0)));
    let ([front, back], counter) = (nginx.grpc_ports, Arc::clone(&seen));
    let count = MapRequestLayer::new(move |request| {
        counter.fetch_add(1, SeqCst);
        request
    });
    let server = Server::builder().layer(count).add_service(tonic_health::server::health_reporter().1);
    tokio::spawn(server.serve_with_incoming(TcpIncoming::bind(([127, 0, 0, 1], back).into()).unwrap()));

    let channel = Channel::from_shared(format!("http://127.0.0.1:{front}")).unwrap().connect().await.unwrap();
    let client = HealthClient::new(HttpRetry::default().layer().layer(channel));
    let callers = (0..250).map(|_| client.clone()).map(|mut client| async move {
        for _ in 0..10 {
            client.check(HealthCheckRequest::default()).await.unwrap();
        }
    });
    callers.collect::<JoinSet<_>>().join_all().await;
    assert_eq!(seen.load(SeqCst), 2500);
}
