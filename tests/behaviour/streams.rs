//! `resume`: a stream that is retried from where it broke.

use std::{
    collections::VecDeque,
    io,
    pin::Pin,
    rc::Rc,
    sync::{Arc, Mutex},
};

use futures_util::{
    FutureExt, Stream, StreamExt,
    stream::{self, BoxStream},
};
use retry_runtime::{
    Backoff, CircuitBreaker, CircuitState, RetryError, RetryTemplate, StopSignal, Throttle, enable_retry, retryable,
};
use tokio::time::{Instant, sleep};

use self::Step::{Break, Event, Quiet, Refuse};
use crate::support::{ms, secs};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
enum Fault {
    #[error("cut")]
    Cut,
    #[error("denied")]
    Denied,
    #[error(transparent)]
    Retry(#[from] RetryError),
}

#[derive(Clone)]
enum Step {
    Event,
    Quiet(u64),
    Break(Fault),
    /// It is the only step of its connection.
    Refuse(Fault),
}

const CUT: Step = Break(Fault::Cut);

/// A server that follows one script for each connection, and then ends each at once.
struct Feed {
    scripts: Mutex<VecDeque<Vec<Step>>>,
    began: Instant,
    /// The cursor and the second of each connection.
    opened: Mutex<Vec<(u64, u64)>>,
    /// Each open connection has a clone.
    connections: Arc<()>,
}

impl Feed {
    fn of(scripts: &[&[Step]]) -> Self {
        let scripts = Mutex::new(scripts.iter().map(|script| script.to_vec()).collect());
        Self { scripts, began: Instant::now(), opened: Mutex::default(), connections: Arc::default() }
    }

    fn open(&self, mut after: u64) -> Result<BoxStream<'static, Result<u64, Fault>>, Fault> {
        self.opened.lock().unwrap().push((after, self.began.elapsed().as_secs()));
        let (script, connection) = (self.scripts.lock().unwrap().pop_front(), Arc::clone(&self.connections));
        if let Some([Refuse(fault)]) = script.as_deref() {
            return Err(fault.clone());
        }
        Ok(Box::pin(async_stream::stream! {
            let _connection = connection;
            for step in script.unwrap_or_default() {
                match step {
                    Event => yield Ok({ after += 1; after }),
                    Quiet(seconds) => sleep(secs(seconds)).await,
                    Break(fault) | Refuse(fault) => yield Err(fault),
                }
            }
        }))
    }

    fn watch(&self, after: u64) -> BoxStream<'static, Result<u64, Fault>> {
        self.open(after).unwrap()
    }

    fn opened(&self) -> Vec<(u64, u64)> {
        self.opened.lock().unwrap().clone()
    }

    #[retryable(resume = |event| after = *event, exclude = Fault::Denied)]
    fn events(&self, mut after: u64) -> impl Stream<Item = Result<u64, Fault>> {
        self.watch(after)
    }

    #[retryable(resume = |event| after = *event, attempt_timeout = "10s")]
    async fn subscribe(&self, mut after: u64) -> Result<impl Stream<Item = Result<u64, Fault>>, Fault> {
        let events = self.open(after)?;
        sleep(ms(1)).await;
        Ok(events)
    }
}

/// All of a stream, which must be `Send`.
async fn all<T>(items: impl Stream<Item = T> + Send) -> Vec<T> {
    items.collect().await
}

#[tokio::test(start_paused = true)]
async fn it_goes_on_from_the_cursor_and_an_item_restores_the_attempts_and_the_backoff() {
    #[retryable(resume = |event| after = *event, backoff(delay = "1s", multiplier = 2))]
    fn events(feed: &Feed, mut after: u64) -> impl Stream<Item = Result<u64, Fault>> {
        feed.watch(after)
    }
    let feed = Feed::of(&[&[Event, Event, CUT, Event], &[CUT], &[Event, CUT], &[CUT], &[Event]]);
    assert_eq!(all(events(&feed, 10)).await, [Ok(11), Ok(12), Ok(13), Ok(14)]);
    assert_eq!(feed.opened(), [(10, 0), (12, 1), (12, 3), (13, 4), (13, 6)]);
}

