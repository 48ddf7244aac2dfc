//! `#[enable_retry(OPTIONS)]`, and what a function can add to or take back from a block or a template.

use std::{future::pending, time::Duration};

use retry_runtime::{
    Backoff, CircuitBreaker, CircuitState, RetryBudget, RetryError, RetryTemplate, RetryTemplateBuilder, StopSignal,
    enable_retry, matcher, policy::Simple, recover, retryable, retrying,
};

use crate::support::{Fault, Flaky, Journal, instantly, ms, secs, sent, timed};

/// Counts the attempts that fail with `fault`.
fn attempts(fault: &Fault, call: impl FnOnce(&dyn Fn() -> Result<(), Fault>) -> Result<(), Fault>) -> u32 {
    let count = Flaky::down();
    assert_eq!(instantly(|| call(&|| count.call().map(drop).map_err(|_| fault.clone()))).as_ref(), Err(fault));
    count.calls()
}

struct Client {
    attempts: u32,
    service: Flaky,
}

#[enable_retry(max_attempts = self.attempts, backoff(delay = 100, multiplier = 2), attempt_timeout = "1s", context = ctx)]
impl Client {
    #[retryable(attempt_timeout = None)]
    fn inherits(&self) -> Result<u32, Fault> {
        self.service.call()
    }

    #[retryable(max_attempts = 2, backoff(delay = 7), attempt_timeout = None)]
    fn replaces(&self) -> Result<u32, Fault> {
        self.service.call()
    }

    #[retryable]
    async fn hangs(&self) -> Result<u32, Fault> {
        if ctx.attempt() < 4 { pending().await } else { Ok(ctx.attempt()) }
    }

    #[retryable(max_attempts = 2, attempt_timeout = None)]
    fn has_no_self() -> Result<u32, &'static str> {
        Err("down")
    }

    fn unmarked(&self) -> Result<u32, Fault> {
        self.service.call()
    }
}

fn client() -> Client {
    Client { attempts: 4, service: Flaky::down() }
}

#[test]
fn each_function_inherits_what_it_does_not_write() {
    assert_eq!(timed(|| client().inherits()).1, [100, 200, 400].map(ms));
    assert_eq!(timed(|| client().replaces()).1, [ms(7)]);
    assert_eq!(timed(Client::has_no_self).1, [ms(100)]);
    assert_eq!(timed(|| client().unmarked()).1, []);
    assert_eq!(sent(client().hangs()), Ok(4));
}

#[enable_retry(exclude = Fault::Denied, backoff(delay = 0), max_attempts = 4)]
mod house {
    use super::{Fault, enable_retry, retryable};

    type Body<'a> = &'a dyn Fn() -> Result<(), Fault>;

    #[retryable(exclude = [.., Fault::Status(404)])]
    pub fn adds(body: Body<'_>) -> Result<(), Fault> {
        body()
    }

    #[retryable(exclude = Fault::Status(404))]
    pub fn adds_without_dots(body: Body<'_>) -> Result<(), Fault> {
        body()
    }

    #[retryable(exclude = [])]
    pub fn drops(body: Body<'_>) -> Result<(), Fault> {
        body()
    }

    pub struct Inner;

    #[enable_retry(exclude = [.., Fault::Busy], max_attempts = 2)]
    impl Inner {
        #[retryable(exclude = [.., Fault::Status(404)])]
        pub fn adds(body: Body<'_>) -> Result<(), Fault> {
            body()
        }
    }
}

#[test]
fn dots_stand_for_the_blocks_list() {
    let faults = [Fault::Denied, Fault::Status(404), Fault::Busy, Fault::Status(500)];
    assert_eq!(faults.each_ref().map(|fault| attempts(fault, house::adds)), [1, 1, 4, 4]);
    assert_eq!(faults.each_ref().map(|fault| attempts(fault, house::adds_without_dots)), [1, 1, 4, 4]);
    assert_eq!(faults.each_ref().map(|fault| attempts(fault, house::drops)), [4, 4, 4, 4]);
    assert_eq!(faults.each_ref().map(|fault| attempts(fault, house::Inner::adds)), [1, 1, 1, 2]);
}

