//! Retries without macros.

mod builder;
mod call;
mod driver;
mod error_options;
mod execute;
mod execute_async;
mod first_attempt;
mod handle;
mod hedged_driver;
mod hedged_start;
mod hooks;
mod live;
mod plan;
mod settings;
mod waits;
mod wrapped;

pub use self::{
    builder::RetryTemplateBuilder, call::RetryCall, driver::missing_map_error, first_attempt::FirstAttempt,
    handle::RetryTemplate, live::Current, plan::TemplatePlan, wrapped::Wrapped,
};
#[cfg(feature = "serde")]
pub(crate) use self::{settings::Limits, waits::Waits};
