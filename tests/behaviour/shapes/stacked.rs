//! Beside `#[async_trait]` and `#[instrument]`.

use std::cell::Cell;

use async_trait::async_trait;
use retry_runtime::retryable;
use tracing::{Span, instrument, span::Id};

use super::flaky;
use crate::support::{Fault, Flaky, instantly, sent};

/// Neither `Clone` nor `Sync`.
#[derive(Default)]
struct Client {
    spans: Vec<Option<Id>>,
    limit: Cell<u32>,
}

impl Client {
    fn tick(&mut self) -> Result<usize, Fault> {
        self.spans.push(Span::current().id());
        if self.spans.len() < 3 { Err(Fault::Busy) } else { Ok(self.spans.len()) }
    }
}

struct Token;

#[async_trait]
trait Api {
    async fn plain(&mut self, text: String, pair: (String, u8), token: Token) -> Result<usize, Fault>;
    async fn retry_outside(&mut self, token: Token) -> Result<usize, Fault>;
    async fn retry_inside(&mut self, token: Token) -> Result<usize, Fault>;
}

#[async_trait]
impl Api for Client {
    #[retryable(max_attempts = self.limit.get())]
    async fn plain(&mut self, mut text: String, (first, _): (String, u8), token: Token) -> Result<usize, Fault> {
        let _borrowed = &token;
        text.push('!');
        assert_eq!([text, first].concat(), "a!b");
        self.tick()
    }

    #[retryable]
    #[instrument(skip_all)]
    async fn retry_outside(&mut self, token: Token) -> Result<usize, Fault> {
        let _borrowed = &token;
        self.tick()
    }

    #[instrument(skip_all, err)]
    #[retryable]
    async fn retry_inside(&mut self, token: Token) -> Result<usize, Fault> {
        let _borrowed = &token;
        self.tick()
    }
}

#[test]
fn async_trait_methods() {
    let mut client = Client { limit: Cell::new(3), ..Client::default() };
    assert_eq!(sent(client.plain("a".into(), ("b".into(), 0), Token)), Ok(3));
}

#[test]
fn async_trait_default_methods() {
    struct Defaults;
    #[async_trait]
    trait Provider: Sync {
        #[retryable]
        async fn provided(&self, service: &Flaky) -> Result<u32, Fault> {
            service.call_async().await
        }
    }
    impl Provider for Defaults {}
    assert_eq!(sent(Defaults.provided(&flaky())), Ok(3));
}

#[test]
fn async_trait_without_send() {
    #[async_trait(?Send)]
    trait Local {
        async fn get(&self) -> Result<u32, Fault>;
    }
    #[async_trait(?Send)]
    impl Local for std::rc::Rc<Flaky> {
        #[retryable(backoff(delay = 0))]
        async fn get(&self) -> Result<u32, Fault> {
            self.call_async().await
        }
    }
    assert_eq!(smol::block_on(std::rc::Rc::new(flaky()).get()), Ok(3));
}

impl Client {
    #[retryable]
    #[instrument(skip_all)]
    fn sync_outside(&mut self, token: &Token) -> Result<usize, Fault> {
        let _borrowed = &token;
        self.tick()
    }

    #[instrument(skip_all, ret, err)]
    #[retryable]
    fn sync_inside(&mut self, text: String) -> Result<usize, Fault> {
        drop(text);
        self.tick()
    }

    #[retryable]
    #[instrument(skip_all, err)]
    async fn async_outside(&mut self, token: Token) -> Result<usize, Fault> {
        let _borrowed = &token;
        self.tick()
    }

    #[instrument(skip_all, ret)]
    #[retryable]
    async fn async_inside(&mut self, token: Token) -> Result<usize, Fault> {
        let _borrowed = &token;
        self.tick()
    }

    #[instrument(skip_all)]
    #[retryable]
    fn future_inside(&mut self) -> impl Future<Output = Result<usize, Fault>> {
        async move { self.tick() }
    }
}

#[test]
fn instrument_in_either_order_gives_one_span_for_the_call() {
    type Call = fn(&mut Client) -> Result<usize, Fault>;
    let calls: [Call; 7] = [
        |client| instantly(|| client.sync_outside(&Token)),
        |client| instantly(|| client.sync_inside(String::new())),
        |client| sent(client.async_outside(Token)),
        |client| sent(client.async_inside(Token)),
        |client| sent(client.future_inside()),
        |client| sent(client.retry_outside(Token)),
        |client| sent(client.retry_inside(Token)),
    ];
    for (index, call) in calls.into_iter().enumerate() {
        let mut client = Client::default();
        let _listening = crate::listening::listen(tracing_subscriber::registry());
        assert_eq!(call(&mut client), Ok(3), "call {index}");
        // The registry never gives one id to two spans.
        assert!(
            client.spans[0].is_some() && client.spans.iter().all(|span| *span == client.spans[0]),
            "call {index}: {:?}",
            client.spans
        );
    }
}

#[test]
#[allow(clippy::needless_pass_by_value, reason = "the body only borrows, which is the point")]
fn two_of_our_own_still_clone_only_what_is_given_away() {
    /// Not `Clone`.
    #[derive(PartialEq)]
    struct Job(u32);
    #[retryable(max_attempts = 2, timeout = "1h")]
    #[retryable(max_attempts = 2)]
    fn run(service: &Flaky, job: Job) -> Result<u32, Fault> {
        let number = job.0;
        if Job(number) == job { service.call() } else { Err(Fault::Denied) }
    }
    assert_eq!(instantly(|| run(&Flaky::failing(3), Job(1))), Ok(4));
}
