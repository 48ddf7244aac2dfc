//! Retries without macros.

mod attempts;
mod builder;
mod call;
mod error_options;
mod execute;
mod execute_call;
mod handle;
mod hooks;
mod live;
mod settings;
#[cfg(feature = "stream")]
mod stream;
mod waits;
mod wrapped;

#[cfg(feature = "serde")]
pub(crate) use self::waits::Waits;
pub use self::{
    builder::RetryTemplateBuilder, call::RetryCall, handle::RetryTemplate, hooks::missing_map_error, live::Current,
    settings::Settings, wrapped::Wrapped,
};
