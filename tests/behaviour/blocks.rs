//! `retrying!`.

use std::{cell::Cell, io, sync::LazyLock};

use retry_runtime::{RetryContext, RetryError, RetryTemplate, recover, retryable, retrying};

use crate::support::{Fault, Flaky, Journal, instantly, ms, secs, sent, timed};

/// It fails twice, and is neither `Clone` nor `Sync`.
#[derive(Default)]
struct Connection(Cell<u32>);

impl Connection {
    fn read(&mut self) -> io::Result<u32> {
        *self.0.get_mut() += 1;
        if self.0.get() < 3 { Err(io::ErrorKind::TimedOut.into()) } else { Ok(self.0.get()) }
    }

    async fn read_async(&mut self) -> io::Result<u32> {
        tokio::task::yield_now().await;
        self.read()
    }
}

#[test]
fn the_block_borrows_locals_mutably() {
    let (mut connection, mut seen) = (Connection::default(), Vec::new());
    let rows = timed(|| {
        retrying!(max_attempts = 5, backoff(delay = 50), || {
            seen.push(seen.len());
            connection.read()
        })
        .unwrap()
    });
    assert_eq!((rows, seen), ((3, vec![ms(50); 2]), vec![0, 1, 2]));

    let mut connection = Connection::default();
    let rows = sent(async {
        retrying!(backoff(delay = 50), async || -> io::Result<_> { connection.read_async().await }).await
    });
    assert_eq!((rows.unwrap(), connection.0.get()), (3, 3));
}

#[test]
fn a_question_mark_or_a_return_ends_only_the_attempt() {
    fn sync(service: &Flaky) -> Result<u32, Fault> {
        let number = retrying!(max_attempts = 4, || {
            if service.call()? == 2 {
                return Err(Fault::Denied);
            }
            Ok(service.calls())
        })?;
        Ok(number * 10)
    }
    async fn asynchronous(service: &Flaky) -> Result<u32, Fault> {
        let number = retrying!(async || {
            if service.call_async().await? == 2 {
                return Err(Fault::Denied);
            }
            Ok(service.calls())
        })
        .await?;
        Ok(number * 10)
    }
    assert_eq!((instantly(|| sync(&Flaky::failing(1))), sent(asynchronous(&Flaky::failing(1)))), (Ok(30), Ok(30)));
}

#[test]
fn the_error_type_can_come_from_the_code_around() {
    #[derive(Debug, PartialEq)]
    struct Plain;

    impl From<Fault> for Plain {
        fn from(_: Fault) -> Self {
            Self
        }
    }

    fn sync(service: &Flaky, journal: &Journal) -> Result<u32, Plain> {
        retrying!(listeners = [journal], include = Plain, || Ok(service.call()? + 1))
    }
    async fn asynchronous(service: &Flaky, journal: &Journal) -> anyhow::Result<u32> {
        retrying!(listeners = [journal], async || Ok(service.call_async().await? + 1)).await
    }
    let journal = Journal::default();
    assert_eq!(instantly(|| sync(&Flaky::failing(1), &journal)), Ok(3));
    assert_eq!(sent(asynchronous(&Flaky::failing(1), &journal)).unwrap(), 3);
    let errors: Vec<_> = journal.entries().into_iter().filter(|entry| entry.starts_with("error")).collect();
    assert_eq!(errors, ["error 1 Plain", "error 1 busy"]);
}

#[test]
fn it_takes_the_context_and_has_its_functions_label() {
    let last = |ctx: &RetryContext| Err::<(), _>(format!("{} {}", ctx.label(), ctx.attempt()));
    let expected = Err(format!("{}::it_takes_the_context_and_has_its_functions_label 3", module_path!()));
    assert_eq!(instantly(|| retrying!(|ctx| last(ctx))), expected);
    assert_eq!(instantly(|| retrying!(context = named, || last(named),)), expected);
    assert_eq!(sent(retrying!(async |ctx: &RetryContext| last(ctx))), expected);
}

#[test]
fn the_other_ways_to_write_an_async_closure_are_taken() {
    let service = Flaky::failing(2);
    assert_eq!(sent(retrying!(|| async { service.call_async().await })), Ok(3));
    let owned = Flaky::failing(2);
    let spawnable: Box<dyn Future<Output = _> + Send + 'static> = Box::new(retrying!(async move || owned.call()));
    assert_eq!(sent(Box::into_pin(spawnable)), Ok(3));
}

#[recover(Fault::Busy)]
fn cached() -> u32 {
    100
}

#[test]
fn it_takes_the_attributes_options() {
    let (service, message) = (Flaky::down(), String::from("hello"));
    let (result, waits) = timed(|| {
        retrying!(
            include = Fault::Busy,
            timeout = "2500ms",
            max_attempts = 9,
            recover = cached,
            clone = [message],
            || {
                drop(message);
                service.call()
            }
        )
    });
    assert_eq!((result, waits, message.len()), (Ok(100), vec![secs(1); 2], 5));

    let guarded = || retrying!(circuit_breaker(failures = 1), || service.call());
    assert_eq!(instantly(|| [guarded(), guarded()]), [Err(Fault::Busy), Err(RetryError::CircuitOpen.into())]);
    let hung = retrying!(attempt_timeout = "5ms", async || -> Result<(), Fault> { std::future::pending().await });
    assert_eq!(sent(hung), Err(RetryError::AttemptTimedOut.into()));
}

struct Worker {
    retry: RetryTemplate,
    connection: Connection,
}

impl Worker {
    fn step(&mut self) -> io::Result<u32> {
        self.connection.read()
    }

    fn run(&mut self) -> io::Result<u32> {
        retrying!(template = self.retry, || self.step())
    }

    #[retryable(max_attempts = 2, backoff(delay = 0))]
    async fn nested(&mut self) -> io::Result<u32> {
        static TWICE: LazyLock<RetryTemplate> =
            LazyLock::new(|| RetryTemplate::builder().max_attempts(2).build().unwrap());
        retrying!(template = TWICE, async || self.connection.read_async().await).await
    }
}

#[async_trait::async_trait]
trait Job {
    async fn work(&mut self) -> io::Result<u32>;
}

#[async_trait::async_trait]
impl Job for Worker {
    async fn work(&mut self) -> io::Result<u32> {
        retrying!(template = self.retry, async || self.step()).await
    }
}

#[test]
fn a_template_can_be_a_field_of_what_the_block_changes() {
    let worker = || Worker { retry: RetryTemplate::default(), connection: Connection::default() };
    assert_eq!((worker().run().unwrap(), sent(worker().nested()).unwrap()), (3, 3));
    assert_eq!(sent(worker().work()).unwrap(), 3);
}
