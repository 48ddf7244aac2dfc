//! The keys of each list of options.
//!
//! Each list is an enum that its parser matches in full. The rows of the top list are in `retry-options`.

use retry_options::{ROWS, Row};

/// One list of options, as error messages describe it.
pub(super) struct OptionList {
    pub(super) name: &'static str,
    rows: &'static [&'static [Row]],
}

impl OptionList {
    pub(super) fn rows(&self) -> impl Iterator<Item = &'static Row> + use<> {
        self.rows.iter().copied().flatten().filter(|row| row.is_in_attribute)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &'static str> {
        self.rows().map(|row| row.name)
    }

    pub(super) fn example(&self, key: &str) -> Option<&'static str> {
        self.rows().find(|row| row.name == key).map(|row| row.example)
    }
}

/// An enum with a variant for each option of one list.
pub(super) trait Key: Sized {
    const LIST: OptionList;

    fn from_name(name: &str) -> Option<Self>;
}

macro_rules! keys {
    ($($key:ident in $list:literal { $($variant:ident => $name:literal, $example:literal;)* })*) => {$(
        #[derive(Clone, Copy)]
        pub(super) enum $key {
            $($variant,)*
        }

        impl Key for $key {
            const LIST: OptionList = OptionList { name: $list, rows: &[&[$(Row::new($name, $example)),*]] };

            fn from_name(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    )*};
}

macro_rules! retryable_keys {
    ($($variant:ident => $name:literal,)*) => {
        #[derive(Clone, Copy)]
        pub(super) enum RetryableKey {
            $($variant,)*
            /// Any of the plain options, which all have one parser.
            Plain,
        }

        impl Key for RetryableKey {
            const LIST: OptionList = OptionList { name: "retryable", rows: ROWS };

            fn from_name(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)*
                    _ => Some(Self::Plain),
                }
            }
        }
    };
}

retryable_keys! {
    Include => "include",
    Value => "value",
    Exclude => "exclude",
    When => "when",
    Until => "until",
    AcceptLast => "accept_last",
    Backoff => "backoff",
    RetryAfter => "retry_after",
    RetryAfterOk => "retry_after_ok",
    Recover => "recover",
    NotRecoverable => "not_recoverable",
    Context => "context",
    Stop => "stop",
    Keep => "keep",
    Clone => "clone",
    MapError => "map_error",
    Listeners => "listeners",
    Label => "label",
    Template => "template",
    CircuitBreaker => "circuit_breaker",
    Budget => "budget",
    Throttle => "throttle",
    Stateful => "stateful",
    Idempotent => "idempotent",
    Sleeper => "sleeper",
    Crate => "crate",
    BeforeRetry => "before_retry",
    OnGiveUp => "on_give_up",
    InDoubt => "in_doubt",
    TripOn => "trip_on",
    Hedge => "hedge",
    Durable => "durable",
    Resume => "resume",
    Reconnect => "reconnect",
}

keys! {
    BackoffKey in "backoff" {
        Delay => "delay", "delay = 1000";
        MaxDelay => "max_delay", "max_delay = \"30s\"";
        Multiplier => "multiplier", "multiplier = 2";
        Random => "random", "random = true";
        Jitter => "jitter", "jitter = full";
        ResetAfter => "reset_after", "reset_after = \"1m\"";
        Growth => "growth", "growth = linear";
        Delays => "delays", "delays = [100, \"1s\", \"5s\"]";
    }

    BreakerKey in "circuit_breaker" {
        Failures => "failures", "failures = 3";
        FailureRate => "failure_rate", "failure_rate = 0.5";
        MinCalls => "min_calls", "min_calls = 20";
        OpenTimeout => "open_timeout", "open_timeout = \"5s\"";
        ResetTimeout => "reset_timeout", "reset_timeout = \"20s\"";
        Per => "per", "per = host";
        Capacity => "capacity", "capacity = 100_000";
    }

    HedgeKey in "hedge" {
        After => "after", "after = \"20ms\"";
        Max => "max", "max = 2";
        ExtraLoad => "extra_load", "extra_load = 0.05";
    }

    StatefulKey in "stateful" {
        Key => "key", "key = message.id";
        Per => "per", "per = self.queue";
        Capacity => "capacity", "capacity = 100_000";
    }

    DurableKey in "durable" {
        Name => "name", "name = \"sign_contract\"";
        Key => "key", "key = order.id";
        Transaction => "transaction", "transaction = tx";
    }

    IdempotentKey in "idempotent" {
        Key => "key", "key = order.id";
        Store => "store", "store = self.store";
        Name => "name", "name = \"payment\"";
        Ttl => "ttl", "ttl = \"24h\"";
        Lease => "lease", "lease = \"30s\"";
        Wait => "wait", "wait = \"5s\"";
        Fingerprint => "fingerprint", "fingerprint = order.amount";
        Transaction => "transaction", "transaction = tx";
    }
}