#[tokio::test(start_paused = true)]
async fn an_error_that_is_not_retried_is_the_last_item() {
    let feed = Feed::of(&[&[Event, Break(Fault::Denied), Event]]);
    let mut events = feed.events(0);
    assert_eq!([events.next().await, events.next().await], [Some(Ok(1)), Some(Err(Fault::Denied))]);
    assert_eq!([events.next().await, events.next().await], [None, None]);

    let feed = Feed::of(&[&[Event, CUT], &[CUT], &[CUT], &[Event]]);
    assert_eq!((all(feed.events(0)).await, feed.opened().len()), (vec![Ok(1), Err(Fault::Cut)], 3));
}

#[tokio::test(start_paused = true)]
async fn a_clean_end_is_final_unless_it_reconnects() {
    #[retryable(resume = |event| after = *event, reconnect = true)]
    fn events(feed: &Feed, mut after: u64) -> impl Stream<Item = Result<u64, Fault>> {
        feed.watch(after)
    }
    let scripts: &[&[Step]] = &[&[Event], &[], &[Event]];
    assert_eq!(all(Feed::of(scripts).events(0)).await, [Ok(1)]);
    let feed = Feed::of(scripts);
    let read: Vec<_> = all(events(&feed, 0).map(|event| event.map_err(|error| error.to_string()))).await;
    assert_eq!(read, [Ok(1), Ok(2), Err("gave up after 3 attempts: the stream ended".to_owned())]);
    assert_eq!(feed.opened(), [(0, 0), (1, 1), (1, 2), (2, 3), (2, 4)]);
}

#[tokio::test(start_paused = true)]
async fn a_quiet_feed_reconnects_until_it_is_stopped_if_each_connection_lasts() {
    #[retryable(resume = |_| (), reconnect = true, stop = stop)]
    fn events(feed: &Feed, stop: &StopSignal) -> impl Stream<Item = Result<u64, Fault>> {
        feed.watch(0)
    }
    let (feed, stop) = (Feed::of(&[&[Quiet(1)][..]; 9]), StopSignal::new());
    let (read, ()) = tokio::join!(all(events(&feed, &stop)), sleep(ms(9500)).map(|()| stop.stop()));
    assert_eq!((read, feed.opened().len()), (vec![], 5));
}

#[tokio::test(start_paused = true)]
async fn a_connection_that_breaks_after_reset_after_restores_the_attempts() {
    #[retryable(resume = |_| (), backoff(reset_after = "10s"))]
    fn events(feed: &Feed) -> impl Stream<Item = Result<u64, Fault>> {
        feed.watch(0)
    }
    let (long, short): (&[Step], &[Step]) = (&[Quiet(11), CUT], &[Quiet(9), CUT]);
    let feed = Feed::of(&[long, long, long, long, short, short]);
    assert_eq!((all(events(&feed)).await, feed.opened().len()), (vec![Err(Fault::Cut)], 6));
}

#[tokio::test(start_paused = true)]
async fn an_async_function_gives_its_stream_once_that_is_open() {
    let refusal: &[Step] = &[Refuse(Fault::Cut)];
    assert_eq!(Feed::of(&[refusal; 3]).subscribe(0).await.err(), Some(Fault::Cut));

    let feed = Feed::of(&[refusal, &[Quiet(5), Event, CUT], refusal, refusal]);
    let events = feed.subscribe(0).await.unwrap();
    assert_eq!(feed.began.elapsed().as_secs(), 1);
    assert_eq!(all(events).await, [Ok(1), Err(Fault::Cut)]);
}

#[tokio::test(start_paused = true)]
async fn attempt_timeout_limits_the_silence_and_not_the_reader() {
    let feed = Feed::of(&[
        &[Quiet(9), Event, Quiet(9), Event, Quiet(11), Event],
        &[Event, Quiet(11)],
        &[Quiet(11)],
        &[Quiet(11)],
    ]);
    let events = feed.subscribe(0).await.unwrap();
    sleep(secs(100)).await;
    let read = all(events.then(async |event| (event, sleep(secs(100)).await).0)).await;
    assert_eq!(read, [Ok(1), Ok(2), Ok(3), Err(RetryError::AttemptTimedOut.into())]);
    assert_eq!(feed.opened(), [(0, 0), (2, 329), (3, 440), (3, 451)]);
}

