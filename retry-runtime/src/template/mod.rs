//! Retries without macros.

mod builder;
mod call;
mod driver;
mod execute;
mod handle;
mod hooks;
mod plan;
mod settings;
mod wrapped;

#[cfg(feature = "serde")]
pub(crate) use self::settings::Limits;
pub use self::{
    builder::RetryTemplateBuilder, call::RetryCall, driver::missing_map_error, handle::RetryTemplate,
    plan::TemplatePlan, wrapped::Wrapped,
};
