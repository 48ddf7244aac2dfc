//! retry-http against nginx, and in two server processes on one Redis. It needs `nginx`, `openssl` and `redis-server`,
//! and a limit of 10,000 open files.

mod nginx;
mod orders;
mod proxy;
#[path = "../../../../tests/support/server.rs"]
mod server;
mod shutdown;

use std::process::Child;

/// A process that ends with its test.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _has_exited = self.0.kill();
        self.0.wait().unwrap();
    }
}

fn client() -> reqwest::ClientBuilder {
    reqwest::Client::builder().no_proxy().tls_backend_native().tls_certs_only([])
}
