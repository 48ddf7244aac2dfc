//! The table of options.

use crate::row::{
    Conflict,
    Requires::{Clock, Std},
    Row,
};

const ONE_ATTEMPT: (&str, &str) = ("stateful", "it makes one attempt in each call");

/// Hands the rows of the plain options to the macro `$make`. A plain option is one `u32`, `Duration`, `f64` or `bool`.
///
/// From its row it gets its field in [`Limits`](crate::Limits), its place in the attribute, its key in config files, and
/// its method on the template's builder, which has the row's doc comment. A row has:
///
/// ```text
/// name: type, check METHOD, example "value"    // a method of `Problems`; `any` allows every value
///     , unset METHOD                           // if `= None` takes an inherited value back: the builder's method for that
///     => .requires(..).conflicts(..)           // any further methods of `Row`
///     ;
/// ```
#[macro_export]
macro_rules! plain_options {
    ($make:ident) => {
        $make! {
            /// How many times the operation may run, the first time included: 3 by default, or enough to use each of a
            /// list of delays. A call with both `until` and a `timeout` has no limit by default.
            max_attempts: u32, check max_attempts, example "3";

            /// The time limit for the whole call. No attempt starts after it, but one that is running is not cut off.
            timeout: Duration, check positive, example "\"5s\"", unset no_timeout
                => .requires(Clock).conflicts(&[ONE_ATTEMPT]);

            /// Cuts off an async attempt that runs this long. It needs [`map_error`](Self::map_error), and a sync call
            /// through this template ends with [`RetryError::Config`](crate::RetryError::Config).
            attempt_timeout: Duration, check positive, example "\"500ms\"", unset no_attempt_timeout
                => .requires(Clock);

            /// The longest wait that [`retry_after`](Self::retry_after) may ask for. A longer one stops the retries. By default
            /// there is no limit under a `timeout`, and otherwise it is 60 s, or the backoff's own wait if that is longer.
            /// For a job, or a stream with unlimited attempts, it is a day.
            max_retry_after: Duration, check any, example "\"60s\"", unset no_max_retry_after;

            /// How many keys [`stateful`](crate::RetryCall::stateful) calls may have counts for: 10,000 by default. Beyond
            /// that, the count of the least recently used is dropped. This is the attribute's `stateful(capacity = ..)`.
            stateful_capacity: u32, check stateful_capacity, example "100_000"
                => .not_in_attribute();

            /// Does not retry an attempt inside which another retried call has given up, and hands its deadline down to
            /// those calls. See [`RetryScope`](crate::RetryScope) for what is inside.
            guard_nested: bool, check any, example "true"
                => .requires(Std);

            /// Says that a second run of the operation is harmless, even after one whose outcome nobody knows. So a call
            /// inside it that ends in doubt does not stop its retries, and an idempotency key is never left in doubt.
            repeatable: bool, check any, example "true"
                => .conflicts(&[("transaction", "each says in its own way why a repeat is safe")]);
        }
    };
}