#[recover]
fn anything() {}

#[test]
fn dots_stand_for_the_templates_list() {
    let faults = [Fault::Denied, Fault::Status(404), Fault::Busy];
    let (builder, denied) = (RetryTemplate::for_errors::<Fault>, || matcher!(Fault => Fault::Denied));
    let bare = builder().build().unwrap();
    macro_rules! attempts_under {
        ($template:expr, $($options:tt)*) => {{
            let template = &$template;
            faults.each_ref().map(|fault| attempts(fault, |body| retrying!(template = template, $($options)*, || body())))
        }};
    }
    let excluding = builder().exclude(denied()).build().unwrap();
    assert_eq!(attempts_under!(excluding, exclude = [.., Fault::Status(404)]), [1, 1, 3]);
    assert_eq!(attempts_under!(excluding, exclude = Fault::Status(404)), [1, 1, 3]);
    assert_eq!(attempts_under!(excluding, exclude = []), [3, 3, 3]);
    assert_eq!(attempts_under!(bare, exclude = [.., Fault::Status(404)]), [3, 1, 3]);

    let including = builder().include(denied()).build().unwrap();
    assert_eq!(attempts_under!(including, include = [.., Fault::Status(404)]), [3, 3, 1]);
    assert_eq!(attempts_under!(bare, include = [.., Fault::Status(404)]), [3, 3, 3], "it had every error");

    let doubting = builder().in_doubt(denied()).build().unwrap();
    assert_eq!(attempts_under!(doubting, in_doubt = [.., Fault::Status(404)]), [1, 1, 3]);
    assert_eq!(attempts_under!(doubting, in_doubt = []), [3, 3, 3]);

    let keeping = builder().not_recoverable(denied()).build().unwrap();
    let is_recovered = |fault: &Fault| {
        retrying!(template = keeping, not_recoverable = [.., Fault::Status(404)], recover = anything, || Err(
            fault.clone()
        ))
        .is_ok()
    };
    assert_eq!(faults.each_ref().map(is_recovered), [false, false, true]);

    let opens = |fault: &Fault| {
        let breaker = CircuitBreaker::builder().failures(1).build().unwrap();
        let template = builder().trip_on(denied()).circuit_breaker(breaker.clone()).build().unwrap();
        let _ = retrying!(template = template, trip_on = [.., Fault::Status(404)], || Err::<(), _>(fault.clone()));
        breaker.state() == CircuitState::Open
    };
    assert_eq!(faults.each_ref().map(opens), [true, true, false]);
}

struct Audited {
    first: Journal,
    second: Journal,
    template: RetryTemplate,
}

#[enable_retry(listeners = [self.first])]
impl Audited {
    #[retryable(listeners = [.., self.second])]
    async fn adds(&mut self) -> Result<(), Fault> {
        Ok(())
    }
}

impl Audited {
    #[retryable(template = self.template, listeners = [.., self.second])]
    fn adds_to_template(&self) -> Result<(), Fault> {
        Ok(())
    }
}

#[test]
fn dots_keep_the_inherited_listeners() {
    let (first, second, third) = (Journal::default(), Journal::default(), Journal::default());
    let template = RetryTemplate::builder().listener(third.clone()).build().unwrap();
    let mut audited = Audited { first, second, template };
    assert_eq!((sent(audited.adds()), audited.adds_to_template()), (Ok(()), Ok(())));
    assert_eq!([&audited.first, &audited.second, &third].map(|journal| journal.entries().len()), [3, 6, 3]);
}

struct Shop<T>(T);

#[enable_retry(circuit_breaker(failures = 2), max_attempts = 1, on_give_up = |error, ctx| format!("{error} {:?}", ctx.refused_by()), map_error = |error| error.to_string())]
impl<T> Shop<T> {
    #[retryable(label = "own")]
    fn buy() -> Result<(), String> {
        Err("down".into())
    }

    #[retryable]
    async fn sell() -> Result<(), String> {
        Err("down".into())
    }

    #[retryable(circuit_breaker = None, on_give_up = None)]
    fn health() -> Result<(), String> {
        Err("ran".into())
    }

