//! A generic argument is lent to each attempt where a reference has all its traits.

use std::{
    fmt::{self, Display},
    fs::File,
    io,
    net::{SocketAddr, TcpListener, TcpStream, ToSocketAddrs},
    path::Path,
};

use retry_runtime::{recover, retryable};

use super::flaky;
use crate::support::{Fault, Flaky, instantly, sent, timed};

/// Not `Clone`.
struct Name(&'static str);

impl Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl AsRef<Path> for Name {
    fn as_ref(&self) -> &Path {
        self.0.as_ref()
    }
}

#[allow(clippy::needless_pass_by_value, reason = "it stands for any function that takes its argument so")]
fn show(value: impl Display) -> String {
    value.to_string()
}

#[test]
fn a_path_and_an_address() {
    #[retryable]
    fn open<P: AsRef<Path>>(path: P) -> io::Result<File> {
        File::open(path)
    }
    #[retryable]
    fn connect(service: &Flaky, address: impl ToSocketAddrs) -> io::Result<SocketAddr> {
        service.call().map_err(io::Error::other)?;
        TcpStream::connect(address)?.peer_addr()
    }
    let (opened, waits) = timed(|| open(Name("no such file")));
    assert_eq!((opened.unwrap_err().kind(), waits.len()), (io::ErrorKind::NotFound, 2));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    assert_eq!(instantly(|| connect(&flaky(), address)).unwrap(), address);
}

#[test]
fn several_bounds_in_a_where_clause_and_a_closure() {
    #[retryable]
    async fn join<T, F>(service: &Flaky, first: T, second: T, change: F) -> Result<String, Fault>
    where
        T: Display + AsRef<Path> + Send,
        T: Sync,
        F: Fn(String) -> String,
    {
        let joined: String = [show(first), show(second)].into_iter().map(change).collect();
        Ok(format!("{joined} {}", service.call_async().await?))
    }
    assert_eq!(sent(join(&flaky(), Name("a"), Name("b"), |text| text.to_uppercase())).unwrap(), "AB 3");
}

#[test]
fn under_async_trait() {
    #[async_trait::async_trait]
    trait Greeter {
        #[retryable]
        async fn greet<N: Display + Send + Sync>(service: &Flaky, name: N) -> Result<String, Fault> {
            Ok(format!("{} {}", show(name), service.call()?))
        }
    }
    impl Greeter for () {}
    assert_eq!(sent(<()>::greet(&flaky(), Name("a"))).unwrap(), "a 3");
}

#[test]
fn recovery_gets_the_value_itself() {
    #[retryable(recover = describe)]
    fn greet<N: Display>(name: N) -> Result<String, String> {
        Err(show(name))
    }
    #[recover]
    fn describe<N: Display>(error: String, name: N) -> String {
        format!("{error} {name} {}", size_of::<N>())
    }
    assert_eq!(instantly(|| greet(7_u8)).unwrap(), "7 7 1");
}

#[test]
fn an_argument_that_can_be_cloned_still_is() {
    #[retryable]
    fn own<N: Display + Clone>(service: &Flaky, name: N) -> Result<usize, Fault> {
        let owned = name;
        service.call().map(|_| size_of_val(&owned))
    }
    assert_eq!(instantly(|| own(&flaky(), 7_u8)), Ok(1));
}