#[tokio::test(start_paused = true)]
async fn timeout_counts_from_the_last_item_and_not_the_reader() {
    #[retryable(resume = |event| after = *event, max_attempts = unlimited, timeout = "5s", backoff(delay = "2s"))]
    async fn events(feed: &Feed, mut after: u64) -> Result<impl Stream<Item = Result<u64, Fault>>, Fault> {
        feed.open(after)
    }
    let feed = Feed::of(&[&[CUT], &[Quiet(50), Event, CUT], &[CUT], &[CUT], &[Event]]);
    let events = events(&feed, 0).await.unwrap();
    sleep(secs(100)).await;
    assert_eq!(all(events.then(async |event| (event, sleep(secs(100)).await).0)).await, [Ok(1), Err(Fault::Cut)]);
    assert_eq!(feed.opened(), [(0, 0), (0, 102), (1, 254), (1, 256)]);
}

#[tokio::test(start_paused = true)]
async fn nothing_runs_ahead_of_the_reader_and_dropping_it_stops_all() {
    let feed = Feed::of(&[&[Event, CUT], &[Event, Event]]);
    let mut events = feed.events(0);
    sleep(secs(9)).await;
    assert_eq!((feed.opened().len(), events.next().await), (0, Some(Ok(1))));
    sleep(secs(9)).await;
    assert_eq!((feed.opened().len(), Arc::strong_count(&feed.connections)), (1, 2));
    // A `next` that loses a `select!` loses no item, and the broken connection is closed before the wait.
    assert_eq!((events.next().now_or_never(), Arc::strong_count(&feed.connections)), (None, 1));
    assert_eq!(events.next().await, Some(Ok(2)));
    drop(events);
    assert_eq!(Arc::strong_count(&feed.connections), 1);
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_is_being_read_holds_up_no_other_call() {
    #[retryable(resume = |_| (), max_attempts = 1, circuit_breaker = breaker, throttle = throttle)]
    fn events(feed: &Feed, breaker: &CircuitBreaker, throttle: &Throttle) -> impl Stream<Item = Result<u64, Fault>> {
        feed.watch(0)
    }
    let breaker = CircuitBreaker::builder().failures(1).build().unwrap();
    let throttle = Throttle::builder().max_concurrent(1).build().unwrap();
    let feed = Feed::of(&[&[CUT], &[Event, Quiet(1000)], &[Event]]);
    assert_eq!(all(events(&feed, &breaker, &throttle)).await, [Err(Fault::Cut)]);
    assert_eq!(all(events(&feed, &breaker, &throttle)).await, [Err(RetryError::CircuitOpen.into())]);
    sleep(secs(100)).await;
    let mut probe = events(&feed, &breaker, &throttle);
    assert_eq!((probe.next().await, breaker.state()), (Some(Ok(1)), CircuitState::Closed));
    assert_eq!(all(events(&feed, &breaker, &throttle)).await, [Ok(1)]);
}

#[tokio::test(start_paused = true)]
async fn a_quiet_stream_that_has_been_opened_again_frees_its_place_and_a_refused_reconnection_is_an_error() {
    #[retryable(resume = |_| (), reconnect = true, template = template)]
    async fn events(
        feed: &Feed,
        template: &RetryTemplate<Fault>,
    ) -> Result<impl Stream<Item = Result<u64, Fault>>, Fault> {
        feed.open(0)
    }
    let (breaker, throttle) = (CircuitBreaker::default(), Throttle::builder().max_concurrent(1).build().unwrap());
    let template = RetryTemplate::for_errors().circuit_breaker(breaker.clone()).throttle(throttle).build().unwrap();
    let feeds = [(); 2].map(|()| Feed::of(&[&[CUT], &[Quiet(1000)]]));
    let by_method = template.stream((), |()| std::future::ready(feeds[0].open(0)), |(), _| ()).reconnect(true);
    let by_attribute = events(&feeds[1], &template).await.unwrap();
    let beside = async {
        sleep(secs(1)).await;
        let served = template.execute_async(async || Ok(7)).await;
        breaker.force_open();
        served
    };
    let refused = vec![Err(RetryError::CircuitOpen.into())];
    assert_eq!(tokio::join!(all(by_method), all(by_attribute), beside), (refused.clone(), refused, Ok(7)));
}

#[tokio::test(start_paused = true)]
async fn hooks_and_stop_act_as_in_any_call() {
    #[retryable(
        resume = |event| after = *event,
        stop = stop,
        before_retry = |_| if after == 2 { stop.stop() },
        on_give_up = |_, _| Fault::Denied,
        context = ctx,
    )]
    fn events(feed: &Feed, stop: &StopSignal, mut after: u64) -> impl Stream<Item = Result<u64, Fault>> {
        assert_eq!(u64::from(ctx.attempt()), after + 1);
        feed.watch(after)
    }
    let feed = Feed::of(&[&[Event, CUT], &[Event, CUT], &[Event]]);
    assert_eq!(all(events(&feed, &StopSignal::new(), 0)).await, [Ok(1), Ok(2), Err(Fault::Denied)]);
}

