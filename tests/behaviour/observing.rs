//! What listeners, `tracing` and `metrics` are told.

use std::{
    io,
    sync::{Arc, Mutex},
};

#[cfg(not(default_build))]
use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use retry_runtime::{RetryTemplate, retryable};
#[cfg(not(default_build))]
use serde_json::{Value, json};

use crate::support::{Fault, Flaky, Journal, instantly, sent};

#[retryable(backoff(delay = 100, multiplier = 2), exclude = Fault::Denied)]
fn fetch(service: &Flaky, _secret: &str) -> Result<u32, Fault> {
    service.call()
}

#[retryable(max_attempts = 1, circuit_breaker(failures = 1), label = "guarded")]
fn guarded() -> Result<(), Fault> {
    Err(Fault::Busy)
}

#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Log {
    fn text(&self) -> String {
        String::from_utf8(self.0.lock().unwrap().clone()).unwrap()
    }
}

/// The events of `test`, each as its level and fields.
#[cfg(not(default_build))]
pub fn events(test: impl FnOnce()) -> Vec<Value> {
    let log = Log::default();
    let writer = log.clone();
    let subscriber =
        tracing_subscriber::fmt().json().flatten_event(true).without_time().with_max_level(tracing::Level::DEBUG);
    let _listening = crate::listening::listen(subscriber.with_writer(move || writer.clone()).finish());
    instantly(test);
    log.text().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
#[cfg(not(default_build))]
fn each_retry_and_give_up_is_an_event_without_the_arguments() {
    let label = "behaviour::observing::fetch";
    assert_eq!(
        events(|| assert!(fetch(&Flaky::down(), "hunter2").is_err())),
        [
            json!({"level": "INFO", "target": "retry", "message": "retrying", "label": label, "attempt": 1, "wait_ms": 100.0, "error": "busy"}),
            json!({"level": "INFO", "target": "retry", "message": "retrying", "label": label, "attempt": 2, "wait_ms": 200.0, "error": "busy"}),
            json!({"level": "WARN", "target": "retry", "message": "giving up", "label": label, "attempt": 3, "reason": "exhausted", "error": "busy"}),
        ]
    );
    assert_eq!(events(|| assert!(fetch(&Flaky::failing(1), "").is_ok()))[1]["message"], "succeeded after retrying");
    assert_eq!(events(|| assert!(fetch(&Flaky::failing(0), "").is_ok())).len(), 0);
}

#[test]
#[cfg(not(default_build))]
fn a_breakers_change_is_an_event() {
    let seen = events(|| assert!(guarded().is_err() && guarded().is_err()));
    assert_eq!(
        seen[0],
        json!({"level": "WARN", "target": "retry", "message": "circuit changed state", "breaker": "guarded", "from": "closed", "to": "open"})
    );
    assert_eq!((&seen[2]["level"], &seen[2]["breaker"]), (&json!("DEBUG"), &json!("guarded")));
}

#[test]
#[cfg(not(default_build))]
fn a_corrected_value_is_an_event() {
    #[retryable(max_attempts = attempts, backoff(multiplier = multiplier), timeout = timeout)]
    fn succeed(attempts: u32, multiplier: f64, timeout: std::time::Duration) -> Result<(), ()> {
        Ok(())
    }
    let problems = |attempts, multiplier, timeout| {
        let seen = events(|| succeed(attempts, multiplier, timeout).unwrap());
        seen.iter()
            .map(|event| event["problem"].as_str().unwrap().split('`').nth(1).unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(problems(0, 0.5, std::time::Duration::ZERO), ["max_attempts", "multiplier", "timeout"]);
    assert_eq!(problems(1, 1.0, std::time::Duration::from_secs(1)), [""; 0]);
}

#[test]
#[cfg(not(default_build))]
fn users_text_stays_text_and_is_bounded() {
    #[retryable(max_attempts = 1, label = label)]
    fn fail(label: &str, error: String) -> Result<(), String> {
        Err(error)
    }
    let log = Log::default();
    let writer = log.clone();
    let subscriber = tracing_subscriber::fmt().with_writer(move || writer.clone()).finish();
    let seen = events(|| {
        assert!(fail("long", "é".repeat(5000)).is_err());
        tracing::subscriber::with_default(subscriber, || {
            assert!(fail("a\nb {}", "x\n\u{1b}[31mERROR forged".into()).is_err());
        });
    });
    assert_eq!(seen[0]["error"], "é".repeat(512) + "…");
    assert!(log.text().lines().count() == 1 && !log.text().contains('\u{1b}'), "{}", log.text());
}

#[test]
fn the_default_label_is_the_functions_path() {
    struct Client;
    impl Client {
        #[retryable(context = ctx)]
        async fn name() -> Result<String, ()> {
            Ok(ctx.label().to_owned())
        }
    }
    let here = "behaviour::observing::the_default_label_is_the_functions_path";
    assert_eq!(sent(Client::name()).unwrap(), format!("{here}::Client::name"));
    let label =
        |template: RetryTemplate| template.call().execute(|context| Ok::<_, ()>(context.label().to_owned())).unwrap();
    assert_eq!(
        [RetryTemplate::default(), RetryTemplate::builder().label("own").build().unwrap()].map(label),
        [here, "own"]
    );
}

#[test]
#[cfg(not(default_build))]
fn counters_and_histograms() {
    let recorder = DebuggingRecorder::new();
    metrics::with_local_recorder(&recorder, || {
        instantly(|| {
            assert!(fetch(&Flaky::down(), "").is_err() && fetch(&Flaky::failing(1), "").is_ok() && guarded().is_err());
        });
    });
    let mut figures: Vec<_> = recorder
        .snapshotter()
        .snapshot()
        .into_vec()
        .into_iter()
        .map(|(key, _, _, value)| {
            let labels: Vec<_> = key.key().labels().map(|label| label.value().rsplit("::").next().unwrap()).collect();
            let value = match value {
                DebugValue::Counter(count) => count.to_string(),
                DebugValue::Histogram(samples) => format!("{samples:?}"),
                DebugValue::Gauge(level) => level.to_string(),
            };
            format!("{}{labels:?} {value}", key.key().name())
        })
        .collect();
    figures.sort();
    assert_eq!(
        figures,
        [
            r#"retry_attempts["fetch"] [3.0, 2.0]"#,
            r#"retry_attempts["guarded"] [1.0]"#,
            r#"retry_circuit_changes_total["guarded", "open"] 1"#,
            r#"retry_give_ups_total["fetch", "exhausted"] 1"#,
            r#"retry_give_ups_total["guarded", "exhausted"] 1"#,
            r#"retry_late_successes_total["fetch"] 1"#,
            r#"retry_retries_total["fetch"] 3"#,
            r#"retry_wait_seconds["fetch"] [0.1, 0.2, 0.1]"#,
        ]
    );
}

#[test]
fn a_listener_hears_no_close_while_a_panic_unwinds() {
    #[retryable(listeners = journal)]
    fn explode(journal: &Journal) -> Result<(), Fault> {
        panic!("in the body")
    }
    let journal = Journal::default();
    assert!(std::panic::catch_unwind(|| explode(&journal)).is_err());
    assert_eq!(journal.entries(), ["open"]);
}

#[test]
fn an_error_is_shown_by_whatever_it_implements() {
    #[derive(Debug)]
    struct OnlyDebug;
    struct Neither;
    #[retryable(max_attempts = 1, listeners = journal)]
    fn debug(journal: &Journal) -> Result<(), OnlyDebug> {
        Err(OnlyDebug)
    }
    #[retryable(max_attempts = 1, listeners = journal)]
    fn neither(journal: &Journal) -> Result<(), Neither> {
        Err(Neither)
    }
    let journal = Journal::default();
    assert!(debug(&journal).is_err() && neither(&journal).is_err());
    assert_eq!(journal.entries()[1], "error 1 OnlyDebug");
    assert!(journal.entries()[4].ends_with("::Neither"));
}

#[test]
#[cfg(not(default_build))]
fn a_log_has_each_cause_once() {
    #[retryable(max_attempts = 1)]
    fn load() -> anyhow::Result<()> {
        Err(anyhow::Error::from(Fault::Retry(retry_runtime::RetryError::InDoubt)).context("loading"))
    }
    let seen = events(|| assert!(load().is_err()));
    assert_eq!(seen[0]["error"], "loading: runtime: an earlier call with this idempotency key is in doubt");
}

#[test]
fn the_default_label_leaves_out_the_functions_generic_arguments() {
    #[retryable(context = ctx)]
    fn name<T>() -> Result<String, T> {
        Ok(ctx.label().to_owned())
    }
    let label = name::<Vec<fn() -> u8>>().unwrap();
    assert_eq!(label, "behaviour::observing::the_default_label_leaves_out_the_functions_generic_arguments::name");
}
#[test]
#[cfg(not(default_build))]
fn a_log_has_only_the_first_word_of_a_debug_and_no_secret_of_a_url() {
    #[derive(Debug)]
    #[allow(dead_code, reason = "only `Debug` reads it")]
    struct LoginError {
        password: &'static str,
    }
    let logged = |call: &dyn Fn()| {
        events(call).iter().filter_map(|event| Some(event["error"].as_str()?.to_owned())).collect::<Vec<_>>()
    };
    let (template, fail) =
        (retry_runtime::RetryTemplate::default(), || Err::<(), _>(LoginError { password: "hunter2" }));
    assert_eq!(logged(&|| drop(template.execute(fail))), ["LoginError"; 3]);
    let deliver = || drop(template.call().stateful(1, |_| LoginError { password: "" }).execute(|_| fail()));
    assert!(!logged(&|| (0..4).for_each(|_| deliver())).concat().contains("hunter2"));

    for (text, safe) in [
        ("error for url (http://shop.test/a?api_key=SECRET): down", "error for url (http://shop.test): down"),
        ("redis://ann:hunter2@10.0.0.1:6379/2 refused", "redis://10.0.0.1:6379 refused"),
        ("postgres://ann:hun/te?r#2@db/shop", "postgres://db"),
        ("no answer from https://hooks.test/T0/SECRET.", "no answer from https://hooks.test."),
        ("cut short at https://ann:hunt", "cut short at https://"),
        ("\"https://[::1]:80/?to=a@b.test#token\"\nws://x?y", "\"https://[::1]:80\"\nws://x"),
        ("postgres://app:2024/hunter2@db or postgres://app:p@ssword/1@db", "postgres:// or postgres://"),
        ("https://blog.test/@ann", "https://blog.test"),
        ("sqlserver://db;user=sa;password=hunter2", "sqlserver://db"),
        (r#"{"url":"https:\/\/api.test\/v1?token=hunter2"#, r#"{"url":"https:\/\/api.test"#),
        ("GET /orders?token=hunter2&next=https://a.test failed", "GET /orders failed"),
        ("https://api.test/find?for=two words&key=hunter2", "https://api.test words"),
        ("postgres://app:Xk]9;Qz@db/shop postgres://app:Xk]9/Qz@db/shop", "postgres://db postgres://db"),
        (r"https://SECRET;x@git.test/r http://CORP\ann:pw@proxy:8080", "https://git.test http://proxy:8080"),
        ("postgres://a:1,b:2/shop?password=P@ssw0rd", "postgres://"),
        ("https://api.test:8443/users?email=a@b.test", "https://api.test:8443"),
        ("/back?SECRET /back#token=SECRET", "/back /back"),
        (
            r#"{"of":"R&D","is":"a=5"} SET a=?,b=? flags&MASK==0"#,
            r#"{"of":"R&D","is":"a=5"} SET a=?,b=? flags&MASK==0"#,
        ),
        ("postgres://ann:my own words@db/shop is down", "postgres://db is down"),
        ("redis://db:6379 has refused a@b.test", "redis://db:6379 has refused a@b.test"),
        ("cannot open ann:hunter2@tcp(db:3306)/shop?tls=on", "cannot open ann@tcp(db:3306)/shop"),
        ("host=db password=hunter2 user=ann: refused", "host=db password= user=ann: refused"),
        (r"host=db password = 'it\'s ''my'' own' user=ann", "host=db password = user=ann"),
        ("Server=db; Pwd=my own words;User=ann", "Server=db; Pwd=;User=ann"),
        ("PGPASSWORD=\"cut sho", "PGPASSWORD="),
        ("postgres://app:p@SECRET?x=1@db/shop postgres://app:2024#a=b@db/shop", "postgres:// postgres://"),
        ("postgres://app:p@SECRET/x?y=1@db https://SECRET?a=b@git.test/r", "postgres:// https://"),
        ("words&user[password]=SECRET api.test?auth%5Btoken%5D=SECRET api.test?$key=SECRET", "words api.test api.test"),
        ("GET /login?at=12:30&pass=P@SECRET", "GET /login"),
        (
            r#"422: {"error":"quota","limit":100,"user":"ann@b.test"}"#,
            r#"422: {"error":"quota","limit":100,"user":"ann@b.test"}"#,
        ),
        (r#"{"dsn":"ann:SECRET@db"}"#, r#"{"dsn":"ann@db"}"#),
        ("[http://api:8080] has refused ann@b.test", "[http:// has refused ann@b.test"),
        ("Server=db;Password=my SECRET: connection refused", "Server=db;Password=: connection refused"),
        ("Password=my SECRET;Server=db;Pwd={ab;SECRET}", "Password=;Server=db;Pwd="),
        (r#"password=\"my SECRET\""#, "password="),
        ("cannot log in as scott/SECRET@db:1521 or 'ann/SE:CRET@db'", "cannot log in as scott@db:1521 or 'ann@db'"),
        (r#"app[ann]/SECRET@db "Scott"/SECRET@db"#, r#"app[ann]@db "Scott"@db"#),
        ("no /ann@b.test or img/big/logo@2x.png", "no /ann@b.test or img/big/logo@2x.png"),
        ("api.test/in?pass=p@SECRET api.test:443/in?pass=p@SECRET v1/cb#ab@SECRET", "api.test api.test v1"),
        ("app.test/a@b.test#token=SECRET cdn.test:80/a@2x.png?SECRET", "app.test@b.test cdn.test@2x.png"),
        ("is it down? a@b.test", "is it down? a@b.test"),
    ] {
        assert_eq!(logged(&|| _ = retry_runtime::retrying!(max_attempts = 1, || Err::<(), _>(text))), [safe]);
    }
}

#[test]
#[cfg(not(default_build))]
fn an_open_breaker_logs_its_change_and_no_warning_for_each_refusal() {
    #[retryable(max_attempts = 1, circuit_breaker(failures = 1))]
    fn fetch() -> Result<(), Fault> {
        Err(Fault::Busy)
    }
    let seen = events(|| (0..50).for_each(|_| drop(fetch())));
    let messages: Vec<_> = seen.iter().map(|event| event["message"].as_str().unwrap()).collect();
    assert_eq!(messages[..2], ["circuit changed state", "giving up"]);
    assert_eq!(messages[2..], ["refused by an open breaker"; 49]);
}