macro_rules! plain_rows {
    ($(
        $(#[$doc:meta])* $name:ident: $type:ty, check $check:ident, example $example:literal $(, unset $unset:ident)?
        $(=> $(.$method:ident $arguments:tt)+)?;
    )*) => {
        const PLAIN: &[Row] = &[$({
            let row = Row::new(stringify!($name), concat!(stringify!($name), " = ", $example));
            $(let (row, _) = (row.unless_none(), stringify!($unset));)?
            row $($(.$method $arguments)+)?
        }),*];
    };
}

plain_options!(plain_rows);

/// The options that hold code or a handle, and so have a reader of their own in the macros.
const OTHERS: &[Row] = &[
    Row::new("include", "include = [io::Error, ApiError::Timeout]"),
    Row::new("value", "value = [io::Error, ApiError::Timeout]"),
    Row::new("exclude", "exclude = [io::Error, ApiError::Denied]"),
    Row::new("when", "when = |error| error.is_transient()").unless_none(),
    Row::new("until", "until = |job| job.is_done()")
        .unless_none()
        .conflicts(&[ONE_ATTEMPT, ("idempotent", "it would store a value that `until` rejected")]),
    Row::new("accept_last", "accept_last = true"),
    Row::new("backoff", "backoff(delay = 1000, multiplier = 2)"),
    Row::new("retry_after", "retry_after = |error| error.retry_after()").unless_none(),
    Row::new("retry_after_ok", "retry_after_ok = |reply| reply.retry_after()").unless_none(),
    Row::new("recover", "recover = [fallback, Self::park]"),
    Row::new("not_recoverable", "not_recoverable = ApiError::Denied"),
    Row::new("context", "context = ctx").requires(Clock),
    Row::new("stop", "stop = self.shutdown").unless_none().requires(Std),
    Row::new("keep", "keep = [connection]")
        .not_inherited("it names one function's arguments")
        .conflicts(&[("hedge", "attempts that run at once cannot both change one value")]),
    Row::new("clone", "clone = [message]").not_inherited("it names one function's arguments"),
    Row::new("map_error", "map_error = |error| Status::unavailable(error.to_string())"),
    Row::new("listeners", "listeners = [self.audit]").requires(Clock),
    Row::new("label", "label = \"payment\""),
    Row::new("template", "template = self.retry").unless_none().requires(Std),
    Row::new("circuit_breaker", "circuit_breaker(failures = 3)` or `circuit_breaker = self.breaker")
        .unless_none()
        .requires(Clock),
    Row::new("budget", "budget = self.budget").unless_none().requires(Clock).conflicts(&[ONE_ATTEMPT]),
    Row::new("throttle", "throttle = self.throttle").unless_none().requires(Clock),
    Row::new("stateful", "stateful(key = message.id)")
        .not_inherited("each function has keys of its own")
        .requires(Clock)
        .conflicts(&[
            ("transaction", "a delivery that only finds its key held would count as an attempt"),
            ("hedge", ONE_ATTEMPT.1),
        ]),
    Row::new("idempotent", "idempotent(key = order.id)")
        .not_inherited("each function has keys and results of its own")
        .conflicts(&[("hedge", "a hedge would have the effect a second time, under the same claim")]),
    Row::new("sleeper", "sleeper = smol::Timer::after"),
    Row::new("crate", "crate = my_retry"),
    Row::new("before_retry", "before_retry = |error| self.refresh_token(error)").unless_none(),
    Row::new("on_give_up", "on_give_up = |error, ctx| error.after(ctx.attempt())").unless_none().requires(Clock),
    Row::new("in_doubt", "in_doubt = not([ApiError::Busy, ApiError::Declined])").unless_none().conflicts(&[
        ("hedge", "a hedge would repeat an attempt whose effect may be happening"),
        ("repeatable", "an outcome that is in doubt is never repeated"),
        ("transaction", "a retry then finds out whether the last attempt has committed"),
    ]),
    Row::new("trip_on", "trip_on = ApiError::Unavailable"),
    Row::new("hedge", "hedge()` or `hedge(after = \"20ms\")")
        .not_inherited("only some functions are safe to run twice at once")
        .requires(Clock),
    Row::new("resume", "resume = |event| after = event.id").not_inherited("it moves one function's cursor").conflicts(
        &[
            ("hedge", "two streams at once would give each item twice"),
            ("idempotent", "a stream cannot be stored"),
            ("durable", "a stream cannot be stored"),
            ("stateful", ONE_ATTEMPT.1),
            ("until", "a stream has no one value to test; `reconnect = true` opens it again when it ends"),
            ("recover", "a stream has no one value to fall back on; its reader gets the error as the last item"),
        ],
    ),
    Row::new("reconnect", "reconnect = true").not_inherited("it is about one function's stream"),
    Row::new("durable", "durable(name = \"sign_contract\")").not_inherited("each job has a name of its own").conflicts(
        &[
            ("until", "a job has no value to test; return an error until it is ready"),
            ("stop", "a job outlives its process; give the signal to the worker's `run`"),
            ("keep", "each attempt reads the arguments as they were stored"),
            ("map_error", "a job's error must be `From<RetryError>`"),
            ("budget", "a retry that it refuses would be lost, where a `throttle` postpones it"),
            ("stateful", "a job counts its own attempts"),
            ("idempotent", "a job has its own `key`, inside `durable(..)`"),
            ("sleeper", "a job waits in its database"),
            ("before_retry", "the next attempt may be another process's; do that at the start of the body"),
            ("on_give_up", "nobody is waiting for the error; write a `#[recover]` function"),
            ("hedge", "a job makes one attempt at a time"),
            ("guard_nested", "a job is there to outlast the calls inside it"),
        ],
    ),
];

/// The error for an `idempotent` that has none of the three options which say what an unknown outcome means.
pub const EFFECT_NOT_STATED: &str =
    "`idempotent` must know what to do when nobody knows whether the effect has happened; add one of these:
  `in_doubt = not([PayError::Declined])`: any other error, or a crash, blocks the key until it is settled
  `transaction = tx`, inside `idempotent(..)`: the effect is a write in this transaction
  `repeatable = true`: a second run is harmless, as when the body passes the key on";

/// The same for `durable`.
pub const JOB_EFFECT_NOT_STATED: &str =
    "`durable` must know what to do when a worker dies in an attempt; add one of these:
  `in_doubt = not([SignError::Unavailable])`: any other error, or a crash, parks the job for an operator
  `transaction = tx`, inside `durable(..)`: the effect is a write in this transaction
  `repeatable = true`: a second run is harmless, as when the body passes a key on";

/// Every option: the plain ones, and then the others.
pub const ROWS: &[&[Row]] = &[PLAIN, OTHERS];

pub fn row_named(name: &str) -> Option<&'static Row> {
    ROWS.iter().copied().flatten().find(|row| row.name == name)
}

/// Each pair of options that `is_set` is true of, and that cannot stand together.
pub fn conflicts(is_set: impl Fn(&str) -> bool) -> impl Iterator<Item = Conflict> {
    let of_row =
        |row: &'static Row| row.conflicts.iter().map(|&(beside, reason)| Conflict { option: row.name, beside, reason });
    ROWS.iter().copied().flatten().flat_map(of_row).filter(move |pair| is_set(pair.beside) && is_set(pair.option))
}