#[tokio::test(start_paused = true)]
async fn a_template_does_the_same() {
    #[retryable(resume = |event| after = *event, template = template, reconnect = true)]
    fn events<'a>(
        feed: &'a Feed,
        template: &'a RetryTemplate<Fault>,
        mut after: u64,
    ) -> BoxStream<'a, Result<u64, Fault>> {
        feed.watch(after)
    }
    let builder = RetryTemplate::for_errors::<Fault>().backoff(Backoff::fixed());
    let template = builder.attempt_timeout(secs(10)).map_error(Fault::from).build().unwrap();
    let scripts: &[&[Step]] = &[&[Event, CUT], &[Event, Quiet(11)], &[Event], &[Quiet(9), Event, CUT], &[CUT], &[CUT]];
    let (by_method, by_attribute) = (Arc::new(Feed::of(scripts)), Feed::of(scripts));
    let feed = Arc::clone(&by_method);
    let resumed = template.stream(0, move |after| std::future::ready(feed.open(after)), |after, event| *after = *event);
    let (spawned, read) =
        tokio::join!(tokio::spawn(all(resumed.reconnect(true))), all(events(&by_attribute, &template, 0)));
    let expected = vec![Ok(1), Ok(2), Ok(3), Ok(4), Err(Fault::Cut)];
    assert_eq!((&spawned.unwrap(), &read), (&expected, &expected));
    assert_eq!([by_method.opened(), by_attribute.opened()], [[(0, 0), (1, 1), (2, 12), (3, 13), (4, 23), (4, 24)]; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_hint_after_an_item_pauses_the_throttle() {
    let template = RetryTemplate::for_errors::<Fault>().throttle(Throttle::default()).retry_after(|_| Some(secs(30)));
    let (template, feed) = (template.max_attempts(1).build().unwrap(), Feed::of(&[&[Event, CUT]]));
    let events = template.stream(0, async |after| feed.open(after), |after, event| *after = *event);
    assert_eq!(events.collect::<Vec<_>>().await, [Ok(1), Err(Fault::Cut)]);
    assert_eq!(template.execute_async(async || Ok(feed.began.elapsed().as_secs())).await, Ok(30));
}

#[tokio::test(start_paused = true)]
async fn attempt_timeout_starts_again_at_each_opening() {
    async fn open_slowly(feed: &Feed, after: u64) -> Result<impl Stream<Item = Result<u64, Fault>> + use<>, Fault> {
        sleep(secs(6)).await;
        feed.open(after)
    }
    #[retryable(resume = |event| after = *event, attempt_timeout = "10s")]
    async fn events(feed: &Feed, mut after: u64) -> Result<impl Stream<Item = Result<u64, Fault>>, Fault> {
        open_slowly(feed, after).await
    }
    let [first, second] = [(); 2].map(|()| Feed::of(&[&[Quiet(6), Event, CUT], &[Quiet(6), Event]]));
    assert_eq!(all(events(&first, 0).await.unwrap()).await, [Ok(1), Ok(2)]);
    let template = RetryTemplate::for_errors::<Fault>().attempt_timeout(secs(10)).build().unwrap();
    let events = template.stream(0, |after| open_slowly(&second, after), |after, event| *after = *event);
    assert_eq!(events.collect::<Vec<_>>().await, [Ok(1), Ok(2)]);
}

mod shapes {
    use super::*;

    /// One number from `from`, and then an error while there are more below 3.
    fn burst(from: usize) -> impl Stream<Item = io::Result<usize>> + Send {
        stream::iter([Ok(from)].into_iter().chain((from < 2).then(|| Err(io::ErrorKind::TimedOut.into()))))
    }

    #[derive(Clone, Default)]
    struct Request {
        topic: String,
        from: usize,
    }

    #[retryable(resume = |number| request.from = number + 1, include = io::ErrorKind::TimedOut)]
    fn with_a_macro(mut request: Request, name: String) -> impl Stream<Item = io::Result<usize>> + 'static {
        async_stream::try_stream! {
            for await number in burst(request.from + name.len() + request.topic.len()) {
                yield number?;
            }
        }
    }

    #[retryable(resume = |number| seen.push(*number))]
    async fn erased(mut seen: Vec<usize>) -> anyhow::Result<impl Stream<Item = anyhow::Result<usize>>> {
        anyhow::ensure!(seen.len() < 9);
        Ok(burst(seen.len()).map(|number| Ok(number?)))
    }

    #[retryable(resume = |_| from += 1)]
    fn local(mut from: usize, zero: Rc<usize>) -> impl Stream<Item = io::Result<Rc<usize>>> {
        burst(from).map(move |number| Ok(Rc::new(number? + *zero)))
    }

    /// Each attempt makes this change again, so it moves no cursor.
    #[retryable(resume = |_| ())]
    fn changed_as_it_opens(mut request: Request) -> impl Stream<Item = io::Result<usize>> {
        let mut topic = String::new();
        for part in ["ne", "ws"] {
            topic += part;
        }
        let open = async move {
            request.topic.push_str(&topic);
            stream::iter(0..request.topic.len() - 1).map(Ok)
        };
        stream::once(open).flatten()
    }

    #[enable_retry(backoff(delay = "1h"))]
    impl Request {
        #[retryable(resume = |number| self.from = number + 1)]
        fn by_value(mut self) -> impl Stream<Item = io::Result<usize>> {
            burst(self.from)
        }

        #[retryable(resume = |_| ())]
        fn borrowing<'a>(&'a mut self, topic: &'a str) -> Pin<Box<dyn Stream<Item = io::Result<usize>> + Send + 'a>> {
            if topic.is_empty() {
                return Box::pin(stream::empty());
            }
            Box::pin(burst(self.from).inspect(move |number| self.from += usize::from(number.is_ok())))
        }
    }

    #[async_trait::async_trait]
    trait Source {
        async fn numbers(&self, from: usize) -> io::Result<BoxStream<'_, io::Result<usize>>>;
    }

    #[async_trait::async_trait]
    impl Source for Request {
        #[retryable(resume = |number| from = number + 1)]
        async fn numbers(&self, mut from: usize) -> io::Result<BoxStream<'_, io::Result<usize>>> {
            Ok(burst(self.from + from).boxed())
        }
    }

    async fn numbers<E: std::fmt::Debug>(items: impl Stream<Item = Result<usize, E>> + Send) -> Vec<usize> {
        all(items.map(Result::unwrap)).await
    }

    #[tokio::test(start_paused = true)]
    async fn each_gives_its_items_once_and_can_be_spawned() {
        let sent = tokio::spawn(async {
            [
                numbers(with_a_macro(Request::default(), String::new())).await,
                numbers(erased(Vec::new()).await.unwrap()).await,
                numbers(changed_as_it_opens(Request::default())).await,
                numbers(Request::default().by_value()).await,
                numbers(Request::default().borrowing("news")).await,
                numbers(Request::default().numbers(0).await.unwrap()).await,
            ]
        });
        assert_eq!(sent.await.unwrap(), [[0, 1, 2]; 6]);
        assert_eq!(local(0, Rc::new(0)).map(|number| *number.unwrap()).collect::<Vec<_>>().await, [0, 1, 2]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_never_gives_up_obeys_a_long_hint() {
    #[retryable(resume = |id| after = *id, max_attempts = attempts, retry_after = |_| Some(secs(120)))]
    fn events(feed: &Feed, mut after: u64, attempts: u32) -> impl Stream<Item = Result<u64, Fault>> {
        feed.open(after).unwrap()
    }
    for (attempts, expected) in [(u32::MAX, Ok(1)), (3, Err(Fault::Cut))] {
        let feed = Feed::of(&[&[CUT], &[Event]]);
        assert_eq!(events(&feed, 0, attempts).collect::<Vec<_>>().await, [expected]);
    }
    let template = RetryTemplate::for_errors::<Fault>().unlimited_attempts().retry_after(|_| Some(secs(120)));
    let feed = Feed::of(&[&[CUT], &[Event]]);
    let events = template.build().unwrap().stream(0, |after| std::future::ready(feed.open(after)), |_, _| ());
    assert_eq!((events.collect::<Vec<_>>().await, feed.began.elapsed()), (vec![Ok(1)], secs(120)));
}
