//! The name of every option, with an example for error messages.
//!
//! Each list is an enum that its parser matches in full, so a key without a parser does not compile.

/// One list of options, as error messages describe it.
pub(super) struct OptionList {
    pub(super) name: &'static str,
    /// Each option's name, and an example of its use.
    pub(super) options: &'static [(&'static str, &'static str)],
}

impl OptionList {
    pub(super) fn names(&self) -> impl Iterator<Item = &'static str> {
        self.options.iter().map(|(name, _)| *name)
    }

    pub(super) fn example(&self, key: &str) -> Option<&'static str> {
        self.options.iter().find(|(name, _)| *name == key).map(|(_, example)| *example)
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
            const LIST: OptionList = OptionList { name: $list, options: &[$(($name, $example)),*] };

            fn from_name(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    )*};
}

keys! {
    RetryableKey in "retryable" {
        MaxAttempts => "max_attempts", "max_attempts = 3";
        Include => "include", "include = [io::Error, ApiError::Timeout]";
        Value => "value", "value = [io::Error, ApiError::Timeout]";
        Exclude => "exclude", "exclude = [io::Error, ApiError::Denied]";
        When => "when", "when = |error| error.is_transient()";
        Until => "until", "until = |job| job.is_done()";
        Backoff => "backoff", "backoff(delay = 1000, multiplier = 2)";
        Timeout => "timeout", "timeout = \"5s\"";
        AttemptTimeout => "attempt_timeout", "attempt_timeout = \"500ms\"";
        RetryAfter => "retry_after", "retry_after = |error| error.retry_after()";
        RetryAfterOk => "retry_after_ok", "retry_after_ok = |reply| reply.retry_after()";
        MaxRetryAfter => "max_retry_after", "max_retry_after = \"60s\"";
        Recover => "recover", "recover = [fallback, Self::park]";
        NotRecoverable => "not_recoverable", "not_recoverable = ApiError::Denied";
        Context => "context", "context = ctx";
        Stop => "stop", "stop = self.shutdown";
        Keep => "keep", "keep = [connection]";
        Clone => "clone", "clone = [message]";
        MapError => "map_error", "map_error = |error| Status::unavailable(error.to_string())";
        Listeners => "listeners", "listeners = [self.audit]";
        Label => "label", "label = \"payment\"";
        Template => "template", "template = self.retry";
        CircuitBreaker => "circuit_breaker", "circuit_breaker(failures = 3)` or `circuit_breaker = self.breaker";
        Budget => "budget", "budget = self.budget";
        Stateful => "stateful", "stateful(key = message.id)";
        Idempotent => "idempotent", "idempotent(key = order.id)";
        Sleeper => "sleeper", "sleeper = smol::Timer::after";
        Crate => "crate", "crate = my_retry";
        BeforeRetry => "before_retry", "before_retry = |error| self.refresh_token(error)";
        OnGiveUp => "on_give_up", "on_give_up = |error, ctx| error.after(ctx.attempt())";
        InDoubt => "in_doubt", "in_doubt = ApiError::Timeout";
        TripOn => "trip_on", "trip_on = ApiError::Unavailable";
        GuardNested => "guard_nested", "guard_nested = true";
        Hedge => "hedge", "hedge()` or `hedge(after = \"20ms\")";
    }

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
        Capacity => "capacity", "capacity = 100_000";
    }

    IdempotentKey in "idempotent" {
        Key => "key", "key = order.id";
        Store => "store", "store = self.store";
        Name => "name", "name = \"payment\"";
        Ttl => "ttl", "ttl = \"24h\"";
        Lease => "lease", "lease = \"30s\"";
        Wait => "wait", "wait = \"5s\"";
        Fingerprint => "fingerprint", "fingerprint = order.amount";
        InDoubt => "in_doubt", "in_doubt = PayError::Timeout";
        Transaction => "transaction", "transaction = tx";
    }
}
