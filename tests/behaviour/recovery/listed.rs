//! Wiring with `recover = ..`.

use std::{error::Error, fmt::Debug, io, pin::Pin, rc::Rc, sync::Arc};

use retry_runtime::{recover, retryable};

use self::fallbacks::{imported, imported_as as renamed};
use crate::support::{Fault, Flaky, instantly, sent};

mod fallbacks {
    use retry_runtime::recover;

    use crate::support::Fault;

    #[recover(Fault::Busy)]
    pub fn by_path() -> u32 {
        1
    }

    #[recover(Fault::Denied)]
    pub fn imported() -> u32 {
        2
    }

    #[recover]
    pub(super) fn imported_as(_: &Fault) -> u32 {
        3
    }
}

#[test]
fn by_path_by_import_and_still_callable() {
    #[retryable(max_attempts = 1, recover = [fallbacks::by_path, imported, renamed])]
    fn fail(error: Fault) -> Result<u32, Fault> {
        Err(error)
    }
    assert_eq!([Fault::Busy, Fault::Denied, Fault::Status(0)].map(fail), [Ok(1), Ok(2), Ok(3)]);
    assert_eq!((fallbacks::by_path(), imported(), renamed(&Fault::Busy)), (1, 2, 3));
}

#[test]
fn aliases_on_either_side_and_one_function_for_several() {
    type Count = io::Result<usize>;
    #[recover(io::ErrorKind::NotFound)]
    fn length(_: &io::Error, path: &str) -> Count {
        path.find('.').ok_or_else(|| io::Error::other("no dot"))
    }
    #[retryable(max_attempts = 1, recover = length)]
    fn spelled_out(_path: &str) -> Result<usize, io::Error> {
        Err(io::ErrorKind::NotFound.into())
    }
    #[retryable(max_attempts = 1, recover = length)]
    async fn aliased(_path: &str, _more: u8) -> Count {
        Err(io::ErrorKind::NotFound.into())
    }
    assert_eq!((spelled_out("a.b").unwrap(), sent(aliased("ab.c", 0)).unwrap()), (1, 2));
}

#[test]
fn async_handlers_and_send() {
    #[recover]
    async fn later(cause: &Fault, text: String) -> String {
        tokio::task::yield_now().await;
        format!("{cause} {text}")
    }
    #[recover]
    fn at_once(error: Box<dyn Error>) -> Result<String, Box<dyn Error>> {
        if error.is::<Fault>() { Ok("sync".to_owned()) } else { Err(error) }
    }
    #[recover(Fault::Busy)]
    async fn without_the_error() -> String {
        tokio::task::yield_now().await;
        "async".to_owned()
    }
    #[retryable(recover = later)]
    async fn sendable(text: String) -> anyhow::Result<String> {
        drop(text);
        Err(Fault::Busy.into())
    }
    #[retryable(recover = [at_once, without_the_error])]
    async fn boxed(error: Fault) -> Result<String, Box<dyn Error>> {
        Err(error.into())
    }
    assert_eq!(sent(sendable("text".into())).unwrap(), "busy text");
    assert_eq!([Fault::Denied, Fault::Busy].map(|error| sent(boxed(error)).unwrap()), ["sync", "async"]);
}

#[test]
fn generic_functions_and_borrowed_results() {
    #[recover]
    fn default<T: Default, E: Debug>(_: E) -> Result<T, E> {
        Ok(T::default())
    }
    #[retryable(max_attempts = 1, recover = default)]
    fn parse<T: std::str::FromStr<Err: Debug> + Default>(text: &str) -> Result<T, T::Err> {
        text.parse()
    }
    #[recover]
    fn whole<'a>(_: &Fault, text: &'a str, suffix: impl AsRef<str>) -> &'a str {
        text.trim_end_matches(suffix.as_ref())
    }
    #[retryable(max_attempts = 1, recover = whole)]
    fn first_word(text: &str, _suffix: impl AsRef<str>) -> Result<&str, Fault> {
        text.split_once(' ').map(|(first, _)| first).ok_or(Fault::Denied)
    }
    assert_eq!(parse::<u8>("x"), Ok(0));
    assert_eq!(first_word(&String::from("word!"), "!"), Ok("word"));
}

#[derive(Clone, Default)]
struct Account {
    name: String,
    parked: u32,
}

macro_rules! failing_methods {
    ($($method:ident($($receiver:tt)*) => $handler:ident;)*) => {$(
        #[retryable(max_attempts = 1, recover = Self::$handler)]
        fn $method($($receiver)*) -> Result<String, Fault> {
            Err(Fault::Busy)
        }
    )*};
}

#[allow(clippy::boxed_local, reason = "each receiver is tested")]
impl Account {
    failing_methods! {
        shared(&self) => read;
        unique(&mut self) => park;
        unique_served_by_shared(&mut self) => read;
        owned(self) => consume;
        owned_served_by_unique(self) => park;
        boxed(self: Box<Self>) => read;
        counted(self: Rc<Self>) => read;
        atomic(self: &Arc<Self>) => read;
        pinned(self: Pin<&mut Self>) => read;
        served_by_associated(&self) => associated;
    }

    #[recover]
    fn read(&self) -> String {
        self.name.clone()
    }

    #[recover]
    fn park(&mut self, _: Fault) -> String {
        self.parked += 1;
        format!("parked {}", self.parked)
    }

    #[recover]
    fn consume(self) -> String {
        self.name
    }

    #[recover]
    fn associated() -> String {
        format!("parked {}", Self::default().parked)
    }

    #[retryable(recover = Self::lend)]
    async fn borrowed(&self, service: &Flaky) -> Result<&str, Fault> {
        service.call_async().await.map(|_| "live")
    }

    #[recover]
    async fn lend(&self, _: &Fault, service: &Flaky) -> &str {
        tokio::task::yield_now().await;
        &self.name[..service.calls() as usize]
    }
}

#[test]
fn each_receiver() {
    let account = || Account { name: "name".into(), parked: 0 };
    let served_by_name = [
        account().shared(),
        account().unique_served_by_shared(),
        account().owned(),
        Box::new(account()).boxed(),
        Rc::new(account()).counted(),
        Arc::new(account()).atomic(),
        Pin::new(&mut account()).pinned(),
    ];
    assert_eq!(served_by_name.map(Result::unwrap), ["name"; 7]);
    let mut changed = account();
    assert_eq!(
        [changed.unique(), changed.unique(), changed.served_by_associated(), changed.owned_served_by_unique()]
            .map(Result::unwrap),
        ["parked 1", "parked 2", "parked 0", "parked 3"]
    );
    assert_eq!(sent(account().borrowed(&Flaky::down())), Ok("nam"));
}

#[test]
fn a_returned_future_keeps_out_what_its_author_kept_out() {
    struct Client(Arc<Flaky>);
    impl Client {
        #[retryable(recover = fallback)]
        fn fetch(&self, id: u32) -> impl Future<Output = Result<u32, Fault>> + 'static {
            let service = Arc::clone(&self.0);
            async move { service.call_async().await }
        }
    }
    #[recover]
    fn fallback(_: Fault, id: u32) -> u32 {
        id
    }
    let future = Client(Arc::new(Flaky::down())).fetch(7);
    assert_eq!(sent(future), Ok(7));
}

#[test]
fn a_success_is_left_alone() {
    #[retryable(recover = fallbacks::by_path)]
    fn fetch(service: &Flaky) -> Result<u32, Fault> {
        service.call()
    }
    assert_eq!(instantly(|| fetch(&Flaky::failing(2))), Ok(3));
}