    #[retryable(circuit_breaker(failures = 2))]
    fn apart() -> Result<(), String> {
        Ok(())
    }
}

#[test]
fn a_blocks_breaker_is_shared_by_all_that_inherit_it() {
    sent(async {
        assert_eq!(Shop::<u8>::buy(), Err("down None".into()));
        assert!(Shop::<u16>::sell().await.is_err());
        let refusal = format!("the circuit breaker is open Some(\"{}::Shop<T>\")", module_path!());
        assert_eq!([Shop::<u8>::buy(), Shop::<u8>::sell().await], [Err(refusal.clone()), Err(refusal)]);
        assert_eq!([Shop::<u8>::health(), Shop::<u8>::apart()], [Err("ran".into()), Ok(())]);
    });
}

#[async_trait::async_trait]
trait Api {
    async fn get(&mut self) -> Result<u32, Fault>;
}

#[enable_retry(max_attempts = self.attempts, before_retry = |_| self.refresh().await, not_recoverable = Fault::Denied)]
#[async_trait::async_trait]
impl Api for Client {
    #[retryable]
    async fn get(&mut self) -> Result<u32, Fault> {
        self.service.call()
    }
}

#[enable_retry(before_retry = |_| self.refresh().await)]
impl Client {
    async fn refresh(&mut self) {
        tokio::task::yield_now().await;
        self.service = Flaky::failing(0);
    }

    #[retryable(before_retry = None)]
    fn cannot_await(&self) -> Result<u32, Fault> {
        self.service.call()
    }
}

#[test]
fn a_sync_function_takes_back_a_hook_that_awaits() {
    assert_eq!(sent(client().get()), Ok(1));
    assert_eq!(timed(|| client().cannot_await()), (Err(Fault::Busy), vec![secs(1); 2]));
}

#[enable_retry(timeout = "2500ms", max_attempts = 6)]
mod limited {
    use super::{Duration, Fault, retryable};

    #[retryable]
    pub fn inherits() -> Result<(), Fault> {
        Err(Fault::Busy)
    }

    #[retryable(timeout = None)]
    pub fn unsets() -> Result<(), Fault> {
        Err(Fault::Busy)
    }

    #[retryable(timeout = limit, backoff(multiplier = 2, max_delay = cap, reset_after = None))]
    pub async fn chooses(limit: Option<Duration>, cap: Option<u32>) -> Result<(), Fault> {
        Err(Fault::Busy)
    }
}

#[test]
#[cfg(not(default_build))]
fn none_unsets_a_blocks_duration() {
    assert_eq!([timed(limited::inherits).1.len(), timed(limited::unsets).1.len()], [2, 5]);
    let waits = |limit, cap| timed(|| smol::block_on(limited::chooses(limit, cap))).1;
    assert_eq!(waits(Some(secs(4)), None), [1, 2].map(secs));
    assert_eq!(waits(None, Some(3000)), [1, 2, 3, 3, 3].map(secs));
    assert_eq!(waits(None, None), [1, 2, 4, 8, 16].map(secs));
}

