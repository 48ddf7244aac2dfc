//! A breaker for each key, and what an operator can ask of a breaker or do to it.

use retry_runtime::{
    CircuitBreaker,
    CircuitState::{Closed, HalfOpen, Open},
    RetryError, RetryTemplate, recover, retryable, retrying,
    test_util::VirtualClock,
};

use crate::support::{Fault, Journal, instantly, secs, sent};

const OPEN: Result<(), Fault> = Err(Fault::Retry(RetryError::CircuitOpen));

fn reach(host: &str) -> Result<(), Fault> {
    if host.starts_with("down") { Err(Fault::Busy) } else { Ok(()) }
}

#[retryable(circuit_breaker(per = host, failures = 2, capacity = 3), backoff(delay = 0))]
fn get(host: &str) -> Result<(), Fault> {
    reach(host)
}

#[retryable(circuit_breaker(per = (host, port), failures = 2), backoff(delay = 0))]
async fn get_async(host: String, port: u16) -> Result<(), Fault> {
    reach(&host)
}

#[test]
fn each_key_has_a_breaker_of_its_own() {
    let (hosts, expected) = (["down", "down", "up", "down too"], [Err(Fault::Busy), OPEN, Ok(()), Err(Fault::Busy)]);
    assert_eq!(instantly(|| hosts.map(get)), expected);
    let (breaker, template) = (CircuitBreaker::default(), RetryTemplate::default());
    let through_template =
        |host| template.call().circuit_breaker(breaker.per(host), Fault::from).execute(|_| reach(host));
    assert_eq!(instantly(|| hosts.map(through_template)), expected);
    sent(async {
        for (host, expected) in hosts.into_iter().zip(expected) {
            assert_eq!(get_async(host.into(), 80).await, expected);
        }
        assert_eq!(get_async("down".into(), 443).await, Err(Fault::Busy));
    });
}

fn fail(breaker: &CircuitBreaker) -> Result<(), Fault> {
    retrying!(max_attempts = 1, circuit_breaker = breaker, || Err(Fault::Busy))
}

#[test]
fn a_full_table_drops_idle_closed_breakers_first() {
    instantly(|| {
        assert_eq!(["down 1", "down 2"].map(get), [Err(Fault::Busy), Err(Fault::Busy)]);
        assert!((0..1000).all(|number| get(&format!("up {number}")).is_ok()));
        assert_eq!(["down 1", "down 2"].map(get), [OPEN, OPEN]);

        let table = CircuitBreaker::builder().failures(2).capacity(4).build().unwrap();
        let held = table.per("held");
        assert!(fail(&held).is_err() && fail(&table.per("idle")).is_err());
        (0..1000).for_each(|number| drop(table.per(number)));
        assert!(fail(&held).is_err() && fail(&table.per("idle")).is_err());
        assert_eq!([table.per("held").state(), table.per("idle").state()], [Open, Closed]);
    });
}

#[test]
fn a_table_of_open_breakers_is_bounded_and_makes_room_once_they_are_stale() {
    let (clock, table) = (VirtualClock::new(), CircuitBreaker::builder().failures(2).capacity(100).build().unwrap());
    clock.run(|| {
        for key in 0..1000 {
            assert!(fail(&table.per(key)).is_err() && fail(&table.per(key)).is_err());
        }
        assert_eq!([899, 999].map(|key| table.per(key).state()), [Closed, Open]);
        let ran = (0..100).filter(|turn| fail(&table.per(("new", turn % 2))) == Err(Fault::Busy)).count();
        assert_eq!(ran, 4, "two new keys that fail in turn do not push each other out");

        clock.advance(secs(20));
        (1000..1300).for_each(|key| drop(table.per(key)));
        for _ in 0..2 {
            assert!((2000..2020).all(|key| fail(&table.per(key)) == Err(Fault::Busy)));
        }
        assert!((2000..2020).all(|key| table.per(key).state() == Open), "new keys have room to count their failures");
    });
}

#[test]
fn a_forced_breaker_stays_open_until_it_is_reset() {
    let (clock, journal) = (VirtualClock::new(), Journal::default());
    let breaker = CircuitBreaker::builder().failures(2).listener(journal.clone()).build().unwrap();
    clock.run(|| {
        assert_eq!(fail(&breaker), Err(Fault::Busy));
        breaker.force_open();
        clock.advance(secs(3600));
        assert_eq!((fail(&breaker), breaker.state(), breaker.retry_in()), (OPEN, Open, None));
        breaker.reset();
        assert_eq!((fail(&breaker), breaker.state()), (Err(Fault::Busy), Closed));
        breaker.reset();
        assert_eq!((fail(&breaker), breaker.state()), (Err(Fault::Busy), Closed), "a reset forgets the failures");
    });
    assert_eq!(journal.entries(), ["circuit closed to open", "circuit open to closed"]);
}

#[test]
fn a_probe_that_succeeds_does_not_undo_force_open() {
    let (clock, breaker) = (VirtualClock::new(), CircuitBreaker::builder().failures(1).build().unwrap());
    clock.run(|| {
        assert!(fail(&breaker).is_err());
        clock.advance(secs(20));
        let probe = retrying!(circuit_breaker = breaker, || {
            assert_eq!((breaker.state(), breaker.retry_in()), (HalfOpen, Some(secs(20))));
            breaker.force_open();
            Ok(())
        });
        assert_eq!([probe, fail(&breaker)], [Ok(()), OPEN]);
    });
}

#[test]
fn forcing_and_resetting_reach_the_breakers_of_its_keys() {
    let table = CircuitBreaker::default();
    let early = table.per("early");
    table.force_open();
    assert_eq!([early.state(), table.per("late").state()], [Open, Open]);
    table.reset();
    assert_eq!([early.state(), table.per("late").state(), table.per("later").state()], [Closed; 3]);
}

#[test]
fn retry_in_counts_down_to_the_probe() {
    let (clock, breaker) = (VirtualClock::new(), CircuitBreaker::builder().failures(1).build().unwrap());
    clock.run(|| {
        assert_eq!(breaker.retry_in(), None);
        assert!(fail(&breaker).is_err());
        let left = [0, 15, 15].map(|passed| {
            clock.advance(secs(passed));
            breaker.retry_in()
        });
        assert_eq!(left, [20, 5, 0].map(|left| Some(secs(left))));
    });
}

#[tokio::test(start_paused = true)]
async fn retry_in_goes_by_the_clock_of_the_calls() {
    let breaker = CircuitBreaker::builder().failures(1).build().unwrap();
    tokio::time::sleep(secs(1000)).await;
    assert!(retrying!(circuit_breaker = breaker, async || Err::<(), _>(Fault::Busy)).await.is_err());
    tokio::time::sleep(secs(12)).await;
    assert_eq!(breaker.retry_in(), Some(secs(8)));
}

#[recover(context = ctx)]
fn blame() -> Option<String> {
    ctx.refused_by().map(str::to_owned)
}

#[test]
fn the_context_names_the_breaker_that_refused() {
    let breaker = CircuitBreaker::builder().name("search").failures(2).build().unwrap();
    let call = |attempts: u32| {
        retrying!(max_attempts = attempts, circuit_breaker = breaker.per("secret host"), recover = blame, || Err(
            Fault::Busy
        ))
    };
    let named = || Ok(Some(breaker.name().to_owned()));
    assert_eq!(instantly(|| [1, 2, 1].map(call)), [Ok(None), named(), named()]);
    assert_eq!(breaker.name(), "search");
}
