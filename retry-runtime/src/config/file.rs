//! The settings that a config file holds.

use retry_options::Limits;
use serde::{Deserialize, Deserializer, de::Error as _};

use super::{
    change::Change,
    document::Table,
    reader::Reader,
    tables::{BackoffKeys, BreakerKeys, BudgetKeys, HedgeKeys, LimitKeys},
};
use crate::validation::validate;

/// Retry settings read through serde, from TOML, JSON, environment variables or the like.
///
/// It needs the feature `serde`, and has [a page in the manual](crate::docs::template).
///
/// The keys and their defaults are the attribute's: `max_attempts`, `timeout`, `attempt_timeout`,
/// `max_retry_after`, `stateful_capacity`, `guard_nested`, `repeatable`, and the tables `backoff`, `circuit_breaker`, `budget` and
/// `hedge`. A key may be spelled `max-attempts`, `maxAttempts` or `MAX_ATTEMPTS` too, any number may come as a string,
/// and `"none"` unsets any key. An unknown key or a wrong value fails the deserialization, by name. So does a table
/// that does not hold by itself, such as a `max_delay` under 1 s with no `delay`.
///
/// [`build`](Self::build) makes a template from it. [`overlay`](crate::RetryTemplateBuilder::overlay) lays it over
/// settings from code, and [`reload`](crate::RetryTemplate::reload) over a template that is in use.
///
/// ```
/// use retry_runtime::RetryConfig;
///
/// let config: RetryConfig = toml::from_str(r#"
///     max_attempts = 5
///     backoff = { delay = "250ms", multiplier = 2, jitter = "full" }
/// "#)?;
/// let template = config.build()?;
/// # assert_eq!(template.execute(|| Ok::<_, ()>(1)), Ok(1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RetryConfig {
    pub(super) limits: LimitKeys,
    pub(super) backoff: Option<BackoffKeys>,
    pub(super) breaker: Change<BreakerKeys>,
    pub(super) budget: Change<BudgetKeys>,
    pub(super) hedge: Change<HedgeKeys>,
}

impl RetryConfig {
    fn read(top: &Table, reader: &mut Reader<'_>) -> Self {
        let backoff = reader.table(top, "backoff", BackoffKeys::read);
        if backoff == Change::Unset {
            reader.0.add(
                "backoff",
                "`backoff` cannot be \"none\", which would wait 1 s; for no wait, write `delay = 0` in it",
            );
        }
        Self {
            limits: LimitKeys::read(top, reader),
            backoff: backoff.value(),
            breaker: reader.table(top, "circuit_breaker", BreakerKeys::read),
            budget: reader.table(top, "budget", BudgetKeys::read),
            hedge: reader.table(top, "hedge", HedgeKeys::read),
        }
    }
}

impl<'de> Deserialize<'de> for RetryConfig {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let top = Table::read(deserializer)?;
        let mut config = Self::default();
        // Unreadable values are reported first, since checking the rest without them would blame the wrong key.
        validate(|problems| config = Self::read(&top, &mut Reader(problems))).map_err(D::Error::custom)?;
        validate(|problems| {
            config.limits.over(Limits::default()).check(problems);
            config.backoff.as_ref().inspect(|keys| keys.check(problems));
            config.breaker.value().inspect(|keys| keys.check(problems));
            config.budget.value().inspect(|keys| keys.check(problems));
            config.hedge.value().inspect(|keys| keys.check(problems));
        })
        .map_err(D::Error::custom)?;
        Ok(config)
    }
}