#[test]
fn none_unsets_each_option_of_a_template() {
    let builder = || RetryTemplate::for_errors::<Fault>().backoff(Backoff::fixed());
    macro_rules! assert_unsets {
        ($builder:expr, $option:ident = $none:expr $(, $setter:ident)?) => {
            let template = $builder.build().unwrap();
            let count = |template: &RetryTemplate<Fault>| timed(|| template.execute(|| Err::<(), _>(Fault::Busy))).1;
            assert_ne!(count(&template), [secs(1); 2], stringify!($option));
            let unset = timed(|| retrying!(template = template, $option = $none, || Err::<(), _>(Fault::Busy)));
            assert_eq!(unset, (Err(Fault::Busy), vec![secs(1); 2]), stringify!($option));
            $(assert_eq!(count(&template.to_builder().$setter().build().unwrap()), [secs(1); 2]);)?
        };
    }
    let (stopped, spent) = (StopSignal::new(), RetryBudget::builder().floor_per_second(0).build().unwrap());
    stopped.stop();
    let (breaker, unset) = (CircuitBreaker::builder().failures(1).build().unwrap(), None::<Duration>);
    assert_unsets!(builder().timeout(ms(1)), timeout = None, no_timeout);
    assert_unsets!(builder().timeout(ms(1)), timeout = unset);
    assert_unsets!(builder().attempt_timeout(ms(1)), attempt_timeout = None, no_attempt_timeout);
    assert_unsets!(builder().circuit_breaker(breaker), circuit_breaker = None, no_circuit_breaker);
    assert_unsets!(builder().budget(spent), budget = None, no_budget);
    assert_unsets!(builder().stop(stopped), stop = None, no_stop);
    assert_unsets!(builder().when(|_| false), when = None);
    assert_unsets!(builder().retry_after(|_| Some(secs(5))), retry_after = None);
    assert_unsets!(
        builder().retry_after(|_| Some(secs(1))).max_retry_after(ms(1)),
        max_retry_after = None,
        no_max_retry_after
    );
    assert_unsets!(builder().before_retry(|_| Err(RetryError::InDoubt.into())), before_retry = None);
}

#[test]
fn a_builder_adds_to_a_list_that_begins_with_dots() {
    let counts = |builder: RetryTemplateBuilder<Fault>| {
        let template = builder.build().unwrap();
        [Fault::Busy, Fault::Denied, Fault::Status(500)].map(|fault| attempts(&fault, |body| template.execute(body)))
    };
    let builder = RetryTemplate::for_errors::<Fault>;
    let house = builder().exclude(matcher!(Fault => Fault::Denied)).build().unwrap();
    assert_eq!(counts(house.to_builder().exclude(matcher!(Fault => [.., Fault::Busy]))), [1, 1, 3]);
    assert_eq!(counts(house.to_builder().exclude(matcher!(Fault => [Fault::Busy]))), [1, 1, 3]);

    let (busy, also_denied) = (matcher!(Fault => Fault::Busy), matcher!(Fault => [.., Fault::Denied]));
    assert_eq!(counts(builder().include(busy.clone()).include(also_denied.clone())), [3, 3, 1]);
    assert_eq!(counts(builder().in_doubt(busy.clone()).in_doubt(also_denied.clone())), [1, 1, 3]);
    assert_eq!(counts(builder().policy(Simple::new(3).include(busy.clone()).include(also_denied.clone()))), [3, 3, 1]);
    // With no list before it, `..` is the default, which is every error.
    assert_eq!(counts(builder().include(also_denied.clone())), [3, 3, 3]);
    assert_eq!(counts(builder().policy(Simple::new(3).include(also_denied.clone()))), [3, 3, 3]);

    let in_both = builder().include(busy.clone()).include(also_denied).exclude(busy).build().unwrap_err();
    assert!(in_both.to_string().contains("`Fault::Busy` is in both"), "{in_both}");
}

#[test]
fn a_builders_trip_on_can_add_to_the_retryable_errors() {
    let opens = |fault: Fault| {
        let breaker = CircuitBreaker::builder().failures(1).build().unwrap();
        let builder = RetryTemplate::for_errors::<Fault>().include(matcher!(Fault => Fault::Busy));
        let builder = builder.trip_on(matcher!(Fault => [.., Fault::Denied])).circuit_breaker(breaker.clone());
        assert!(builder.build().unwrap().execute(|| Err::<(), _>(fault.clone())).is_err());
        breaker.state() == CircuitState::Open
    };
    assert_eq!([Fault::Busy, Fault::Denied, Fault::Status(400)].map(opens), [true, true, false]);
}

#[test]
fn a_variant_of_a_template_can_drop_its_listeners() {
    let journal = Journal::default();
    let template = RetryTemplate::builder().listener(journal.clone()).build().unwrap();
    assert_eq!(template.to_builder().no_listeners().build().unwrap().execute(|| Ok::<_, Fault>(1)), Ok(1));
    assert!(journal.entries().is_empty());
    assert_eq!(template.execute(|| Ok::<_, Fault>(1)), Ok(1));
    assert!(!journal.entries().is_empty());
}
