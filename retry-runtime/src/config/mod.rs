//! Reading settings from files and the environment, through serde.

mod file;
mod scalar;

pub use self::file::RetryConfig;
